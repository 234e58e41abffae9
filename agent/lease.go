package agent

import (
	"context"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

const (
	// An outage uses up to two probe intervals of the lease: one at its start, and one at its end.
	probesPerLease   = 16
	minProbeInterval = 50 * time.Millisecond
	maxProbeInterval = time.Second
	probeTimeout     = time.Second
)

var _ client.LeaseHolder = (*runner)(nil)

// ReadClock returns the time on the supervisor's clock.
func (*runner) ReadClock() time.Duration { return process.ReadBootClock() }

// SetLease passes the lease to the supervisor, which enforces it even if the agent hangs or dies.
func (r *runner) SetLease(start, duration time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lease = supervisor.Interval{Start: start, Duration: duration}
	r.supervisor.SetLease(r.lease)
}

// extendLeaseDuringOutages extends the lease by each interval that began and ended with no quorum, until
// r.ctx ends. No leader counts that time toward the node's expiry.
func (r *runner) extendLeaseDuringOutages(probeNoQuorum func(context.Context) bool) {
	var previousTime time.Duration
	for hadNoQuorum := false; wait.Sleep(r.ctx, r.getProbeInterval()) == nil; {
		ctx, cancel := context.WithTimeout(r.ctx, probeTimeout)
		now, hasNoQuorum := r.ReadClock(), probeNoQuorum(ctx)
		cancel()
		if hadNoQuorum && hasNoQuorum {
			r.mu.Lock()
			r.supervisor.ExtendLease(supervisor.Interval{Start: previousTime, Duration: now - previousTime})
			r.mu.Unlock()
		}
		previousTime, hadNoQuorum = now, hasNoQuorum
	}
}

func (r *runner) getProbeInterval() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lease.Duration == 0 {
		return maxProbeInterval / 4 // only the supervisor knows the lease of the previous agent
	}
	return min(max(r.lease.Duration/probesPerLease, minProbeInterval), maxProbeInterval)
}
