package scheduler

import (
	"slices"
	"sort"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// An askPreemption is the work of one pass for one ask: a plan for each of several
// containers, each under the first rule that has one.
type askPreemption struct {
	*preemptionPass
	ask              *ask
	onlyWithinShares bool // see listEntitlements
	entitlements     [ruleCount]entitlement
	targetCount      int
}

// preemptForAsk makes a preempting reservation for each container for which the ask has a
// entitlement and a plan, and returns their number. That is at most budget, except that a gang
// gets all its missing containers or none.
func (p *preemptionPass) preemptForAsk(a *ask, budget int, onlyWithinShares bool) int {
	x := askPreemption{preemptionPass: p, ask: a, onlyWithinShares: onlyWithinShares, entitlements: p.listEntitlements(a, onlyWithinShares)}
	if !slices.ContainsFunc(x.entitlements[:], func(c entitlement) bool { return p.isWorthSearching(a, c, 1) }) {
		return 0
	}
	x.targetCount = x.countEntitledContainers(budget)
	plans := x.planContainers(nil)
	if a.isGang && len(plans) < x.targetCount {
		p.revertPlans(plans)
		plans = p.planGangExhaustively(a, x.entitlements[guaranteeRule], x.targetCount)
	} else {
		plans = x.replanFromLastGang(plans)
	}
	p.assignDeadlines(a, plans)
	for _, plan := range plans {
		p.addPreemptingReservation(a, plan.node)
	}
	return len(plans)
}

// countEntitledContainers returns for how many more containers the ask has an entitlement.
func (x *askPreemption) countEntitledContainers(budget int) int {
	a := x.ask
	if a.isGang {
		return int(a.containersPerGrant) - a.preemptingCount
	}
	return sort.Search(int(min(a.Pending()-int64(a.preemptingCount), int64(budget))), func(count int) bool {
		usage := a.size.Times(int64(count))
		addAppUsage(a.owner, usage)
		defer subtractAppUsage(a.owner, usage)
		entitlements := x.listEntitlements(a, x.onlyWithinShares)
		return !slices.ContainsFunc(entitlements[:], func(c entitlement) bool { return c.queue != nil })
	})
}

// planContainers extends plans, which are applied, up to targetCount, and applies the new ones.
func (x *askPreemption) planContainers(plans []preemptionPlan) []preemptionPlan {
	var searches [ruleCount]*nodeSearch
	for entitlements := x.entitlements; len(plans) < x.targetCount; {
		if len(plans) > 0 && !x.ask.isGang {
			entitlements = x.listEntitlements(x.ask, x.onlyWithinShares) // each plan uses up a part of them
		}
		// The first rule with a plan wins, unless a later one spares a master.
		var best preemptionPlan
		for rule, c := range entitlements {
			if !x.isWorthSearching(x.ask, c, 1) || best.ask != nil && sumCosts(best).masterCount == 0 {
				continue
			}
			if searches[rule] == nil || searches[rule].entitlement != c {
				searches[rule] = x.newNodeSearch(x.ask, c)
			}
			plan, ok := searches[rule].findCheapestPlan(x.targetCount - len(plans))
			if ok && (best.ask == nil || sumCosts(plan).masterCount < sumCosts(best).masterCount) {
				best = plan
			} else if !ok && len(plans) == 0 {
				x.recordFailedSearch(x.ask, c, 1)
			}
		}
		if best.ask == nil {
			break
		}
		x.applyPlan(best)
		plans = append(plans, best)
		for _, search := range searches {
			if search != nil {
				search.addFreedNodes(best)
			}
		}
	}
	return plans
}

// replanFromLastGang returns plans, which are applied, or cheaper ones in their place.
// Victims are chosen cheapest first, so a gang that is chosen late may free enough to
// spare the earlier ones. It therefore plans again, starting with that gang.
func (x *askPreemption) replanFromLastGang(plans []preemptionPlan) []preemptionPlan {
	var last preemptionPlan
	for _, plan := range plans[min(1, len(plans)):] {
		if slices.ContainsFunc(plan.victims, (*victim).isGang) {
			last = plan
		}
	}
	if last.ask == nil {
		return plans
	}
	x.revertPlans(plans)
	if first, ok := x.planUnderAnyEntitlement(x.ask, x.entitlements, last.node, last.victims, false); ok {
		x.applyPlan(first)
		alternative := x.planContainers([]preemptionPlan{first})
		if len(alternative) >= len(plans) && sumCosts(alternative...).compare(sumCosts(plans...)) < 0 {
			return alternative
		}
		x.revertPlans(alternative)
	}
	for _, plan := range plans {
		x.applyPlan(plan)
	}
	return plans
}

// planUnderAnyEntitlement returns a plan for one container of the ask on n, under the first of
// entitlements that has one. The victims are from those given, which are sorted by
// compareVictims, or if hasRemote is set, also from those elsewhere that have a notice.
func (p *preemptionPass) planUnderAnyEntitlement(a *ask, entitlements [ruleCount]entitlement, n *node, victims []*victim, hasRemote bool) (preemptionPlan, bool) {
	for _, c := range entitlements {
		if c.queue == nil {
			continue
		}
		planner := p.newPlanner(a, c)
		plan, _, ok := planner.planOnNode(n, victims)
		if !ok && hasRemote {
			plan, ok = planner.selectVictims(n, planner.filterCandidates(victims), planner.listRemoteVictims(true))
		}
		if ok {
			return plan, true
		}
	}
	return preemptionPlan{}, false
}

// planGangExhaustively returns and applies count plans for gang under its guarantee c, or
// none. The cheapest plan for one container can use up what a queue may lose, and leave
// none for the next, so this backtracks over the nodes as well as the victims.
func (p *preemptionPass) planGangExhaustively(gang *ask, c entitlement, count int) []preemptionPlan {
	if !p.isWorthSearching(gang, c, 1) || !p.isWorthSearching(gang, c, count) {
		return nil
	}
	planner := p.newPlanner(gang, c)
	nodes := slices.Collect(planner.feasibleNodesInOrder())
	plans := planner.searchGangPlans(nodes, count)
	if plans == nil {
		p.recordFailedSearch(gang, c, count)
	}
	return plans
}

// searchGangPlans returns and applies count plans on nodes, or none.
func (p *planner) searchGangPlans(nodes []*node, count int) (plans []preemptionPlan) {
	// maxCounts[i] is an upper bound on how many containers fit on nodes[i:].
	maxCounts := make([]int64, len(nodes)+1)
	for i, n := range slices.Backward(nodes) {
		maxCounts[i] = maxCounts[i+1] + p.ask.size.CountIn(p.sumAvailable(n, p.filterCandidates(p.listVictims(n))))
	}
	var applied []preemptionPlan
	var extend func(start int) bool
	extend = func(start int) bool {
		if len(applied) == count {
			plans = slices.Clone(applied)
			return true
		}
		for i := start; maxCounts[i] >= int64(count-len(applied)) && p.backtrackSteps > 0; i++ {
			victims := p.listVictims(nodes[i])
			p.backtrackSteps -= 1 + len(victims)
			isFound := p.searchVictims(nodes[i], p.filterCandidates(victims), p.listRemoteVictims(false), func(plan preemptionPlan) bool {
				p.applyPlan(plan)
				applied = append(applied, plan)
				isFound := extend(i)
				applied = applied[:len(applied)-1]
				p.revertPlans([]preemptionPlan{plan})
				return isFound
			})
			if isFound {
				return true
			}
		}
		return false
	}
	extend(0)
	for _, plan := range plans {
		p.applyPlan(plan)
	}
	return plans
}

// addPreemptingReservation reserves n for the ask. It first releases all ordinary
// reservations on n, and those ordinary reservations of the ask that would exceed its
// pending count.
func (p *preemptionPass) addPreemptingReservation(a *ask, n *node) {
	isOrdinary := func(r fsm.Reservation) bool { return !r.Preempting }
	for i := slices.IndexFunc(n.HeldReservations, isOrdinary); i >= 0; i = slices.IndexFunc(n.HeldReservations, isOrdinary) {
		p.scheduler.releaseReservation(n.HeldReservations[i])
	}
	for int64(len(a.HeldReservations)) >= a.Pending() {
		p.scheduler.releaseReservation(a.HeldReservations[slices.IndexFunc(a.HeldReservations, isOrdinary)])
	}
	p.scheduler.addReservation(&record.Reserve{Ask: uint64(a.id), Node: uint32(n.ID), Preempting: true})
}
