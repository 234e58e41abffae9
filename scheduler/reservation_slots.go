package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// untimedRuntimeMs is how much longer a container with no deadline is assumed to run,
	// only when choosing what to reserve. A start that is known is preferred up to then.
	untimedRuntimeMs = 6 * 60 * 60 * 1000
	// minNodesCompared is how many nodes an ask compares for the earliest start, beyond
	// nodesComparedPerContainer for each container.
	minNodesCompared, nodesComparedPerContainer = 28, 4
)

// reservableSlots are slots on one node that would be satisfied at the same time.
type reservableSlots struct {
	nodeSlots
	start fsm.Time
}

// appendReservableSlots appends the slots that the ask could reserve on n, earliest first.
// Those that depend on a container with no deadline are given untimedStart.
func (s *Scheduler) appendReservableSlots(slots []reservableSlots, a *ask, n *node, untimedStart fsm.Time) []reservableSlots {
	if !n.isSchedulable || !a.acceptsNodeNow(n) {
		return slots
	}
	totalCount, appendedCount := s.countReservableSlots(a, n, nil), int64(0)
	appendUpTo := func(count int64, start fsm.Time) {
		if count = min(count, totalCount); count > appendedCount {
			slots = append(slots, reservableSlots{nodeSlots{n, a.locality.distanceTo(n), count - appendedCount}, start})
			appendedCount = count
		}
	}
	appendUpTo(a.countFreeSlots(n), immediately)
	if appendedCount < totalCount && s.state.HasDeadlines() {
		for _, step := range s.getNodeForecast(n).steps[1:] {
			if available := step.unused.Sub(n.Reserved); a.size.FitsIn(available) {
				appendUpTo(a.size.CountIn(available), step.at)
			}
		}
	}
	appendUpTo(totalCount, untimedStart)
	return slots
}

// listReservableSlots returns slots that the ask could reserve. They include
// every free slot, and add up to requiredCount if the pool has that many. In a
// large pool, the occupied ones are a sample.
func (s *Scheduler) listReservableSlots(a *ask, requiredCount int64) (slots []reservableSlots) {
	untimedStart, nodes := s.state.Now+untimedRuntimeMs, a.pool.nodes
	sampleSize := minNodesCompared + nodesComparedPerContainer*int(requiredCount)
	var foundCount int64
	visitCount := 0
	appendNode := func(n *node) {
		visitCount++
		previousLength := len(slots)
		slots = s.appendReservableSlots(slots, a, n, untimedStart)
		for _, appended := range slots[previousLength:] {
			foundCount += appended.count
		}
	}
	for _, n := range a.pool.listFeasibleNodes(a.size) {
		appendNode(n)
	}
	// Only nodes with slots count toward the sample, which starts at a different node for each ask.
	for i, first := 0, int(a.id)*sampleSize; i < len(nodes) && (sampleSize > 0 || foundCount < requiredCount); i++ {
		if n, previousCount := nodes[(first+i)%len(nodes)], foundCount; n.Score == 0 || !a.size.FitsIn(n.Free) {
			if appendNode(n); foundCount > previousCount {
				sampleSize--
			}
		}
	}
	s.stepCount += (visitCount + len(slots)) / visitsPerStep
	return slots
}

// findStartOfSlots sorts slots, earliest first, and returns when count of them will be
// free. If there are too few, it returns when all will be.
func findStartOfSlots(slots []reservableSlots, count int64) (start fsm.Time, isEnough bool) {
	slices.SortFunc(slots, func(a, b reservableSlots) int {
		return cmp.Or(cmp.Compare(a.start, b.start), compareNodeIDs(a.node, b.node))
	})
	for i := 0; i < len(slots) && count > 0; i++ {
		start, count = slots[i].start, count-slots[i].count
	}
	return start, count <= 0
}

// findEarliestNode returns a node on which a reservation of the ask would be satisfied
// earlier than on fallback, or else fallback.
func (s *Scheduler) findEarliestNode(a *ask, fallback *node) *node {
	slots := s.listReservableSlots(a, 1)
	own := s.appendReservableSlots(nil, a, fallback, s.state.Now+untimedRuntimeMs)
	if start, _ := findStartOfSlots(slots, 1); len(own) > 0 && start < own[0].start {
		return slots[0].node
	}
	return fallback
}

// countReservableSlots returns how many more reservations the ask could make on n if
// those that pass isDisplaceable were released. isDisplaceable may be nil.
func (s *Scheduler) countReservableSlots(a *ask, n *node, isDisplaceable func(fsm.Reservation) bool) int64 {
	reservable := a.subtractOwnMaster(n, n.Size).Sub(n.Reserved)
	for _, r := range n.HeldReservations {
		if isDisplaceable != nil && isDisplaceable(r) {
			reservable = reservable.Add(s.asks.get(r.Ask).size)
		}
	}
	if a.isRegainingMember() {
		// Its other members end only after it is complete again.
		for _, c := range s.containersOn(n, func(slot fsm.Slot) bool { return slot.App == a.App && !slot.Stopping }) {
			if c.Ask == a.id {
				reservable = reservable.Sub(c.Size)
			}
		}
	}
	if !a.size.FitsIn(reservable) {
		return 0
	}
	return min(a.size.CountIn(reservable), int64(spec.MaxContainersPerNode-len(n.HeldReservations)))
}
