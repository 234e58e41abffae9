package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A victimSelection is a depth-first search for the sets of victims that free resources for
// one container on one node. Its first descent is greedy: it takes each candidate that
// may be preempted and reduces the shortfall. That can fail although a set exists,
// because one victim can use up what its queue may lose. It then backtracks, within the
// planner's backtrackSteps.
//
// The taken victims are subtracted from the projected usage, so that canPreempt sees
// their combined effect. Of the nodes, only the selection's own is updated.
type victimSelection struct {
	*planner
	node          *node
	local, remote []*victim // the candidates: those on the node, then those that only free quota
	accept        func(preemptionPlan) bool

	taken          []*victim
	hasConflict    bool // a candidate or a plan was rejected, so other choices may succeed
	isBacktracking bool
	isAccepted     bool
}

// selectVictims returns the first plan that searchVictims finds, and whether there is one.
func (p *planner) selectVictims(n *node, local, remote []*victim) (first preemptionPlan, ok bool) {
	ok = p.searchVictims(n, local, remote, func(plan preemptionPlan) bool {
		first = plan
		return true
	})
	return first, ok
}

// searchVictims calls accept with plans for one container of the ask on n, until it
// returns true, and reports whether it did. local must have passed filterCandidates.
// accept sees the projected usage without the plan, and must leave it unchanged.
func (p *planner) searchVictims(n *node, local, remote []*victim, accept func(preemptionPlan) bool) bool {
	s := victimSelection{planner: p, node: n, local: local, remote: remote, accept: accept}
	s.extend(0, p.computeShortfall(n), p.sumAvailable(n, local))
	return s.isAccepted
}

// extend tries to cover shortfall with the candidates from index start on, and reports
// whether the search is over. maxAvailable is what the node would have unused without
// all those candidates.
func (s *victimSelection) extend(start int, shortfall int64, maxAvailable resource.Vector) (isDone bool) {
	if shortfall == 0 {
		s.offerPlan()
		return s.isAccepted
	}
	var tried []*victim
	for i := start; i < len(s.local)+len(s.remote) && s.ask.size.FitsIn(maxAvailable); i++ {
		if s.isBacktracking {
			if s.backtrackSteps--; s.backtrackSteps < 0 {
				return true
			}
		}
		var v *victim
		if i < len(s.local) {
			v = s.local[i]
		} else if v = s.remote[i-len(s.local)]; !v.sizeOn(s.node).IsZero() {
			continue
		}
		switch {
		case slices.ContainsFunc(tried, func(other *victim) bool { return s.isEquivalent(v, other) }):
		case !s.canPreempt(s.ask, s.entitlement, v):
			s.hasConflict = s.hasConflict || len(s.taken) > 0
		default:
			s.take(v)
			if remaining := s.computeShortfall(s.node); remaining < shortfall {
				isDone = s.extend(i+1, remaining, maxAvailable) || !s.hasConflict || s.backtrackSteps <= 0
				if !isDone {
					s.isBacktracking, tried = true, append(tried, v)
				}
			}
			s.restore(v)
			if isDone {
				return true
			}
		}
		maxAvailable = maxAvailable.Sub(v.sizeOn(s.node))
	}
	return false
}

// isEquivalent reports whether a search that fails with a must also fail with b in its
// place. Only guaranteeRule backtracks, and it does not distinguish the apps of a leaf.
func (s *victimSelection) isEquivalent(a, b *victim) bool {
	if a.isGang() || b.isGang() || a.owner.leaf != b.owner.leaf || !a.size.Equal(b.size) {
		return false
	}
	nodeA, nodeB := a.members[0].node, b.members[0].node
	return nodeA == nodeB || nodeA != s.node && nodeB != s.node && !s.ask.isGang
}

func (s *victimSelection) take(v *victim) {
	s.taken = append(s.taken, v)
	s.setRemoved(v, true)
}

// restore undoes the latest take, which was of v.
func (s *victimSelection) restore(v *victim) {
	s.taken = s.taken[:len(s.taken)-1]
	s.setRemoved(v, false)
}

func (s *victimSelection) setRemoved(v *victim, isRemoved bool) {
	total, onNode := v.size, v.sizeOn(s.node)
	if isRemoved {
		total, onNode = resource.Vector{}.Sub(total), resource.Vector{}.Sub(onNode)
	}
	addAppUsage(v.owner, total)
	s.addNodeUsage(s.node, onNode)
}

// offerPlan calls accept with the taken victims, less those that later ones have made unnecessary.
func (s *victimSelection) offerPlan() {
	plan := preemptionPlan{s.ask, s.node, slices.Clone(s.taken)}
	for i, v := range slices.Backward(s.taken) {
		if s.setRemoved(v, false); s.computeShortfall(s.node) == 0 {
			plan.victims = slices.Delete(plan.victims, i, i+1)
		} else {
			s.setRemoved(v, true)
		}
	}
	for _, v := range plan.victims {
		s.setRemoved(v, false)
	}
	s.isAccepted, s.hasConflict = s.accept(plan), true
	for _, v := range s.taken {
		s.setRemoved(v, true)
	}
}
