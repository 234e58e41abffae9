package liveness

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// LeaseDuration returns how long a node's fenced tasks may run after its agent has sent a renewal. The
// node cannot expire until node_expiry after the leader received that renewal. The remaining fifth
// covers clock drift, and the time to freeze the tasks.
func LeaseDuration(state *fsm.State) time.Duration {
	return computeLease(toDuration(state.Config.Settings.NodeExpiryMs))
}

// computeLease truncates nodeExpiry because the leader measures it in ticks.
func computeLease(nodeExpiry time.Duration) time.Duration {
	return nodeExpiry.Truncate(TickInterval) / 5 * 4
}

// A sessionLease is the state of the renewals on one session.
type sessionLease struct {
	isPending   atomic.Bool // a renewal waits for its barrier
	isConfirmed atomic.Bool // a renewal has passed its barrier, and has not been answered
	// The durations in the last answer, and in the last one that the agent is known to have applied.
	granted, acknowledged atomic.Int64
}

// A renewalQueue holds the sessions whose renewals wait for the next barrier.
type renewalQueue struct {
	mu       sync.Mutex
	sessions []*AgentSession
	// barrierAgeTicks is 0 unless a barrier is in flight.
	barrierAgeTicks int
}

// ConfirmRenewal lets the session's next orders grant a lease. A commit that began after the renewal
// arrived must have completed: only that proves that no other leader has started the node's timeout.
func (s *AgentSession) ConfirmRenewal() {
	s.lease.isPending.Store(false)
	s.lease.isConfirmed.Store(true)
	s.Wake.Notify()
}

// TakeLease returns the duration of the lease to send with the orders that are computed from state, or
// 0 if no renewal is confirmed. The caller must be inside ReadState, so that those orders drop every
// task that was declared lost before the confirmation.
func (s *AgentSession) TakeLease(state *fsm.State) time.Duration {
	if !s.lease.isConfirmed.Load() || !s.lease.isConfirmed.Swap(false) {
		return 0
	}
	duration := LeaseDuration(state)
	s.lease.granted.Store(int64(duration))
	return duration
}

// QueueRenewal confirms the session's renewal after the next barrier. The caller must have called
// RecordContact for it.
func (t *Tracker) QueueRenewal(session *AgentSession) {
	if session.lease.isPending.Swap(true) {
		return
	}
	session.lease.acknowledged.Store(session.lease.granted.Load())
	t.renewals.mu.Lock()
	defer t.renewals.mu.Unlock()
	t.renewals.sessions = append(t.renewals.sessions, session)
}

// maxBarrierAgeTicks is shorter than the time after which followers report that they have no leader.
const maxBarrierAgeTicks = 2

// ConfirmRenewals starts one barrier for all the queued renewals, unless one is in flight. It must be
// called once for each tick. It reports whether the leader may have lost its quorum, in which case
// agents may be extending their leases, and the tick must not count toward any timeout.
func (t *Tracker) ConfirmRenewals(proposer *raftnode.Proposer) (isStalled bool) {
	queue := &t.renewals
	sessions, isStalled := queue.startBarrier()
	if len(sessions) > 0 {
		// If the term ends, the agents renew with the next leader.
		_ = proposer.ProposeAsync(proposer.Context(), func(*raftnode.SpeculativeState) error { return nil }, func(error) {
			for _, session := range sessions {
				session.ConfirmRenewal()
			}
			queue.mu.Lock()
			defer queue.mu.Unlock()
			queue.barrierAgeTicks = 0
		})
	}
	return isStalled
}

// startBarrier returns the sessions that a new barrier must confirm, if any.
func (q *renewalQueue) startBarrier() (sessions []*AgentSession, isStalled bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.barrierAgeTicks == 0 {
		sessions, q.sessions = q.sessions, nil
	}
	if q.barrierAgeTicks > 0 || len(sessions) > 0 {
		q.barrierAgeTicks++
	}
	return sessions, q.barrierAgeTicks > maxBarrierAgeTicks
}

// GetLease returns the longest lease that the node's agent can hold, or 0 if it has acknowledged none
// on its latest session.
func (t *Tracker) GetLease(nodeName string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if session := t.sessionsByName[nodeName]; session != nil && session.lease.acknowledged.Load() > 0 {
		return time.Duration(max(session.lease.acknowledged.Load(), session.lease.granted.Load()))
	}
	return 0
}

// mayHoldLongerLease reports whether node has fenced tasks that may still be running, after silence,
// under a lease from before node_expiry was lowered.
func (e *Expirer) mayHoldLongerLease(state *fsm.State, node *fsm.Node, silence time.Duration) bool {
	if !state.MayHaveLongerLeases(e.Proposer.Now()) || !state.HasFencedTasks(node) {
		return false
	}
	lease := e.Tracker.GetLease(node.Spec.Name)
	return lease == 0 || computeLease(silence) <= lease
}
