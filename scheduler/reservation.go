package scheduler

import (
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A reservation subtracts the size of one container from a node's free resources, so
// that resources freed there accumulate for its ask instead of going to smaller asks.
// It is satisfied once the container fits. A preempting reservation is made by the
// preemptor, and has victims. All others are ordinary.

// reserveOrWait handles a runnable ask that fits on no node. It reserves the best node
// that has some free resources, or else dequeues the ask.
func (s *Scheduler) reserveOrWait(a *ask) {
	violation, extraCount := a.checkLimits(a.size), int64(len(a.HeldReservations))-a.Pending()+1
	switch {
	case extraCount > 0 && s.state.Now < s.findTimeOfExtraReservations(a, extraCount):
		// Its holder timer wakes it.
	case violation != nil:
		a.waitUntilBelowLimit(violation)
	case a.owner.ReservationCount >= s.reservationCap():
		a.owner.atReservationCap.add(a)
		s.waits.waitForCapacity(a, fullFit, (*capacityWaitQueue).addAsk)
	case a.isBehindWideHolder():
		a.owner.leaf.behindWideHolder.add(a)
		s.waits.waitForCapacity(a, fullFit, (*capacityWaitQueue).addAsk)
	default:
		// A gang may still be waiting although one of its containers fits on a node.
		// Reserving that node would not help it.
		isWorthReserving := func(n *node) bool { return a.canReserve(n) && !a.size.FitsIn(n.Free) }
		if n := a.findBestNode(clampToOneUnit(a.size), isWorthReserving); n != nil {
			if a.Granted == 0 && !a.hasReservations && s.state.HasDeadlines() {
				n = s.findEarliestNode(a, n)
			}
			s.addReservation(&record.Reserve{Ask: uint64(a.id), Node: uint32(n.ID)})
			s.promiseStart(a)
			return
		}
		s.waits.waitForCapacity(a, partialFit, (*capacityWaitQueue).addAsk)
	}
	a.order.runnable.SetEnqueued(false)
}

// maintainReservations handles a holder that fits on no node. It completes or releases
// a gang's reservations, or moves a stalled reservation, or else dequeues holder from
// the holder order.
func (s *Scheduler) maintainReservations(holder *ask) {
	if holder.isGang && int64(len(holder.HeldReservations)) < holder.containersPerGrant {
		// A partial set of reservations is useless to a gang, and could deadlock with another gang's.
		if holder.preemptingCount > 0 || s.checkHolderLimits(holder) != nil || !s.reserveGang(holder) {
			s.releaseAllReservations(holder)
		}
		return
	}
	fit := fullFit
	switch {
	case len(holder.HeldReservations) == holder.preemptingCount:
		// Preempting reservations never move.
	case s.state.Now < s.findTimeOfExtraReservations(holder, 1):
		// Its holder timer wakes it.
	case holder.owner.ReservationCount < s.reservationCap() && holder.checkLimits(holder.size) == nil:
		// It can add a reservation when it is first in scheduling order, so it must not
		// move one unless the cap or a limit is reached before then.
		holder.owner.belowReservationCap.add(holder)
		holder.waitUntilAtLimit()
	case s.moveReservation(holder):
		return
	default:
		fit = partialFit // any node where a container ends may be worth moving to
	}
	holder.holderElement.SetEnqueued(false)
	s.waits.waitForCapacity(holder, fit, (*capacityWaitQueue).addHolder)
}

// reservationCap returns how many reservations one app may hold. The cap prevents an
// app whose asks fit nowhere from idling the cluster.
func (s *Scheduler) reservationCap() int { return max(2, s.state.LiveNodeCount/10) }

// wakeReservationCapWaiters wakes the asks that wait for the app to be on its current
// side of the reservation cap.
func (s *Scheduler) wakeReservationCapWaiters(a *app) {
	if a.usage.ReservationCount < s.reservationCap() {
		a.atReservationCap.wakeAll()
	} else {
		a.belowReservationCap.wakeAll()
	}
}

// findTimeOfExtraReservations returns from when holder may have extraCount reservations
// beyond one per pending container, so that it is not stuck on a node that never drains.
// The number grows with the re-reservation count, which is in seconds, and more slowly for
// a larger ask:
//
//	floor(count / reservations * (1 - min(size / largest node, 7/8)))
func (s *Scheduler) findTimeOfExtraReservations(holder *ask, extraCount int64) fsm.Time {
	growthRate := resource.FullShare - min(holder.size.DominantShare(s.nodes.all.maxNodeCapacity), resource.FullShare/8*7)
	return holder.ReReservationStart() + resource.MulDiv(1000*extraCount*int64(len(holder.HeldReservations)), resource.FullShare, growthRate)
}

// canReserve reports whether a new reservation of the ask on n would be satisfied once
// the containers running there have ended.
func (a *ask) canReserve(n *node) bool {
	return a.size.FitsIn(a.subtractOwnMaster(n, n.Size).Sub(n.Reserved)) && a.allowsNode(n)
}

// reservationsOn yields the holder of each reservation on n, and whether that
// reservation is satisfied: its container fits after those of the preceding
// reservations. Preempting reservations precede ordinary ones, and then older ones go first.
func (s *Scheduler) reservationsOn(n *node) iter.Seq2[*ask, bool] {
	return func(yield func(*ask, bool) bool) {
		if len(n.HeldReservations) == 0 {
			return
		}
		available := n.capacity.Sub(n.Used)
		for i, r := range n.HeldReservations {
			holder := s.asks.get(r.Ask)
			if !yield(holder, holder.size.FitsIn(available) && len(n.Slots)+i < spec.MaxContainersPerNode) {
				return
			}
			available = available.Sub(holder.size)
		}
	}
}

func (s *Scheduler) countSatisfiedReservations(a *ask, n *node) (count int64) {
	for holder, isSatisfied := range s.reservationsOn(n) {
		if holder == a && isSatisfied {
			count++
		}
	}
	return count
}

func (a *ask) addSatisfiedNode(n *node) {
	if i, found := slices.BinarySearch(a.satisfiedNodes, n.ID); !found {
		a.satisfiedNodes = slices.Insert(a.satisfiedNodes, i, n.ID)
	}
}

func (s *Scheduler) addReservation(reserve *record.Reserve) {
	s.executeDecision(&record.Command{Op: &record.Command_Reserve{Reserve: reserve}})
}

func (s *Scheduler) releaseReservation(r fsm.Reservation) {
	unreserve := &record.Unreserve{Ask: uint64(r.Ask), Reservation: uint64(r.ID)}
	s.executeDecision(&record.Command{Op: &record.Command_Unreserve{Unreserve: unreserve}})
}

// releaseAllReservations releases the reservations of the ask, newest first.
func (s *Scheduler) releaseAllReservations(a *ask) {
	for _, r := range slices.Backward(slices.Clone(a.HeldReservations)) {
		s.releaseReservation(r)
	}
}
