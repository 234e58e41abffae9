package raftnode

import (
	"errors"
	"time"

	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

// removalGracePeriod is how long a server that only a minority reports as removed waits for a quorum
// of other voters to start. It exceeds the systemd unit's RestartSec, so that servers which restart
// repeatedly are eventually running at the same time.
const removalGracePeriod = 3 * time.Second

// A removalDetector decides when a server without a leader must stop because it has been removed.
// One peer's report is not enough: that peer may have been recovered while a majority was only down.
type removalDetector struct {
	// reportedAt is when the current sequence of inconclusive reports began, or zero.
	reportedAt time.Time
}

// check returns the error to stop with, or nil. results has the outcome of the latest handshake with
// each other member, by name, and nothing for the local server.
func (d *removalDetector) check(voters []Member, results map[string]error, now time.Time) error {
	var report error
	var acceptedCount, rejectedCount int
	for _, voter := range voters {
		if removal, isRemoval := errors.AsType[*transport.RemovedError](results[voter.Name]); isRemoval && removal.Reporter == voter.Name {
			if rejectedCount++; report == nil || removal.IsByRecovery {
				report = removal
			}
		} else if results[voter.Name] == nil {
			acceptedCount++
		}
	}
	quorumSize := getQuorumSize(voters)
	if report == nil || acceptedCount >= quorumSize {
		d.reportedAt = time.Time{}
		return nil
	}
	if d.reportedAt.IsZero() {
		d.reportedAt = now
	}
	if len(voters)-rejectedCount < quorumSize || now.Sub(d.reportedAt) >= removalGracePeriod {
		return report
	}
	return nil
}
