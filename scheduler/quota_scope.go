package scheduler

import (
	"iter"
	"maps"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// A quotaScope is a hard limit and the apps that it applies to: those of a user in a leaf
// for a user_max, or those in a queue's subtree for a max.
type quotaScope struct {
	limits quota.Limits
	queue  *queue
	user   *user // nil for a max
}

// quotaScopes yields the hard limits that apply to the ask, narrowest first.
func (a *ask) quotaScopes() iter.Seq[quotaScope] {
	return func(yield func(quotaScope) bool) {
		q := a.owner.leaf
		if q.config.UserMax != nil && !yield(quotaScope{q.config.UserMax, q, a.owner.user}) {
			return
		}
		for ; q != nil; q = q.parent {
			if q.config.Max != nil && !yield(quotaScope{q.config.Max, q, nil}) {
				return
			}
		}
	}
}

// enclosingScopes yields the scopes of the app's user and queues, without their limits. Unlike
// quotaScopes it includes those that have no limit now: a percentage has none while the cluster
// has no capacity.
func (a *app) enclosingScopes() iter.Seq[quotaScope] {
	return func(yield func(quotaScope) bool) {
		if !yield(quotaScope{queue: a.leaf, user: a.user}) {
			return
		}
		for q := a.leaf; q != nil; q = q.parent {
			if !yield(quotaScope{queue: q}) {
				return
			}
		}
	}
}

func (s quotaScope) contains(a *app) bool {
	if s.user != nil {
		return a.user == s.user
	}
	return s.queue.contains(a.leaf)
}

func (s quotaScope) getUsage(basis usageBasis) resource.Vector {
	if s.user != nil {
		return basis.sum(s.user.used, s.user.reserved)
	}
	return basis.sum(s.queue.Used, s.queue.Reserved)
}

func (s quotaScope) getReserved() resource.Vector {
	if s.user != nil {
		return s.user.reserved
	}
	return s.queue.Reserved
}

func (s quotaScope) getMasterUsage() resource.Vector {
	if s.user != nil {
		return s.user.masterUsage.used
	}
	return s.queue.masterUsage.used
}

// allows reports whether usage is within the limit, in the resources that the ask uses.
func (s quotaScope) allows(usage resource.Vector, a *ask) bool {
	_, exceeded := s.limits.FindExceeded(usage, a.size)
	return !exceeded
}

func (s quotaScope) getTracker() *quotaTracker {
	if s.user != nil {
		return &s.user.quota
	}
	return &s.queue.quota
}

// A quotaTracker has the asks that depend on one hard limit, and the containers under it.
type quotaTracker struct {
	holders    set[*ask]       // asks whose quota holds count against it
	atLimit    waitList        // asks that it blocks
	belowLimit limitWatchList  // asks to wake once it blocks them
	occupancy  *quotaOccupancy // nil until a forecast needs it
}

// sumHolds returns the quota that all holders hold.
func (t *quotaTracker) sumHolds() (sum resource.Vector) {
	if len(t.holders) > 0 { // much faster than ranging over an empty map
		for holder := range t.holders {
			sum = sum.Add(holder.grantSize())
		}
	}
	return sum
}

// invalidateForecasts must be called when the limit, or anything that counts against it, changes.
func (t *quotaTracker) invalidateForecasts() {
	if len(t.holders) > 0 {
		for holder := range t.holders {
			holder.isQuotaForecastCurrent = false
		}
	}
}

// wakeIfLimitReached wakes belowLimit if limits may now block one of those asks.
func (t *quotaTracker) wakeIfLimitReached(limits quota.Limits, allocated resource.Vector) {
	if !t.belowLimit.isEmpty() {
		t.belowLimit.wakeIfLimitReached(limits, allocated.Add(t.sumHolds()))
	}
}

// holdersAhead yields the asks whose quota holds count against the limit when the ask is
// checked. Holds are served oldest first, so they cannot deadlock.
func (s quotaScope) holdersAhead(a *ask) iter.Seq[*ask] {
	return func(yield func(*ask) bool) {
		for holder := range s.getTracker().holders {
			isAhead := a.quotaHold == nil || holder.holderElement.Key().Compare(a.holderElement.Key()) < 0
			if isAhead && !yield(holder) {
				return
			}
		}
	}
}

// sumHoldsAhead returns the quota that holdersAhead hold.
func (s quotaScope) sumHoldsAhead(a *ask) (sum resource.Vector) {
	if len(s.getTracker().holders) > 0 {
		for holder := range s.holdersAhead(a) {
			sum = sum.Add(holder.grantSize())
		}
	}
	return sum
}

// isCoveredBy reports whether hold, which belongs to an ask in the scope, counts against
// the limit. hold may be nil.
func (s quotaScope) isCoveredBy(hold *fsm.QuotaHold) bool {
	if hold == nil || s.user != nil {
		return hold != nil
	}
	for q := s.queue; q != nil; q = q.parent {
		if q.ID == hold.Queue {
			return true
		}
	}
	return false
}

// addAppsTo adds the apps in the scope to apps.
func (s quotaScope) addAppsTo(apps set[*app]) {
	if s.user != nil {
		maps.Copy(apps, s.user.apps)
		return
	}
	for _, a := range s.queue.apps {
		apps.add(a)
	}
	for _, child := range s.queue.children {
		quotaScope{queue: child}.addAppsTo(apps)
	}
}
