package scheduler

import (
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
	"github.com/bobbin-sched/bobbin/scheduler/internal/waterfill"
)

// A user_share is a rule of order and not a limit, so it never leaves resources idle.
// Users whose next grant is within the share go in the leaf's normal order. The others
// go after them, by the usage that they would have after that grant, which converges to
// an equal split.

// computeShareRank returns the GroupRank that u would have with the given usage: 0 if
// its next grant is within the user_share, and otherwise its dominant share after that
// grant.
func (u *user) computeShareRank(used, capacity resource.Vector) int64 {
	if u.leaf.config.UserShare == nil || used.IsZero() {
		return 0 // a first grant of any size is within the share, or it could starve
	}
	if !u.waitingAsks.IsEmpty() {
		next := u.waitingAsks.First().Item()
		if !next.Master && used.Equal(u.masterUsage.used) {
			return 0 // masters do not count as the first grant: they end only after their tasks have run
		}
		used = used.Add(next.grantSize())
	}
	if _, exceeded := u.leaf.config.UserShare.FindExceeded(used, used); !exceeded {
		return 0
	}
	return max(1, used.DominantShare(capacity))
}

// updateNextGrant keeps the ask in its user's waitingAsks while it is waiting. The first
// of those stands for the user's next grant: the smallest for tasks, or else the smallest
// master. If a larger one did, it would starve the asks that are within the share.
func (a *ask) updateNextGrant(capacity resource.Vector) {
	if a.userElement == nil {
		return
	}
	key := rankheap.Key{Second: a.grantSize().DominantShare(capacity), ID: int64(a.id)}
	if a.Master {
		key.First = 1
	}
	a.userElement.SetKey(key)
	a.userElement.SetEnqueued(a.isWaiting)
	a.owner.user.updateSortKey(capacity)
}

// divideByUserShare adds to the share of each app in leaf its part of available, up to
// the larger of its user's user_share and equal split, and returns the remainder.
func (f *fairShares) divideByUserShare(leaf *queue, available resource.Vector) resource.Vector {
	appsByUser := groupDemandingAppsByUser(leaf)
	equalSplits := make(map[*user]*waterfill.Demand, len(appsByUser))
	uncapped := map[*app]waterfill.Demand{}
	for u, apps := range appsByUser {
		var total resource.Vector
		for _, a := range apps {
			total, uncapped[a] = total.Add(a.demand.Resources), a.demand
		}
		equalSplits[u] = new(waterfill.NewDemand(total, spec.WeightUnit))
	}
	waterfill.Fill(slices.Collect(maps.Values(equalSplits)), available)

	userShare := f.normalize(leaf.shareConfig.UserShare.Clamp(leaf.shareConfig.EffectiveMax))
	for u, apps := range appsByUser {
		f.capTotalDemand(apps, userShare.Map(func(fraction int64) int64 { return max(fraction, equalSplits[u].Share) }))
	}
	available = divideAmongApps(leaf.apps, available)
	for a, demand := range uncapped {
		a.demand.Resources, a.demand.MaxShare = demand.Resources, demand.MaxShare
	}
	return available
}
