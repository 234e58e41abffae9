package scheduler

import "github.com/bobbin-sched/bobbin/fsm/resource"

// A guarantee applies to a container in the resources that both name. A container that
// uses none of them can neither claim the guarantee nor be protected by it.

// findCoveringGuarantee returns the lowest queue whose unused guarantee covers the ask's
// whole next grant, or nil. A grant that would cross a guarantee is left to the shares:
// otherwise a guarantee of one cpu could claim the cluster.
//
// If the queue has used up its guarantee of some other resource, the app must also be below
// its share. What it got beyond that could be preempted inside the queue for a container
// that uses the other resource, which the queue could then lose, and so on forever.
func (a *ask) findCoveringGuarantee(getUsage func(*queue) resource.Vector, isAppBelowShare bool) *queue {
	for q := a.owner.leaf; q.isUnderGuarantee; q = q.parent {
		covered, unused := selectResources(a.grantSize(), q.guarantee), q.guarantee.Sub(getUsage(q))
		if !covered.IsZero() && covered.FitsIn(unused) && (isAppBelowShare || clampToOneUnit(q.guarantee).FitsIn(unused)) {
			return q
		}
	}
	return nil
}

// keepsGuarantee reports whether q, with the given usage, can lose a victim of the given
// size: whether it would still have its guarantee of at least one resource that compared
// names. The resources of a container go together, so requiring all of them would
// protect a queue that fills the cluster's cpu with little memory.
func (q *queue) keepsGuarantee(usage, size, compared resource.Vector) bool {
	isCovered := false
	for name, amount := range q.guarantee.All() {
		if compared.Get(name) > 0 && usage.Get(name)-size.Get(name) >= amount {
			return true
		}
		isCovered = isCovered || size.Get(name) > 0
	}
	return !isCovered
}

// resolveGuarantees sets the guarantee of each queue below parent, such that they total
// no more than available. Configured guarantees can exceed it if nodes are lost, or if a
// percentage refers to the maximum of a parent without a guarantee. They are then scaled
// down, and a queue's own guarantee precedes those that its siblings only contain.
func resolveGuarantees(parent *queue, available resource.Vector) {
	var ownTotal, nestedTotal resource.Vector
	nested := make([]resource.Vector, len(parent.children))
	for i, q := range parent.children {
		nested[i] = sumNestedGuarantees(q)
		ownTotal, nestedTotal = ownTotal.Add(q.shareConfig.Guaranteed), nestedTotal.Add(nested[i])
	}
	for i, q := range parent.children {
		q.guarantee = scaleToFit(q.shareConfig.Guaranteed, ownTotal, available)
		q.isUnderGuarantee = parent.isUnderGuarantee || !q.guarantee.IsZero()
		resolveGuarantees(q, q.guarantee.Add(scaleToFit(nested[i], nestedTotal, available.SubClamped(ownTotal))))
	}
}

// sumNestedGuarantees returns the total guarantee of the queues below parent, in the
// resources that its own guarantee does not name.
func sumNestedGuarantees(parent *queue) (total resource.Vector) {
	for _, q := range parent.children {
		total = total.Add(q.shareConfig.Guaranteed).Add(sumNestedGuarantees(q))
	}
	total = total.Min(parent.shareConfig.EffectiveMax)
	return total.Sub(selectResources(total, parent.shareConfig.Guaranteed))
}

// scaleToFit returns part, scaled down in each resource of which total exceeds available.
func scaleToFit(part, total, available resource.Vector) resource.Vector {
	for name, amount := range total.All() {
		if limit := available.Get(name); amount > limit {
			part = part.With(name, resource.MulDiv(part.Get(name), limit, amount))
		}
	}
	return part
}

// selectResources returns the amounts in v of the resources that are nonzero in mask.
func selectResources(v, mask resource.Vector) resource.Vector {
	return v.Min(mask.Map(func(amount int64) int64 { return min(amount, 1) * resource.Unlimited }))
}
