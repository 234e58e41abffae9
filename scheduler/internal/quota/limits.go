package quota

import (
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Limit is an upper bound on one resource.
type Limit struct {
	Resource string
	Amount   int64
}

// String formats the amount with its unit, such as "64 GiB".
func (l Limit) String() string { return resource.Describe(l.Resource, l.Amount) }

// Limits bounds the resources that it lists. Unlike in a resource.Vector, a resource
// that is absent is unlimited, so nil is no limit at all.
type Limits []Limit

// resolveLimits converts a configured quota, which may be nil, to limits. A relative
// quota is a fraction of total.
func resolveLimits(quota *spec.Quota, total resource.Vector) (limits Limits) {
	if quota.IsRelative() {
		return LimitToFraction(total, quota.GetFraction())
	}
	if len(quota.GetAmounts()) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(quota.Amounts)) {
		limits = append(limits, Limit{name, quota.Amounts[name]})
	}
	return limits
}

// LimitToFraction returns limits of the given millionths of total, or nil for 100%.
// Reservations count against limits, so a real limit of 100% would prevent a queue
// that uses the whole cluster from reserving.
func LimitToFraction(total resource.Vector, millionths int64) Limits {
	if millionths >= spec.Million {
		return nil
	}
	return LimitToRatio(total, millionths, spec.Million)
}

// LimitToRatio limits each resource in total to numerator/denominator of its amount.
func LimitToRatio(total resource.Vector, numerator, denominator int64) (limits Limits) {
	for name, amount := range total.All() {
		limits = append(limits, Limit{name, resource.MulDiv(amount, numerator, denominator)})
	}
	return limits
}

// Clamp returns v with each amount lowered to its limit.
func (l Limits) Clamp(v resource.Vector) resource.Vector {
	for _, limit := range l {
		v = v.With(limit.Resource, min(v.Get(limit.Resource), limit.Amount))
	}
	return v
}

// FindExceeded returns the first limit that usage exceeds, among the resources of
// which requested has a positive amount. Exceeding a gpu limit therefore does not
// block a request for cpu alone.
func (l Limits) FindExceeded(usage, requested resource.Vector) (limit Limit, exceeded bool) {
	for _, limit := range l {
		if requested.Get(limit.Resource) > 0 && usage.Get(limit.Resource) > limit.Amount {
			return limit, true
		}
	}
	return Limit{}, false
}

// ClampHeadroom returns the part of headroom that can be added to usage within the limits.
func (l Limits) ClampHeadroom(usage, headroom resource.Vector) resource.Vector {
	return l.Clamp(usage.Add(headroom)).SubClamped(usage)
}
