// Package waterfill divides resources among demands by water-filling, the standard
// algorithm for weighted max-min fairness, applied to dominant shares as in DRF.
//
// All vectors are normalized: each amount is a fraction of the cluster's capacity, out
// of resource.FullShare, which makes cpu, memory and gpus comparable. A share is a scalar
// in the same unit: the fraction of the demand's dominant resource. The arithmetic is
// integer, so every server computes the same shares.
package waterfill

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A shareFunc maps the common level, from 0 to resource.FullShare, to one demand's share.
type shareFunc func(d *Demand, level int64) int64

// phases are run in order, each on the demands that the previous one left unfinished.
var phases = [...]shareFunc{
	// Guarantees fill first, all at the same relative rate.
	func(d *Demand, level int64) int64 { return resource.MulDiv(d.Guarantee, level, resource.FullShare) },
	// Then shares rise in proportion to the weights. A guarantee is a lower bound on
	// the weighted share, and is not added to it.
	func(d *Demand, level int64) int64 { return resource.MulDiv(d.Weight, level, 1) },
	// Demands of weight 0 divide the remainder equally.
	func(_ *Demand, level int64) int64 { return level },
}

// Fill distributes available by raising the shares of demands together, and returns
// the remainder. A share stops rising when it reaches MaxShare, or when a resource
// that its demand needs is exhausted. available is in addition to the resources in
// the shares that demands already have.
func Fill(demands []*Demand, available resource.Vector) resource.Vector {
	var unmet resource.Vector
	for _, d := range demands {
		unmet = unmet.Add(d.Resources.Sub(d.ResourcesAt(d.Share)))
	}
	if unmet.FitsIn(available) {
		for _, d := range demands {
			d.Share = d.MaxShare
		}
		return available.Sub(unmet)
	}
	active := slices.Clone(demands)
	for _, phase := range phases {
		active, available = raiseShares(active, available, phase)
	}
	return available
}

// raiseShares runs one phase. It raises the level until a resource is exhausted, drops
// the demands that are satisfied or need that resource, and repeats with the others.
// It returns the demands that are still active and the resources that remain.
func raiseShares(active []*Demand, available resource.Vector, phase shareFunc) ([]*Demand, resource.Vector) {
	computeShare := func(d *Demand, level int64) int64 { return min(max(d.Share, phase(d, level)), d.MaxShare) }
	var assigned resource.Vector // to the active demands, before this iteration
	computeCost := func(level int64) (sum resource.Vector) {
		for _, d := range active {
			sum = sum.Add(d.ResourcesAt(computeShare(d, level)))
		}
		return sum.Sub(assigned)
	}
	for len(active) > 0 {
		assigned = resource.Vector{}
		for _, d := range active {
			assigned = assigned.Add(d.ResourcesAt(d.Share))
		}
		level := findMaxLevel(computeCost, available)
		// The exhausted resources are those that the next level would overdraw.
		exhausted := computeCost(min(level+1, resource.FullShare)).SubClamped(available)
		available = available.Sub(computeCost(level))
		active = slices.DeleteFunc(active, func(d *Demand) bool {
			d.Share = computeShare(d, level)
			return d.Share == d.MaxShare || !d.Resources.Min(exhausted).IsZero()
		})
		if exhausted.IsZero() {
			break
		}
	}
	return active, available
}

// findMaxLevel returns the highest level, up to resource.FullShare, whose cost fits in
// available. computeCost must be zero at level 0 and must never decrease.
//
// The cost is piecewise linear, so interpolation search needs far fewer steps than
// bisection. To bound the worst case, an interpolation step that fails to halve the
// interval is followed by a bisection step.
func findMaxLevel(computeCost func(level int64) resource.Vector, available resource.Vector) int64 {
	low, high := int64(0), int64(resource.FullShare)
	lowCost, highCost := resource.Vector{}, computeCost(high)
	if highCost.FitsIn(available) {
		return high
	}
	for bisect := false; high-low > 1; {
		width := high - low
		step := width / 2
		if !bisect {
			step = width - 1
			for name, increase := range highCost.Sub(lowCost).All() {
				step = min(step, resource.MulDiv(width, max(0, available.Get(name)-lowCost.Get(name))+1, increase))
			}
		}
		level := low + max(1, step)
		if cost := computeCost(level); cost.FitsIn(available) {
			low, lowCost = level, cost
		} else {
			high, highCost = level, cost
		}
		bisect = !bisect && high-low > width/2
	}
	return low
}
