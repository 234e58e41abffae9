package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
	"github.com/bobbin-sched/bobbin/scheduler/internal/waterfill"
)

// A queue is the scheduler's view of an fsm.Queue. Its counts and usage cover its
// whole subtree.
type queue struct {
	*fsm.Queue
	config         quota.Config
	order          orderElements
	parent         *queue
	children       []*queue // in configuration order
	contendedShare int64    // its share of its parent if all siblings had unlimited demand; see updateContendedShares
	refreshedAtSeq uint64   // index.changeSetSeq when a change in usage last refreshed it

	// minAskSize is a lower bound on the size of every waiting ask. If it fits on no
	// node, or exceeds the queue's max, the asks need not be examined one by one. It is
	// reset only when waitingAskCount returns to 0.
	minAskSize       resource.Vector
	waitingAskCount  int
	allocated        resource.Vector // Used + Reserved at the last refresh
	reservationCount int             // ReservationCount at the last refresh
	quota            quotaTracker    // for config.Max

	masterUsage      masterUsage
	masterLimits     quota.Limits // max_master_share of the effective maximum
	userMasterLimits quota.Limits // max_master_share of user_max, for each user in a leaf
	atMasterLimit    waitList     // asks that either of those limits blocks

	// Written by the latest computeShares.
	shareConfig      *quota.Config   // config, resolved for fairShares.capacity
	guarantee        resource.Vector // what preemption enforces of shareConfig.Guaranteed
	isUnderGuarantee bool            // the queue or an ancestor has a guarantee
	demand           waterfill.Demand
	coveredGuarantee int64 // the fraction of config.Guaranteed that the share covers, out of resource.FullShare
	hasAppShares     bool  // the share has been divided among apps

	usageDelta resource.Vector // owned by the preemptor; see projected_usage.go

	// The remaining fields are used only in a leaf.
	apps                []*app                // sorted by fifoKey
	admissionCandidates rankheap.Element[app] // the queued apps that are feasible, ordered by fifoKey
	users               map[string]*user

	appsRankedByTimeLimit rankheap.Element[app] // by ID; see time_limit_order.go
	wideHolders           set[*ask]             // see isBehindWideHolder
	behindWideHolder      waitList
}

// refresh updates the sort key of q from stored, its current version in the state,
// and wakes the asks that its max may now treat differently.
func (q *queue) refresh(stored *fsm.Queue, capacity resource.Vector) {
	if stored == nil {
		return // it has finished draining, and the index is about to be rebuilt
	}
	q.Queue = stored
	allocated := q.Used.Add(q.Reserved)
	// For a preempting ask, the max also depends on which reservations exist (see
	// checkHolderLimits), so the end of one matters even if allocated is unchanged.
	if !q.allocated.SubClamped(allocated).IsZero() || q.config.Max != nil && q.ReservationCount < q.reservationCount {
		q.order.runnable.SetBlocked(false)
		q.quota.atLimit.wakeAll()
	}
	q.allocated, q.reservationCount = allocated, q.ReservationCount
	q.quota.wakeIfLimitReached(q.config.Max, allocated)
	if q.parent != nil {
		q.order.setKey(q.computeSortKey(q.Used, capacity))
	}
}

// isMaxExhausted reports whether the max of q leaves nothing for any waiting ask to use or hold.
func (q *queue) isMaxExhausted() bool {
	unit := clampToOneUnit(q.minAskSize)
	_, exceeded := q.config.Max.FindExceeded(q.allocated.Add(q.quota.sumHolds()).Add(unit), unit)
	return exceeded
}

// addWaitingAsk records in the leaf q and its ancestors that an ask of the given size
// starts (delta = +1) or stops (delta = -1) waiting.
func (q *queue) addWaitingAsk(size resource.Vector, delta int) {
	for ; q != nil; q = q.parent {
		if delta > 0 {
			if q.waitingAskCount == 0 {
				q.minAskSize = size
			}
			q.minAskSize = q.minAskSize.Min(size)
			q.order.runnable.SetBlocked(false) // the new ask may fit under the max
		}
		q.waitingAskCount += delta
	}
}

// contains reports whether other is q or a descendant of q.
func (q *queue) contains(other *queue) bool {
	for other != nil && other != q {
		other = other.parent
	}
	return other == q
}
