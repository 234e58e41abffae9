package scheduler

import (
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// Backfill grants resources that are claimed but idle. One rule covers reservations and
// quota holds, with and without deadlines: a container may pass a claim if it ends before
// the holder needs the resources (findTimeNeeded).
//
// The search needs no wake-ups. It runs when nothing else can be done, and considers every
// waiting ask. A backfillIndex keeps it from also considering every node for each.

// A backfillSearch is valid until the next decision.
type backfillSearch struct {
	*Scheduler
	holders set[*ask] // those whose reservations may be passed
	// lastPromisedHolders has, for each leaf, the last of holders in scheduling order that has
	// a promised start. It is nil until it is first needed.
	lastPromisedHolders map[*queue]*ask
	visitCount          int // of nodes and holders, for the budget of Plan
}

// tryBackfill makes a grant to the first waiting ask that can pass the claims in its way,
// and reports whether there was one. If holder is not nil, it considers only the asks
// that may use the slack of holder.
func (s *Scheduler) tryBackfill(holder *ask) bool {
	s.updateForecasts()
	if len(s.forecasts.passableHolders) == 0 && len(s.waits.quotaHolders) == 0 {
		return false
	}
	s.updateBackfillIndex()
	search := &backfillSearch{Scheduler: s, holders: s.forecasts.passableHolders}
	query := rankheap.Query[ask]{Kinds: search.computeKinds(), Match: func(a *ask) bool {
		return (holder == nil || s.mayUseSlack(a, holder)) && search.findNodes(a) != nil
	}}
	if holder != nil {
		query.Before = &holder.order.waiting
	}
	a := query.FindFirst(&s.queues.root.order.waiting)
	s.stepCount += (query.StepCount + search.visitCount) / visitsPerStep
	if a != nil {
		s.grantContainers(a, search.findNodes(a))
	}
	return a != nil
}

// computeKinds returns the size classes that may fit on some node, ignoring reservations.
func (b *backfillSearch) computeKinds() (kinds rankheap.KindMask) {
	for i, class := range b.backfillIndex.classes {
		if class.longest != (backfillWindow{}) || b.nodes.all.findBest(class.minSize, nil) != nil {
			kinds |= toCandidateKind(i, false) | toCandidateKind(i, true)
		}
	}
	return kinds
}

// findNodes is findNodesForGrant for backfill, and also checks the limits.
func (b *backfillSearch) findNodes(a *ask) []uint32 {
	// Passing reservations is the most expensive check, so they are ignored at first.
	if !b.isWithinHardLimits(a, countUsed) || a.checkMasterLimits(countUsedAndReserved) != nil {
		return nil
	}
	nodeIDs := b.findNodesForGrant(a)
	switch {
	case nodeIDs != nil:
	case a.isGang:
		nodeIDs = b.findGangNodes(a)
	default:
		nodeIDs = b.findReservedNode(a)
	}
	if nodeIDs == nil || !b.isWithinHardLimits(a, countUsedAndReserved) {
		return nil
	}
	return nodeIDs
}

// findReservedNode returns the lowest ID of a reserved node that has a slot for the ask, or nil.
func (b *backfillSearch) findReservedNode(a *ask) []uint32 {
	var first *node
	for n := range b.candidateNodes(a) {
		if b.countSlots(a, n) > 0 {
			first = n
			break
		}
	}
	for _, r := range a.HeldReservations {
		if n := b.nodes.byID[r.Node]; (first == nil || n.ID < first.ID) && b.countSlots(a, n) > 0 && b.isReservedByAny(n, b.holders) {
			first = n
		}
	}
	if first == nil {
		return nil
	}
	return append(b.nodeIDBuffer[:0], uint32(first.ID))
}

// findGangNodes uses reserved nodes before free ones, which any ask can use.
func (b *backfillSearch) findGangNodes(gang *ask) []uint32 {
	var reservedSlots, freeSlots []nodeSlots
	var slotCount int64
	b.nodes.visitSeq++
	addSlots := func(n *node) {
		if !b.nodes.markVisited(n) {
			return
		}
		count := b.countSlots(gang, n)
		if slotCount += count; count == 0 {
			return
		}
		if slots := (nodeSlots{n, gang.locality.distanceTo(n), count}); b.isReservedByAny(n, b.holders) {
			reservedSlots = append(reservedSlots, slots)
		} else {
			freeSlots = append(freeSlots, slots)
		}
	}
	for n := range b.candidateNodes(gang) {
		addSlots(n)
	}
	for _, r := range gang.HeldReservations {
		addSlots(b.nodes.byID[r.Node])
	}
	if reservedSlots == nil {
		return nil
	}
	for _, n := range gang.pool.listFeasibleNodes(gang.size) {
		addSlots(n)
	}
	if slotCount < gang.containersPerGrant {
		return nil
	}
	return gang.assignPacked(gang.assignPacked(nil, reservedSlots, gang.containersPerGrant), freeSlots, gang.containersPerGrant)
}

// candidateNodes yields nodes that b.holders have reserved. They include all on which the ask
// has a slot but no reservation, and are in ID order unless it is regaining a member.
func (b *backfillSearch) candidateNodes(a *ask) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if a.isRegainingMember() { // it outranks reservations, so the windows do not apply
			for holder := range b.holders {
				for _, r := range holder.HeldReservations {
					if !yield(b.nodes.byID[r.Node]) {
						return
					}
				}
			}
			return
		}
		class, deadline := &b.backfillIndex.classes[a.sizeClass], b.computeDeadline(a)
		// The first node usually has a slot, so lastPromisedHolders is not built before one fails.
		isFavored := b.lastPromisedHolders == nil || b.mayBeFavored(a)
		for id, found := class.findNextNode(0, deadline, isFavored); found && yield(b.nodes.byID[id]); {
			isFavored = isFavored && b.mayBeFavored(a)
			id, found = class.findNextNode(id+1, deadline, isFavored)
		}
	}
}

