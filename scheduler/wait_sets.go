package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// waitSets groups asks and apps by what they are waiting for, so that neither a step
// nor a review has to scan all of them.
//
// A dequeued ask is registered for one or more of these events. The first to occur
// wakes it, which cancels the other registrations.
//
//	event                                     where the ask is registered
//	a node gains free resources               a capacityWaitQueue, or the waiters of a node or pool
//	usage falls below a limit                 quotaTracker.atLimit, queue.atMasterLimit
//	usage reaches a limit                     quotaTracker.belowLimit
//	its app crosses the reservation cap       app.atReservationCap, app.belowReservationCap
//	a wide holder is served                   queue.behindWideHolder
//	anything changes                          waitSets.anyChange
//
// An ask is also woken, without registering, when it or its app's lifecycle changes,
// when one of its timers expires, and when one of its reservations is satisfied.
type waitSets struct {
	// holderOrder has the holders that Scheduler.step has yet to examine: by
	// class, and then by the age of their claims.
	holderOrder    rankheap.Element[ask]
	capacityQueues capacityWaitQueues
	anyChange      waitList // gangs that could reserve if the scheduling order changed

	regainingGangs set[*ask] // see isRegainingMember
	quotaHolders   set[*ask] // waiting asks that have quota holds
	preemptingAsks set[*ask] // asks that have preempting reservations
	inLocalityWait set[*ask] // asks that are in a locality wait, or were at the last review
	starvedApps    set[*app] // apps whose starvation timer is running

	// preemptionEnabledAskCount is the number of waiting asks in queues with preempt_after.
	preemptionEnabledAskCount int
}

func (w *waitSets) init() {
	*w = waitSets{
		regainingGangs: set[*ask]{}, quotaHolders: set[*ask]{}, preemptingAsks: set[*ask]{},
		inLocalityWait: set[*ask]{}, starvedApps: set[*app]{},
	}
	w.capacityQueues.holderOrder = &w.holderOrder
}

// wake cancels all the registrations of the ask. It makes the ask runnable if it is
// waiting, and enqueues it in the holder order if it is a holder.
func (a *ask) wake() {
	a.generation++
	a.leaveCapacityWaitQueues()
	a.order.runnable.SetEnqueued(a.isWaiting)
	a.holderElement.SetEnqueued(a.isHolder())
}

// A fitKind is how much of a container must fit on a node to wake an ask.
type fitKind int

const (
	fullFit    fitKind = iota // all of it, for a grant
	partialFit                // one unit of each resource, for a reservation
)

// waitForCapacity registers the ask to be woken when a node within its locality level
// has enough free resources for fit. If the ask can wait in a capacityWaitQueue,
// addToQueue adds it: addHolder if it has left the holder order, or addAsk if it has
// left the runnable tree.
func (w *waitSets) waitForCapacity(a *ask, fit fitKind, addToQueue func(*capacityWaitQueue, *ask)) {
	required := a.size
	if fit == partialFit {
		required = clampToOneUnit(required)
	}
	// A queue wakes its asks in scheduling order, which a holder with no reservations precedes.
	if a.locality.level == anyNode && (a.hasReservations || !a.isHolder()) {
		if q := w.capacityQueues.prepareQueue(a, fit, required); q != nil {
			addToQueue(q, a)
			return
		}
	}
	a.joinCapacityWaitLists(fit, required)
}

// joinCapacityWaitLists registers the ask to be woken as soon as a node within its
// locality level improves and has at least the required resources free.
func (a *ask) joinCapacityWaitLists(fit fitKind, required resource.Vector) {
	switch a.locality.level {
	case nodeLocal:
		for _, n := range a.locality.nodes {
			n.waiters[fit].add(a, required)
		}
	case rackLocal:
		for _, rack := range a.locality.racks {
			rack.waiters[fit].add(a, required)
		}
	case anyNode:
		a.pool.waiters[fit].add(a, required)
	}
}

// signalFreeResources notifies the asks that wait on pool that one of its nodes has
// improved, and now has the given free resources.
func (w *waitSets) signalFreeResources(pool *nodePool, free resource.Vector) {
	pool.waiters.wakeIfFits(free)
	for _, q := range pool.waitQueues {
		if !q.isSignaled && !q.isEmpty() && q.minRequired.FitsIn(free) {
			w.capacityQueues.signalQueue(q)
		}
	}
}
