package queueimport

import (
	"maps"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// clampChildGuarantees reduces the guarantees of the children of parent to fit their own maximums
// and the parent's guarantee and maximum. YARN accepts oversubscribed guarantees and resolves them
// at run time, but Bobbin rejects them.
func (im *importer) clampChildGuarantees(parent *queue) {
	var fractionSum int64
	sums := map[string]int64{}
	for _, q := range parent.children {
		if q.Guaranteed.IsRelative() && len(parent.Guaranteed.GetAmounts()) > 0 {
			q.Guaranteed = scaleAmounts(parent.Guaranteed.Amounts, toRatio(q.Guaranteed))
		}
		im.clampGuaranteeToMax(q)
		fractionSum += q.Guaranteed.GetFraction()
		for name, amount := range q.Guaranteed.GetAmounts() {
			if amount > spec.MaxTotal-sums[name] {
				im.recordError(q.guaranteeSetting, "the guarantees of this queue and its siblings total more than %s", resource.Describe(name, spec.MaxTotal))
				return
			}
			sums[name] += amount
		}
	}
	const scaledDownNote = "The guarantees of these sibling queues exceed the parent's capacity, so they are scaled down proportionally."
	for _, q := range parent.children {
		if fractionSum > spec.Million && q.Guaranteed.IsRelative() {
			q.Guaranteed.Fraction = new(resource.MulDiv(q.Guaranteed.GetFraction(), spec.Million, fractionSum))
			im.addNote(Changed, q.guaranteeSetting, scaledDownNote)
		}
		for name, amount := range q.Guaranteed.GetAmounts() {
			if limit := min(getAmountOrMax(parent.Guaranteed, name), getAmountOrMax(parent.Max, name)); sums[name] > limit {
				amount = resource.MulDiv(amount, limit, sums[name])
				if name == resource.Memory {
					amount -= amount % mebibyte
				}
				q.Guaranteed.Amounts[name] = amount
				im.addNote(Changed, q.guaranteeSetting, scaledDownNote)
			}
		}
		// Drop zero amounts: omitting a resource from a guarantee means the same.
		maps.DeleteFunc(q.Guaranteed.GetAmounts(), func(_ string, amount int64) bool { return amount == 0 })
		if !q.Guaranteed.IsRelative() && len(q.Guaranteed.GetAmounts()) == 0 {
			q.Guaranteed = nil
		}
	}
}

func (im *importer) clampGuaranteeToMax(q *queue) {
	const aboveMaxNote = "The guarantee exceeds the queue's maximum, so it is reduced to the maximum."
	if q.parent.Guaranteed == nil && q.Max.IsRelative() && q.Guaranteed.GetFraction() > q.Max.GetFraction() {
		q.Guaranteed = q.Max.CloneVT()
		im.addNote(Changed, q.guaranteeSetting, aboveMaxNote)
	}
	for name, amount := range q.Guaranteed.GetAmounts() {
		if limit := getAmountOrMax(q.Max, name); amount > limit {
			q.Guaranteed.Amounts[name] = limit
			im.addNote(Changed, q.guaranteeSetting, aboveMaxNote)
		}
	}
}
