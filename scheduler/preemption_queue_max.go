package scheduler

import "slices"

// An ask may need quota under a queue's max as well as resources on a node. That queue's
// containers are spread over the cluster, so there may be no node that has enough of
// them. The plan then includes remote victims: containers of that queue on other nodes.
// This is a fallback, for when no plan with only local victims exists.

// minRemotePlanAttempts is on how many nodes a search tries to plan with remote victims,
// even if it has no backtrackSteps. Each attempt can scan all the victims in the queue.
const minRemotePlanAttempts = 8

// findHighestQueueAtMax returns the highest queue whose max one more container of the
// ask would exceed under the projected usage, or nil.
func (p *planner) findHighestQueueAtMax() (highest *queue) {
	for q := p.ask.owner.leaf; q != nil; q = q.parent {
		if q.config.Max == nil {
			continue
		}
		if _, exceeded := q.config.Max.FindExceeded(getProjectedUsage(q).Add(p.ask.size), p.ask.size); exceeded {
			highest = q
		}
	}
	return highest
}

// planWithRemoteVictims returns a plan for the first of s.feasibleNodes that has one, and
// removes the nodes before it. It fails if no max blocks the ask.
func (s *nodeSearch) planWithRemoteVictims() (preemptionPlan, bool) {
	remote := s.listRemoteVictims(false)
	if len(remote) == 0 {
		return preemptionPlan{}, false
	}
	// The nodes with unused resources go first, because they need no local victims.
	if !s.areFeasibleNodesSorted {
		s.areFeasibleNodesSorted = true
		slices.SortStableFunc(s.feasibleNodes, func(a, b *node) int {
			return int(s.ask.size.CountIn(s.getProjectedUnused(b.ID)) - s.ask.size.CountIn(s.getProjectedUnused(a.ID)))
		})
	}
	for failureCount := 0; len(s.feasibleNodes) > 0; s.feasibleNodes = s.feasibleNodes[1:] {
		n := s.feasibleNodes[0]
		local := s.filterCandidates(s.listVictims(n))
		if !s.ask.size.FitsIn(s.sumAvailable(n, local)) {
			continue
		}
		if plan, ok := s.selectVictims(n, local, remote); ok {
			return plan, true
		}
		s.backtrackSteps -= len(remote)
		if failureCount++; failureCount >= minRemotePlanAttempts && s.backtrackSteps <= 0 {
			break
		}
	}
	return preemptionPlan{}, false
}

// A subtreeKey identifies a result of listRemoteVictims, which caches them.
type subtreeKey struct {
	queue          *queue
	onlyWithNotice bool
}

// listRemoteVictims returns the victims in the highest queue whose max blocks the ask, if
// any, sorted by compareVictims: those with a notice if onlyWithNotice is set, and
// otherwise those in the victim index.
func (p *planner) listRemoteVictims(onlyWithNotice bool) []*victim {
	q := p.findHighestQueueAtMax()
	key := subtreeKey{q, onlyWithNotice}
	victims, isCached := p.victimsBySubtree[key]
	if isCached || q == nil {
		return victims
	}
	if onlyWithNotice {
		isOutside := func(v *victim) bool { return !q.contains(v.owner.leaf) }
		for n := range p.nodes.withTerminating {
			victims = append(victims, slices.DeleteFunc(p.listVictimsWithNotice(n), isOutside)...)
		}
	} else {
		for i := 1; i < len(p.victimIndex.entries); i++ {
			if entry := &p.victimIndex.entries[i]; q.contains(entry.group.owner.app.leaf) {
				victims = p.appendIndexedVictim(victims, entry)
			}
		}
	}
	victims = sortVictims(victims)
	p.victimsBySubtree[key] = victims
	return victims
}
