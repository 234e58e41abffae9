package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A preemption pass works with projected usage: what each node, app, user and queue will
// use once the victims of the applied plans have ended and the preempting asks have been
// granted. That is the actual usage plus a usage delta. Without it, a pass would preempt
// more than an app is entitled to, or count the same freed resources twice.
//
// Ordinary reservations are not part of projected usage, because preemption displaces them.

// resetProjectedUsage clears the deltas of the previous pass, and then subtracts the
// containers that are stopping. Those on a draining node count until they stop, as they
// do in the shares.
func (p *preemptionPass) resetProjectedUsage() {
	var zero resource.Vector
	p.nodeUsageDeltas = append(p.nodeUsageDeltas[:0], make([]resource.Vector, len(p.nodes.byID))...)
	for _, q := range p.scheduler.queues.all {
		q.usageDelta = zero
	}
	for a := range p.scheduler.apps.all() {
		a.usageDelta, a.user.usageDelta = zero, zero
	}
	for n := range p.nodes.withTerminating {
		p.affectedNodes.add(n.ID)
		for owner, c := range p.scheduler.containersOn(n, func(slot fsm.Slot) bool { return slot.Stopping }) {
			p.subtractUsage(owner, n, c.Size)
		}
	}
}

// addAppUsage adds size to the projected usage of owner, its user and its queues.
func addAppUsage(owner *app, size resource.Vector) {
	owner.usageDelta = owner.usageDelta.Add(size)
	owner.user.usageDelta = owner.user.usageDelta.Add(size)
	for q := owner.leaf; q != nil; q = q.parent {
		q.usageDelta = q.usageDelta.Add(size)
	}
}

func subtractAppUsage(owner *app, size resource.Vector) {
	addAppUsage(owner, resource.Vector{}.Sub(size))
}

func (p *preemptionPass) addNodeUsage(n *node, size resource.Vector) {
	p.nodeUsageDeltas[n.ID] = p.nodeUsageDeltas[n.ID].Add(size)
}

// addUsage projects that owner gains a container of the given size on n.
func (p *preemptionPass) addUsage(owner *app, n *node, size resource.Vector) {
	p.affectedNodes.add(n.ID)
	p.addNodeUsage(n, size)
	addAppUsage(owner, size)
}

// subtractUsage projects that owner loses a container of the given size on n.
func (p *preemptionPass) subtractUsage(owner *app, n *node, size resource.Vector) {
	p.addUsage(owner, n, resource.Vector{}.Sub(size))
}

// applyPlan adds plan to the projected usage and assigns its victims. Their deadlines
// are set later, by assignDeadlines.
func (p *preemptionPass) applyPlan(plan preemptionPlan) {
	p.addUsage(plan.ask.owner, plan.node, plan.ask.size)
	p.planCounts[plan.ask.owner]++
	for _, v := range plan.victims {
		for _, member := range v.members {
			p.subtractUsage(v.owner, member.node, member.size)
			p.assignments[member.id] = victimAssignment{beneficiary: plan.ask.owner}
		}
	}
}

// revertPlans undoes applyPlan for each of plans. Their nodes stay in affectedNodes.
func (p *preemptionPass) revertPlans(plans []preemptionPlan) {
	for _, plan := range plans {
		p.subtractUsage(plan.ask.owner, plan.node, plan.ask.size)
		p.planCounts[plan.ask.owner]--
		for _, v := range plan.victims {
			for _, member := range v.members {
				p.addUsage(v.owner, member.node, member.size)
				delete(p.assignments, member.id)
			}
		}
	}
}

func getActualUsage(q *queue) resource.Vector    { return q.Used }
func getProjectedUsage(q *queue) resource.Vector { return q.Used.Add(q.usageDelta) }

// getProjectedUnused returns the size of a node minus its projected usage.
func (p *preemptionPass) getProjectedUnused(id fsm.NodeID) resource.Vector {
	return p.nodes.unused[id].Sub(p.nodeUsageDeltas[id])
}

// isAppProjectedBelowShare reports whether the projected usage of the app, minus
// removed, is below its share.
func (p *preemptionPass) isAppProjectedBelowShare(a *app, removed resource.Vector) bool {
	return p.getShares().isAppBelowShare(a, a.usage.Used.Add(a.usageDelta).Sub(removed))
}

// isQueueProjectedBelowShare reports whether the projected usage of q, minus removed, is
// below its share.
func (p *preemptionPass) isQueueProjectedBelowShare(q *queue, removed resource.Vector) bool {
	return p.getShares().isQueueBelowShare(q, getProjectedUsage(q).Sub(removed))
}
