package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// reserveGang makes all the reservations that gang is missing, or none, and reports
// which. A gang therefore never holds some nodes while it waits to reserve others.
func (s *Scheduler) reserveGang(gang *ask) bool {
	missingCount := gang.containersPerGrant - int64(len(gang.HeldReservations))
	if s.exceedsSlotBound(gang, missingCount) {
		return false
	}
	nodeIDs := s.chooseUnreservedSlots(gang, missingCount)
	if int64(len(nodeIDs)) < missingCount {
		if nodeIDs = s.displaceReservations(gang, nodeIDs, missingCount); nodeIDs == nil {
			return false
		}
	}
	for _, id := range nodeIDs {
		s.addReservation(&record.Reserve{Ask: uint64(gang.id), Node: id})
	}
	s.promiseStart(gang)
	return true
}

// chooseUnreservedSlots returns the node IDs of up to count slots that give gang the
// earliest start.
func (s *Scheduler) chooseUnreservedSlots(gang *ask, count int64) (nodeIDs []uint32) {
	slots := s.listReservableSlots(gang, count)
	start, _ := findStartOfSlots(slots, count)
	var free, earlier, atStart []nodeSlots
	for _, slot := range slots {
		switch {
		case slot.start == immediately:
			free = append(free, slot.nodeSlots)
		case slot.start < start:
			earlier = append(earlier, slot.nodeSlots)
		case slot.start == start:
			atStart = append(atStart, slot.nodeSlots)
		}
	}
	// If the start is known, the slots that it does not need should be those that are free now.
	tiers := [][]nodeSlots{atStart, earlier, free}
	if start == s.state.Now+untimedRuntimeMs {
		slices.Reverse(tiers)
	}
	for _, tier := range tiers {
		nodeIDs = gang.assignPacked(nodeIDs, tier, count)
	}
	return nodeIDs
}

// displaceReservations extends nodeIDs, which has every unreserved slot, to count slots by
// releasing the reservations of other asks. If it cannot, it releases none and returns nil.
//
// Other asks reserve one node at a time, and might never leave enough unreserved at once.
func (s *Scheduler) displaceReservations(gang *ask, nodeIDs []uint32, count int64) []uint32 {
	isDisplaceableInSomeOrder := func(r fsm.Reservation) bool { return s.canDisplace(gang, r) }
	// An ask that has had no container keeps the reservations that it made before the
	// gang started waiting.
	isDisplaceableNow := func(r fsm.Reservation) bool {
		other := s.asks.get(r.Ask)
		return isDisplaceableInSomeOrder(r) && (gang.isRegainingMember() ||
			(other.Granted > 0 || r.Since >= gang.WaitingSince) && gang.order.runnable.Precedes(&other.order.runnable))
	}
	var slots []nodeSlots
	countNow, countInSomeOrder := int64(len(nodeIDs)), int64(len(nodeIDs))
	for _, n := range gang.pool.nodes {
		if len(n.HeldReservations) > 0 && n.isSchedulable && gang.acceptsNodeNow(n) {
			unreservedCount := s.countReservableSlots(gang, n, nil)
			slots = append(slots, nodeSlots{n, gang.locality.distanceTo(n), s.countReservableSlots(gang, n, isDisplaceableNow) - unreservedCount})
			countNow += slots[len(slots)-1].count
			countInSomeOrder += s.countReservableSlots(gang, n, isDisplaceableInSomeOrder) - unreservedCount
		}
	}
	s.stepCount += len(gang.pool.nodes) / visitsPerStep
	if countNow < count {
		if countInSomeOrder >= count {
			s.waits.anyChange.add(gang) // any change in usage can change the order
		} else {
			s.recordSlotBound(gang)
		}
		return nil
	}
	nodeIDs = gang.assignPacked(nodeIDs, slots, count)
	requiredCounts := map[uint32]int64{}
	for _, id := range nodeIDs {
		requiredCounts[id]++
		for n := s.nodes.byID[id]; s.countReservableSlots(gang, n, nil) < requiredCounts[id]; {
			s.releaseReservation(n.HeldReservations[slices.IndexFunc(n.HeldReservations, isDisplaceableNow)])
		}
	}
	return nodeIDs
}

// canDisplace reports whether gang may displace r when it precedes r's ask in scheduling order.
func (s *Scheduler) canDisplace(gang *ask, r fsm.Reservation) bool {
	return !r.Preempting && gang.WaitingSince < gang.getDisplacementCutoff(s.asks.get(r.Ask))
}

// getDisplacementCutoff returns the time before which the gang must have started waiting to
// displace the reservations of other. It depends only on the gangShape of the gang.
func (a *ask) getDisplacementCutoff(other *ask) fsm.Time {
	switch {
	case other.isRegainingMember():
		return immediately
	case a.isRegainingMember():
		return fsm.Never
	case other.LatestStart != 0 && !a.isOverdue && other.owner.leaf == a.owner.leaf && other.owner.Spec.Priority >= a.owner.Spec.Priority:
		return immediately
	case other.isGang:
		// The order changes constantly, and two gangs that displaced each other by it alone
		// would never run.
		return other.WaitingSince
	}
	return fsm.Never
}