// mayBeFavored returns false only if none of b.holders favors the ask.
func (b *backfillSearch) mayBeFavored(a *ask) bool {
	if slices.ContainsFunc(b.listReservationsBesideMaster(a.owner), func(r reservationForecast) bool { return r.isBlockedByMasters }) {
		return true
	}
	if b.lastPromisedHolders == nil {
		b.lastPromisedHolders = map[*queue]*ask{}
		b.visitCount += len(b.holders)
		for holder := range b.holders {
			last := b.lastPromisedHolders[holder.owner.leaf]
			if holder.LatestStart > holder.forecast.start && (last == nil || last.order.waiting.Precedes(&holder.order.waiting)) {
				b.lastPromisedHolders[holder.owner.leaf] = holder
			}
		}
	}
	last := b.lastPromisedHolders[a.owner.leaf]
	return last != nil && a.order.waiting.Precedes(&last.order.waiting)
}

// countSlots returns how many containers of the ask can be granted on n without delaying
// a reservation there.
func (b *backfillSearch) countSlots(a *ask, n *node) int64 {
	b.visitCount++
	available := n.getUnused()
	if !a.size.FitsIn(available) || !n.isSchedulable || !a.acceptsNodeNow(n) {
		return 0
	}
	f, deadline := b.getNodeForecast(n), b.computeDeadline(a)
	var reserved resource.Vector
	consumedCount := int64(0) // of its own reservations, by this grant
	for _, r := range f.reservations {
		if r.holder == a && (a.isGang || consumedCount == 0) {
			consumedCount++
			continue
		}
		reserved = reserved.Add(r.holder.size)
		if neededAt := r.extendTimeNeeded(b.findTimeNeeded(r.holder, a)); neededAt < deadline {
			available = available.Min(f.getUnusedAt(neededAt).Sub(reserved))
		}
	}
	return max(0, min(a.size.CountIn(available), int64(spec.MaxContainersPerNode-len(n.Slots)-len(f.reservations))+consumedCount))
}

