package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// This file has the rules of preemption: listEntitlements says which asks may preempt, and
// canPreempt which containers they may take.
//
// With steady demand preemption stops, because a victim never gains an entitlement that is as
// strong as the one that it lost to. No rule takes a queue below its guarantee. The share
// rules take no queue below its share, and appShareRule no app either.

// A preemptionRule is a ground for preemption. An ask tries them in this order, which is
// from the narrowest choice of victims to the widest.
type preemptionRule int

const (
	// appShareRule lets an app below its share preempt from an app that keeps its share.
	appShareRule preemptionRule = iota
	// queueShareRule lets a queue below its share preempt from a queue that keeps its
	// share. The victim's app must be above its share, but may fall below it.
	queueShareRule
	// guaranteeRule lets an ask within a queue's guarantee preempt from any other queue.
	guaranteeRule

	ruleCount
)

// An entitlement is the right of an ask to preempt under one rule.
type entitlement struct {
	rule preemptionRule
	// queue contains the ask, and is nil if the ask has no entitlement under the rule. Under
	// guaranteeRule, the victims are outside it. Under the others, they are inside it.
	queue *queue
}

// shouldBeStarved reports whether the starvation timer of the app should be running.
func (p *preemptionPass) shouldBeStarved(a *app) bool {
	if a.waitingAskCount == 0 || a.leaf.config.PreemptAfterMs == nil {
		return false
	}
	return p.getShares().isAppBelowShare(a, a.usage.Used) || a.leaf.isUnderGuarantee && a.asks.containsFunc(func(ask *ask) bool {
		return ask.isWaiting && ask.findCoveringGuarantee(getActualUsage, false) != nil
	})
}

// preemptionStartTime returns when the starvation timer of the app reaches
// preempt_after, or fsm.Never if it is not running.
func (a *app) preemptionStartTime() fsm.Time {
	if a.StarvedSince == fsm.Never || a.leaf.config.PreemptAfterMs == nil {
		return fsm.Never
	}
	return a.StarvedSince + *a.leaf.config.PreemptAfterMs
}

// listEntitlements returns the ask's entitlement under each rule, for its next grant. If
// onlyWithinShares is set, a guarantee counts only while the app, and each queue up to
// the guaranteed one, is below its share.
//
// A queue's max does not prevent preemption, because victims in that queue free quota.
func (p *preemptionPass) listEntitlements(a *ask, onlyWithinShares bool) (entitlements [ruleCount]entitlement) {
	additional := a.owner.user.usageDelta.Add(a.grantSize())
	if a.owner.preemptionStartTime() > p.state.Now || p.isAssigned(a.owner.Master) ||
		a.checkUserMax(countUsed, additional) != nil || a.checkMasterLimits(countUsedAndReserved) != nil {
		return entitlements
	}
	scope := p.findShareScope(a.owner)
	entitlements[appShareRule] = entitlement{appShareRule, scope}
	if scope != a.owner.leaf {
		entitlements[queueShareRule] = entitlement{queueShareRule, scope}
	}
	if q := a.findCoveringGuarantee(getProjectedUsage, scope != nil); q != nil && (!onlyWithinShares || scope != nil && !q.contains(scope)) {
		entitlements[guaranteeRule] = entitlement{guaranteeRule, q}
	}
	return entitlements
}

// findShareScope returns the queue in whose subtree the app may preempt for its share, or
// nil if it has its share. The scope is the lowest queue above the app that has its
// share, or else the root. What the app is missing is held by other apps in that queue,
// so apps outside it should not lose containers.
func (p *preemptionPass) findShareScope(a *app) *queue {
	if !p.isAppProjectedBelowShare(a, resource.Vector{}) {
		return nil
	}
	q := a.leaf
	for q.parent != nil && p.isQueueProjectedBelowShare(q, resource.Vector{}) {
		q = q.parent
	}
	return q
}

// canPreempt reports whether c lets the ask preempt v, given the plans applied so far.
func (p *preemptionPass) canPreempt(a *ask, c entitlement, v *victim) bool {
	// An app loses its reservations with its master, which would waste their victims. For the
	// same reason, an app whose master is a victim has no entitlement.
	if v.cost.masterCount > 0 && p.planCounts[v.owner] > 0 {
		return false
	}
	return p.canPreemptFrom(a, c, v.owner, v.size) && !p.isAssigned(v.id)
}

// canPreemptFrom reports whether c lets the ask preempt a victim of the given size from owner.
func (p *preemptionPass) canPreemptFrom(a *ask, c entitlement, owner *app, size resource.Vector) bool {
	if !p.mayPreemptFrom(a, c, owner, size) {
		return false
	}
	for q := owner.leaf; q.isUnderGuarantee; q = q.parent {
		// Inside a queue, an ask that uses the guarantee takes the victim's place in it. Any
		// other would let the victim claim the guarantee again.
		isReplaced := q.contains(a.owner.leaf) && (c.rule == guaranteeRule || !selectResources(a.size, q.guarantee).IsZero())
		if !isReplaced && !q.keepsGuarantee(getProjectedUsage(q), size, size) {
			return false
		}
	}
	return true
}

// mayPreemptFrom is a necessary condition for canPreemptFrom with any size of at least
// minSize. The queues that it checks are those that contain owner but not the ask.
func (p *preemptionPass) mayPreemptFrom(a *ask, c entitlement, owner *app, minSize resource.Vector) bool {
	if owner == a.owner || owner.leaf.config.IsProtected || c.queue.contains(owner.leaf) == (c.rule == guaranteeRule) {
		return false
	}
	switch c.rule {
	case appShareRule:
		if p.isAppProjectedBelowShare(owner, minSize) {
			return false
		}
	case queueShareRule:
		if owner.leaf == a.owner.leaf || !p.getShares().isAppAboveShare(owner, owner.usage.Used.Add(owner.usageDelta)) {
			return false
		}
	}
	for q := owner.leaf; !q.contains(a.owner.leaf); q = q.parent {
		if !p.mayQueueLose(q, c.rule, minSize) {
			return false
		}
	}
	return true
}

// mayQueueLose is the part of mayPreemptFrom that applies to each queue.
func (p *preemptionPass) mayQueueLose(q *queue, rule preemptionRule, minSize resource.Vector) bool {
	if rule == guaranteeRule {
		return q.keepsGuarantee(getProjectedUsage(q), minSize, q.guarantee)
	}
	return !p.isQueueProjectedBelowShare(q, minSize)
}
