package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// extraNodesCompared is how many feasible nodes an ask compares by cost, beyond the
// number of containers that it needs.
const extraNodesCompared = 100

// A searchKey has the properties of a search that decide whether it can succeed. Once one
// has failed, the pass skips the others with the same key.
type searchKey struct {
	leaf           *queue
	entitlement    entitlement
	pool           *nodePool
	size           resource.Key
	containerCount int
}

func newSearchKey(a *ask, c entitlement, containerCount int) searchKey {
	return searchKey{a.owner.leaf, c, a.pool, a.size.Key(), containerCount}
}

// isWorthSearching reports whether c is an entitlement, and no equivalent search has failed.
func (p *preemptionPass) isWorthSearching(a *ask, c entitlement, containerCount int) bool {
	return c.queue != nil && !p.failedSearches.contains(newSearchKey(a, c, containerCount))
}

func (p *preemptionPass) recordFailedSearch(a *ask, c entitlement, containerCount int) {
	// The key does not capture avoid or a second pool, so an ask with those may fail where
	// another with the same key would succeed.
	if a.avoidedNodes == nil && len(a.requiredPools) <= 1 {
		p.failedSearches.add(newSearchKey(a, c, containerCount))
	}
}

// A nodeSearch finds the cheapest node for each container of an ask, under one entitlement.
type nodeSearch struct {
	planner
	rankedNodes []rankedNode // the cheapest is last
	isComplete  bool         // rankNodes has examined every node

	// The nodes that rankNodes has examined, for planWithRemoteVictims.
	feasibleNodes          []*node
	areFeasibleNodesSorted bool
}

// A rankedNode is a node, and the cost per container of its plan when that was last made.
type rankedNode struct {
	node *node
	cost preemptionCost
}

func (p *preemptionPass) newNodeSearch(a *ask, c entitlement) *nodeSearch {
	return &nodeSearch{planner: p.newPlanner(a, c)}
}

// findCheapestPlan returns a plan for the next of neededCount containers, and whether
// there is one. The costs in rankedNodes predate the plans that have been applied since,
// so it plans the cheapest node again, until that node's cost is current.
func (s *nodeSearch) findCheapestPlan(neededCount int) (preemptionPlan, bool) {
	s.neededCount = int64(neededCount)
	for len(s.rankedNodes) > 0 || !s.isComplete {
		if len(s.rankedNodes) == 0 {
			if plan, ok := s.rankNodes(); ok {
				return plan, true
			}
			continue
		}
		cheapest := s.rankedNodes[len(s.rankedNodes)-1]
		plan, cost, ok := s.planOnNode(cheapest.node, s.listVictims(cheapest.node))
		if ok && cost == cheapest.cost {
			return plan, true
		}
		if s.rankedNodes = s.rankedNodes[:len(s.rankedNodes)-1]; ok {
			s.insertNode(rankedNode{cheapest.node, cost})
		}
	}
	return s.planWithRemoteVictims()
}

// rankNodes fills rankedNodes with the first neededCount + extraNodesCompared nodes that
// have a plan. It returns the cheapest of those plans, if there is one.
func (s *nodeSearch) rankNodes() (cheapest preemptionPlan, ok bool) {
	s.feasibleNodes, s.isComplete = nil, true
	for n := range s.feasibleNodesInOrder() {
		s.feasibleNodes = append(s.feasibleNodes, n)
		if plan, cost, hasPlan := s.planOnNode(n, s.listVictims(n)); hasPlan {
			if s.insertNode(rankedNode{n, cost}) == len(s.rankedNodes)-1 {
				cheapest, ok = plan, true
			}
			if int64(len(s.rankedNodes)) == s.neededCount+extraNodesCompared {
				s.isComplete = false
				break
			}
		}
	}
	return cheapest, ok
}

// insertNode adds entry to rankedNodes, and returns its index. Lower IDs win ties.
func (s *nodeSearch) insertNode(entry rankedNode) int {
	i, _ := slices.BinarySearchFunc(s.rankedNodes, entry, func(a, b rankedNode) int {
		return cmp.Or(b.cost.compare(a.cost), cmp.Compare(b.node.ID, a.node.ID))
	})
	s.rankedNodes = slices.Insert(s.rankedNodes, i, entry)
	return i
}

// addFreedNodes ranks first the nodes of the gangs that the applied plan preempts. A
// node may then be ranked twice, which is harmless.
func (s *nodeSearch) addFreedNodes(plan preemptionPlan) {
	for _, v := range plan.victims {
		for _, n := range v.nodes {
			if s.canUseNode(n) {
				s.insertNode(rankedNode{node: n})
			}
		}
	}
}

// feasibleNodesInOrder yields the nodes that pass couldFitAfterPreemption. Those on which
// earlier plans have freed enough go first, and the others follow in ID order. The caller
// must leave the projected usage unchanged.
func (p *planner) feasibleNodesInOrder() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		candidates := p.findCandidateNodes()
		isFreed := func(id fsm.NodeID) bool {
			return p.affectedNodes.contains(id) && p.ask.size.FitsIn(p.getProjectedUnused(id))
		}
		for id := range p.affectedNodes.all() {
			if n := p.nodes.byID[id]; isFreed(id) && p.canUseNode(n) && !yield(n) {
				return
			}
		}
		for id := range candidates.all() {
			if n := p.nodes.byID[id]; p.couldFitAfterPreemption(id) && !isFreed(id) && p.canUseNode(n) && !yield(n) {
				return
			}
		}
	}
}

// findCandidateNodes returns the nodes with a possible victim, and those on which the ask
// fits now. It calls indexVictimsForAsk.
func (p *planner) findCandidateNodes() nodeBitmap {
	victimApps := p.indexVictimsForAsk(p.ask, p.entitlement)
	candidates := slices.Clone(p.findNodesWithUnused(p.ask.size))
	for _, owner := range victimApps {
		for i := owner.firstEntry; i < owner.endEntry; i++ {
			candidates.add(p.victimIndex.entries[i].node)
		}
	}
	return candidates
}

// findNodesWithUnused returns the nodes that have at least minUnused unused. An ask may
// need no victim on such a node, because only an ordinary reservation or a queue's max
// keeps it from running there. The result is cached, and must not be modified.
func (p *preemptionPass) findNodesWithUnused(minUnused resource.Vector) nodeBitmap {
	key := minUnused.Key()
	nodes := p.victimIndex.nodesWithUnused[key]
	if nodes == nil {
		nodes = newNodeBitmap(len(p.nodes.byID))
		for id, unused := range p.nodes.unused {
			if minUnused.FitsIn(unused) && p.nodes.byID[id] != nil {
				nodes.add(fsm.NodeID(id))
			}
		}
		p.victimIndex.nodesWithUnused[key] = nodes
	}
	return nodes
}