// computeDeadline returns the deadline of a container granted to the ask now, or fsm.Never.
func (s *Scheduler) computeDeadline(a *ask) fsm.Time {
	if limit := s.state.TimeLimit(a.Ask); limit != fsm.Never {
		return s.state.Now + limit
	}
	return fsm.Never
}

// findTimeNeeded returns by when the ask must give back what holder has reserved, or
// fsm.Never if it may keep it.
func (s *Scheduler) findTimeNeeded(holder, a *ask) fsm.Time {
	if a.outranksReservationsOf(holder) {
		return fsm.Never
	}
	return holder.computeTimeNeeded(s.state.Now, s.isFavoredBy(a, holder))
}

// computeTimeNeeded is findTimeNeeded for any ask that the holder a does, or does not, favor.
func (a *ask) computeTimeNeeded(now fsm.Time, isFavored bool) fsm.Time {
	switch f := a.forecast; {
	case f.start != fsm.Never && isFavored:
		return max(f.start, a.LatestStart)
	case f.start != fsm.Never:
		return f.start
	case f.isStalled(now), f.isBlockedByMasters && isFavored:
		return fsm.Never
	default:
		return f.earliestStart
	}
}

// extendTimeNeeded returns when r is needed, given when the next grant to its holder is. r may
// be for a later grant.
func (r reservationForecast) extendTimeNeeded(neededAt fsm.Time) fsm.Time {
	if r.holder.forecast.start != fsm.Never && r.start != fsm.Never {
		return max(neededAt, r.start)
	}
	return neededAt
}

// isFavoredBy reports whether the ask may keep what holder has reserved for longer than other
// asks may. Either it may use the slack of holder, or holder waits for its app's master to end.
// That master ends only after its tasks have run, so blocking them would be a deadlock.
func (s *Scheduler) isFavoredBy(a, holder *ask) bool {
	if holder.forecast.start != fsm.Never {
		return s.mayUseSlack(a, holder)
	}
	return holder.forecast.isBlockedByMasters && a.owner != holder.owner &&
		slices.ContainsFunc(s.listReservationsBesideMaster(a.owner), func(r reservationForecast) bool {
			return r.holder == holder && r.isBlockedByMasters
		})
}

// listReservationsBesideMaster returns the reservations on the node of the app's master, if it has one.
func (s *Scheduler) listReservationsBesideMaster(a *app) []reservationForecast {
	if a.Master == 0 {
		return nil
	}
	return s.getNodeForecast(s.nodes.byID[a.masterContainer.Node]).reservations
}

// isWithinHardLimits reports whether the next grant to the ask is within every hard limit. It
// counts the usage under basis and the quota holds, except for the claims that the ask may pass.
func (b *backfillSearch) isWithinHardLimits(a *ask, basis usageBasis) bool {
	for scope := range a.quotaScopes() {
		usage := scope.getUsage(countUsed).Add(a.grantSize())
		if !scope.allows(usage, a) {
			return false
		}
		for holder := range scope.holdersAhead(a) {
			if !b.canPassQuotaHold(a, holder) {
				usage = usage.Add(holder.grantSize())
			}
		}
		if basis == countUsedAndReserved {
			usage = usage.Add(scope.getReserved()).Sub(a.reservedSize())
			if !scope.allows(usage, a) {
				usage = usage.Sub(b.sumPassableReservations(a, scope))
			}
		}
		if !scope.allows(usage, a) {
			return false
		}
	}
	return true
}

// sumPassableReservations returns what the other holders in scope have reserved and do not need
// before the deadline of a container granted to the ask.
func (b *backfillSearch) sumPassableReservations(a *ask, scope quotaScope) (sum resource.Vector) {
	deadline := b.computeDeadline(a)
	b.visitCount += len(b.holders)
	for holder := range b.holders {
		if holder != a && scope.contains(holder.owner) && b.findTimeNeeded(holder, a) >= deadline {
			sum = sum.Add(holder.reservedSize())
		}
	}
	return sum
}
