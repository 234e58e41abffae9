package scheduler

import (
	"cmp"
	"slices"
	"sort"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Finding that a gang cannot reserve takes a scan of its pool, and one event can wake
// thousands of gangs that cannot. After the first fails, a slotBound rejects similar ones
// without a scan. It never affects a decision.

// slotBounds are valid until the next change to the state.
type slotBounds struct {
	changeSetSeq uint64
	byShape      map[gangShape]slotBound
}

// A gangShape is what a slotBound depends on in a gang.
type gangShape struct {
	pool                         *nodePool
	size                         resource.Key
	leaf                         *queue
	priority                     int32
	isOverdue, isRegainingMember bool
}

func (a *ask) getGangShape() gangShape {
	return gangShape{a.pool, a.size.Key(), a.owner.leaf, a.owner.Spec.Priority, a.isOverdue, a.isRegainingMember()}
}

// A slotBound is an upper bound on the slots that a gang of one shape can reserve.
type slotBound struct {
	unreservedCount int64
	displaceable    []displaceableSlots // latest cutoff first
}

// displaceableSlots are those that a gang may displace if it started waiting before cutoff.
type displaceableSlots struct {
	cutoff fsm.Time
	count  int64 // includes those with a later cutoff
}

// exceedsSlotBound reports whether gang is known to be unable to reserve count slots, in any
// scheduling order.
func (s *Scheduler) exceedsSlotBound(gang *ask, count int64) bool {
	if s.slotBounds.changeSetSeq != s.changeSetSeq {
		return false
	}
	bound, exists := s.slotBounds.byShape[gang.getGangShape()]
	if i := sort.Search(len(bound.displaceable), func(i int) bool { return bound.displaceable[i].cutoff <= gang.WaitingSince }); i > 0 {
		count -= bound.displaceable[i-1].count
	}
	return exists && count > bound.unreservedCount
}

// recordSlotBound computes the bound for the shape of gang, unless it is known.
func (s *Scheduler) recordSlotBound(gang *ask) {
	if s.slotBounds.changeSetSeq != s.changeSetSeq {
		s.slotBounds = slotBounds{s.changeSetSeq, map[gangShape]slotBound{}}
	}
	shape := gang.getGangShape()
	if _, exists := s.slotBounds.byShape[shape]; !exists {
		s.slotBounds.byShape[shape] = s.computeSlotBound(gang)
	}
}

func (s *Scheduler) computeSlotBound(gang *ask) (bound slotBound) {
	countSlots := func(available resource.Vector) int64 {
		return min(gang.size.CountIn(available), spec.MaxContainersPerNode)
	}
	for _, n := range gang.pool.nodes {
		if !n.isSchedulable {
			continue
		}
		reservable, latestCutoff := n.Size.Sub(n.Reserved), immediately
		unreservedCount := countSlots(reservable)
		for _, r := range n.HeldReservations {
			holder := s.asks.get(r.Ask)
			if cutoff := gang.getDisplacementCutoff(holder); cutoff != immediately && !r.Preempting {
				reservable, latestCutoff = reservable.Add(holder.size), max(latestCutoff, cutoff)
			}
		}
		if bound.unreservedCount += unreservedCount; latestCutoff != immediately {
			bound.displaceable = append(bound.displaceable, displaceableSlots{latestCutoff, countSlots(reservable) - unreservedCount})
		}
	}
	s.stepCount += len(gang.pool.nodes) / visitsPerStep
	slices.SortFunc(bound.displaceable, func(a, b displaceableSlots) int { return cmp.Compare(b.cutoff, a.cutoff) })
	for i := 1; i < len(bound.displaceable); i++ {
		bound.displaceable[i].count += bound.displaceable[i-1].count
	}
	return bound
}
