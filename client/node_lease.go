package client

import (
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A LeaseHolder is a [Runner] that supports fenced tasks, for which [Client.ServeNode] renews the
// node's lease.
type LeaseHolder interface {
	// ReadClock returns the time on a monotonic clock that also counts while the machine is suspended.
	// It may be called from any goroutine.
	ReadClock() time.Duration
	// SetLease lets fenced tasks run until ReadClock reaches start+duration. It replaces the previous
	// lease, even a longer one. Tasks that were dropped before the call must not be resumed.
	SetLease(start, duration time.Duration)
}

const (
	// renewalsPerLease makes renewals slightly more frequent than heartbeats, which they then replace.
	renewalsPerLease   = 5
	maxRenewalInterval = 4 * time.Second
)

// A leaseRenewer renews a node's lease over one stream, with one request in flight at a time.
type leaseRenewer struct {
	holder    LeaseHolder // nil disables renewals
	dueSignal wait.Signal
	timer     *time.Timer // nil until the first lease; only handleOrders accesses it

	mu     sync.Mutex
	isDue  bool
	sentAt time.Duration // on holder's clock
}

// newLeaseRenewer returns a leaseRenewer whose first renewal is due, and that notifies dueSignal of each
// later one.
func newLeaseRenewer(runner Runner, dueSignal wait.Signal) *leaseRenewer {
	holder, isHolder := runner.(LeaseHolder)
	return &leaseRenewer{holder: holder, dueSignal: dueSignal, isDue: isHolder}
}

// takeRenewal reports whether the caller must send a renewal now, and assumes that it will.
func (r *leaseRenewer) takeRenewal() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isDue {
		return false
	}
	r.isDue, r.sentAt = false, r.holder.ReadClock()
	return true
}

// handleOrders applies the lease in orders. They must have been executed, because a lease does not
// cover the tasks that they drop.
func (r *leaseRenewer) handleOrders(orders *api.Orders) {
	switch {
	case orders.LeaseMs > 0 && r.holder != nil:
		// r.mu is not held for SetLease, so that heartbeats continue if that blocks.
		r.mu.Lock()
		sentAt, duration := r.sentAt, time.Duration(orders.LeaseMs)*time.Millisecond
		r.mu.Unlock()
		r.holder.SetLease(sentAt, duration)
		r.timer = time.AfterFunc(sentAt+min(duration/renewalsPerLease, maxRenewalInterval)-r.holder.ReadClock(), r.markDue)
	case orders.HeartbeatMs > 0 && r.timer != nil && r.timer.Stop():
		r.markDue() // node_expiry has changed, and with it the lease's duration
	}
}

func (r *leaseRenewer) markDue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isDue = true
	r.dueSignal.Notify()
}
