package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A preemptionPlan is a node for one container of an ask, and the victims that must end
// before the container can be granted there. There may be no victims.
type preemptionPlan struct {
	ask     *ask
	node    *node
	victims []*victim
}

func sumCosts(plans ...preemptionPlan) (sum preemptionCost) {
	for _, plan := range plans {
		for _, v := range plan.victims {
			sum = sum.add(v.cost)
		}
	}
	return sum
}

const (
	// maxBacktrackSteps is how many candidates a planner may examine after its greedy
	// choices have failed. Selecting victims is a knapsack problem, so some bound is needed.
	maxBacktrackSteps = 50_000
	// minBacktrackStepsPerNode is how many it may examine on each node after that.
	minBacktrackStepsPerNode = 64
	// maxGangNodesSampled is on how many of a victim's nodes countServed counts.
	maxGangNodesSampled = 64
)

// A planner makes the plans for one ask under one entitlement.
type planner struct {
	*preemptionPass
	ask         *ask
	entitlement entitlement
	// neededCount is for how many more containers the ask could use freed resources.
	neededCount int64
	// backtrackSteps is the remaining part of maxBacktrackSteps. Only a guarantee has
	// any: a share is met only approximately in any case.
	backtrackSteps int
}

func (p *preemptionPass) newPlanner(a *ask, c entitlement) planner {
	result := planner{preemptionPass: p, ask: a, entitlement: c, neededCount: 1}
	if c.rule == guaranteeRule {
		result.backtrackSteps = maxBacktrackSteps
	}
	return result
}

// filterCandidates returns those of victims that the ask may preempt, each considered alone.
func (p *planner) filterCandidates(victims []*victim) []*victim {
	candidates := make([]*victim, 0, len(victims))
	for _, v := range victims {
		if p.canPreempt(p.ask, p.entitlement, v) {
			candidates = append(candidates, v)
		}
	}
	return candidates
}

// planOnNode returns a plan for one container of the ask on n, its cost per container
// served, and whether there is a plan. victims are on n, sorted by compareVictims.
//
// It starts from the first selection, which has the smallest victims that add up to
// enough. A single victim that is enough replaces that unless it costs more.
func (p *planner) planOnNode(n *node, victims []*victim) (best preemptionPlan, bestCost preemptionCost, ok bool) {
	if p.computeShortfall(n) == 0 {
		return preemptionPlan{ask: p.ask, node: n}, preemptionCost{}, true
	}
	if p.entitlement.rule == guaranteeRule {
		p.backtrackSteps = max(p.backtrackSteps, minBacktrackStepsPerNode)
	}
	candidates := p.filterCandidates(victims)
	masterIndex := slices.IndexFunc(candidates, func(v *victim) bool { return v.cost.masterCount > 0 })
	if masterIndex > 0 {
		best, ok = p.selectVictims(n, candidates[:masterIndex], nil)
	}
	if !ok {
		best, ok = p.selectVictims(n, candidates, nil)
	}
	if ok {
		bestCost = p.computeUnitCost(best)
	}
	unused := p.getProjectedUnused(n.ID)
	for i, v := range candidates {
		// Of two single containers, the first is better. A larger gang may serve more containers.
		isSingle := ok && len(best.victims) == 1
		if isSingle && (v == best.victims[0] || !v.isGang() && !best.victims[0].isGang()) || !p.ask.size.FitsIn(unused.Add(v.sizeOn(n))) {
			continue
		}
		if plan, isEnough := p.selectVictims(n, candidates[i:i+1], nil); isEnough {
			cost := p.computeUnitCost(plan)
			if order := cost.compare(bestCost); !ok || order < 0 || order == 0 && !isSingle {
				best, bestCost, ok = plan, cost, true
			}
		}
	}
	return best, bestCost, ok
}

// computeUnitCost returns the cost of plan, divided among the containers that it serves.
func (p *planner) computeUnitCost(plan preemptionPlan) preemptionCost {
	return sumCosts(plan).divide(max(1, min(p.countServed(plan), p.neededCount)))
}

// countServed returns about how many containers of the ask would fit on the nodes of
// plan's victims, once those have ended.
func (p *planner) countServed(plan preemptionPlan) int64 {
	countOn := func(n *node) int64 { return p.ask.size.CountIn(p.sumAvailable(n, plan.victims)) }
	count := countOn(plan.node)
	for i, v := range plan.victims {
		if !v.isGang() {
			continue
		}
		sample, sampleCount := v.nodes[:min(len(v.nodes), maxGangNodesSampled)], int64(0)
		for _, n := range sample {
			isCounted := n == plan.node || slices.ContainsFunc(plan.victims[:i], func(other *victim) bool { return !other.sizeOn(n).IsZero() })
			if !isCounted && p.canUseNode(n) {
				sampleCount += countOn(n)
			}
		}
		count += sampleCount * int64(len(v.nodes)) / int64(len(sample))
	}
	return count
}

// sumAvailable returns what n would have unused without victims, under the projected usage.
func (p *planner) sumAvailable(n *node, victims []*victim) resource.Vector {
	available := p.getProjectedUnused(n.ID)
	for _, v := range victims {
		available = available.Add(v.sizeOn(n))
	}
	return available
}

func (p *planner) canUseNode(n *node) bool { return n.isSchedulable && p.ask.allowsNode(n) }

// computeShortfall returns how much is missing for one container of the ask on n, under
// the projected usage: resources on the node, plus quota under the max of each of its
// queues. The sum mixes units, so it only shows whether the shortfall has decreased or
// is zero.
func (p *planner) computeShortfall(n *node) (sum int64) {
	size, unused := p.ask.size, p.getProjectedUnused(n.ID)
	for name, amount := range size.All() {
		sum += max(0, amount-unused.Get(name))
	}
	for q := p.ask.owner.leaf; q != nil; q = q.parent {
		for _, limit := range q.config.Max {
			if amount := size.Get(limit.Resource); amount > 0 {
				sum += max(0, q.Used.Get(limit.Resource)+q.usageDelta.Get(limit.Resource)+amount-limit.Amount)
			}
		}
	}
	return sum
}
