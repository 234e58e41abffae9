package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
	"github.com/bobbin-sched/bobbin/scheduler/internal/waterfill"
)

// shareTolerance absorbs rounding errors: usage that is short of a share by less than
// this is not below it. It is about one four-billionth of resource.FullShare.
const shareTolerance = 1 << 20

// fairShares gives access to the share of each queue and app: the allocation that the
// scheduling order would converge to if every container were scheduled again.
//
// Demands are summed from the apps up to the root, capped by the limits on the way.
// Each queue's share is then divided among its children by waterfill.Fill. A leaf's
// share is divided among its apps only when one of theirs is first needed.
//
// Demands and shares are normalized, as package waterfill requires. They are stored in
// the queues and apps, so only the latest fairShares is valid.
type fairShares struct {
	// capacity is the cluster's, plus what is used on unhealthy and draining nodes. Those
	// containers count as usage until they end. Without their resources, their apps would
	// seem to be above their shares, and would lose containers on other nodes.
	capacity resource.Vector
}

func (s *Scheduler) computeShares() *fairShares {
	f, root := &fairShares{capacity: s.resolveShareConfigs()}, s.queues.root
	f.computeQueueDemand(root)
	root.demand.Share = root.demand.MaxShare
	f.divideAmongChildren(root)
	return f
}

// resolveShareConfigs sets the shareConfig and guarantee of every queue, and returns the
// capacity that they are resolved for.
func (s *Scheduler) resolveShareConfigs() resource.Vector {
	capacity, root := s.capacity, s.queues.root
	for _, n := range s.nodes.all.nodes {
		if !n.countsTowardCapacity {
			capacity = capacity.Add(n.Used)
		}
	}
	for _, q := range s.queues.all {
		switch {
		case capacity.Equal(s.capacity):
			q.shareConfig = &q.config
		case q == root:
			q.shareConfig = new(quota.ResolveRoot(capacity))
		default:
			q.shareConfig = new(quota.ResolveChild(*q.parent.shareConfig, q.Queue))
		}
	}
	resolveGuarantees(root, capacity)
	return capacity
}

// getAppShare returns the dominant share of the app, out of resource.FullShare.
func (f *fairShares) getAppShare(a *app) int64 {
	if !a.leaf.hasAppShares {
		a.leaf.hasAppShares = true
		f.divideLeaf(a.leaf)
	}
	return a.demand.Share
}

// getQueueResources returns the share of q as absolute amounts.
func (f *fairShares) getQueueResources(q *queue) resource.Vector {
	return f.denormalize(q.demand.ResourcesAt(q.demand.Share))
}

// isAppBelowShare reports whether the app would be below its share with the given usage.
func (f *fairShares) isAppBelowShare(a *app, usage resource.Vector) bool {
	return usage.DominantShare(f.capacity) < f.getAppShare(a)-shareTolerance
}

// isAppAboveShare reports whether the app would be above its share with the given usage.
func (f *fairShares) isAppAboveShare(a *app, usage resource.Vector) bool {
	return usage.DominantShare(f.capacity) > f.getAppShare(a)+shareTolerance
}

// isQueueBelowShare reports whether q would be below its share with the given usage.
// The guaranteed part of the share is also compared in the resources that the guarantee
// names, so that a queue that uses every gpu is still entitled to its guaranteed cpu.
func (f *fairShares) isQueueBelowShare(q *queue, usage resource.Vector) bool {
	return usage.DominantShare(f.capacity) < q.demand.Share-shareTolerance ||
		q.coveredGuarantee > 0 && usage.DominantShare(q.shareConfig.Guaranteed) < q.coveredGuarantee-shareTolerance
}

// computeQueueDemand sets the demand of every queue and app in the subtree of q, and
// resets their shares.
func (f *fairShares) computeQueueDemand(q *queue) {
	var total resource.Vector
	for _, child := range q.children {
		f.computeQueueDemand(child)
		total = total.Add(child.demand.Resources)
	}
	if q.Leaf {
		total = f.computeAppDemands(q)
	}
	q.demand, q.coveredGuarantee, q.hasAppShares = waterfill.NewDemand(total, q.config.Weight), 0, false
	d := &q.demand
	d.CapAt(min(d.FindMaxShareWithin(f.normalizeLimits(q.shareConfig.Max)), resource.FullShare))
	// A guarantee counts only if the queue demands a resource that it names.
	if guaranteed := q.shareConfig.Guaranteed; !d.Resources.Min(f.normalize(guaranteed)).IsZero() {
		d.Guarantee = d.FindMaxShareWithin(f.normalizeLimits(quota.LimitToRatio(guaranteed, 1, 1)))
	}
}

// computeAppDemands sets the demand of each app in leaf, with each user's apps capped
// by user_max, and returns the sum.
func (f *fairShares) computeAppDemands(leaf *queue) (total resource.Vector) {
	maxPerUser := leaf.shareConfig.UserMax.Clamp(leaf.shareConfig.EffectiveMax)
	// computeDemand caches its result until config changes, so it must not depend on shareConfig.
	maxGrantable := leaf.config.UserMax.Clamp(leaf.config.EffectiveMax)
	for _, a := range leaf.apps {
		a.demand = waterfill.NewDemand(f.normalize(a.computeDemand(maxGrantable)), spec.WeightUnit)
		a.demand.CapAt(min(a.demand.MaxShare, resource.FullShare))
	}
	if leaf.shareConfig.UserMax != nil {
		for _, apps := range groupDemandingAppsByUser(leaf) {
			f.capTotalDemand(apps, f.normalize(maxPerUser))
		}
	}
	for _, a := range leaf.apps {
		total = total.Add(a.demand.Resources)
	}
	return total
}

// computeDemand returns what the app uses plus what it could be granted, in absolute
// amounts. An ask counts for no more containers than could run at once within maxUsage
// and on the nodes with its required label. A master that a master limit blocks does not
// count.
//
// Preemption must not change any share, or it might never stop. Therefore:
//   - a container counts the same whether it is running or has been requested again;
//   - an app whose master has run before counts in full while it waits for the next one;
//   - the reservation of one master does not keep another master from counting.
func (a *app) computeDemand(maxUsage resource.Vector) resource.Vector {
	switch {
	case a.waitingAskCount == 0:
		return a.usage.Used
	case a.isPendingDemandCached && a.pendingDemandLimit.Equal(maxUsage):
		return a.usage.Used.Add(a.pendingDemand)
	}
	var pending resource.Vector
	isCacheable := true
	for ask := range a.asks {
		if ask.isWaiting && ask.Master {
			isCacheable = false // whether it counts depends on other apps' masters
		}
		isGrantable := ask.isWaiting && ask.checkMasterLimits(countUsed) == nil
		if isGrantable || a.Attempts > 0 && ask.checkFeasibility() == eligible {
			maxContainers := ask.size.CountIn(maxUsage)
			if len(ask.indexedSpec.Require) > 0 {
				maxContainers = min(maxContainers, ask.size.CountIn(ask.pool.totalCapacity))
			}
			containerCount := min(ask.Pending(), max(0, maxContainers-int64(ask.LiveContainerCount)))
			pending = pending.Add(ask.size.Times(containerCount))
		}
	}
	a.pendingDemand, a.pendingDemandLimit, a.isPendingDemandCached = pending, maxUsage, isCacheable
	return a.usage.Used.Add(pending)
}

// groupDemandingAppsByUser groups the apps of leaf that have a nonzero demand, keeping
// their order.
func groupDemandingAppsByUser(leaf *queue) map[*user][]*app {
	appsByUser := map[*user][]*app{}
	for _, a := range leaf.apps {
		if a.demand.MaxShare > 0 {
			appsByUser[a.user] = append(appsByUser[a.user], a)
		}
	}
	return appsByUser
}

// capTotalDemand lowers the demand of each of apps to its fair part of limit, which is
// normalized. Their shares must be 0, and are 0 again afterward.
func (f *fairShares) capTotalDemand(apps []*app, limit resource.Vector) {
	divideAmongApps(apps, limit)
	for _, a := range apps {
		a.demand.CapAt(a.demand.Share)
		a.demand.Share = 0
	}
}

// computeDivisibleResources returns what the children or apps of q divide: the queue's
// dominant share of every resource, capped by its effective maximum.
func (f *fairShares) computeDivisibleResources(q *queue) resource.Vector {
	share := q.demand.Share
	return f.normalize(q.shareConfig.EffectiveMax).Map(func(fraction int64) int64 { return min(fraction, share) })
}

// divideAmongChildren sets the share of every queue below q, given the share of q.
func (f *fairShares) divideAmongChildren(q *queue) {
	demands := make([]*waterfill.Demand, len(q.children))
	for i, child := range q.children {
		demands[i] = &child.demand
	}
	waterfill.Fill(demands, f.computeDivisibleResources(q))
	for _, child := range q.children {
		if child.demand.Guarantee > 0 {
			child.coveredGuarantee = min(f.getQueueResources(child).DominantShare(child.shareConfig.Guaranteed), resource.FullShare)
		}
		f.divideAmongChildren(child)
	}
}

// divideLeaf sets the share of each app in leaf.
func (f *fairShares) divideLeaf(leaf *queue) {
	available := f.computeDivisibleResources(leaf)
	if leaf.config.UserShare != nil {
		available = f.divideByUserShare(leaf, available)
	}
	divideAmongApps(leaf.apps, available)
}

// divideAmongApps adds available to the shares of apps, which are in one leaf and sorted
// by fifoKey, and returns the remainder. Each tier is filled before the next. A tier is
// the apps of one priority, or a single app if the leaf is FIFO.
func divideAmongApps(apps []*app, available resource.Vector) resource.Vector {
	var tier []*waterfill.Demand
	for i, a := range apps {
		tier = append(tier, &a.demand)
		if i+1 == len(apps) || a.leaf.config.IsFIFO || apps[i+1].fifoKey.First != a.fifoKey.First {
			available, tier = waterfill.Fill(tier, available), tier[:0]
		}
	}
	return available
}

// normalize converts absolute amounts to fractions of the cluster's capacity.
func (f *fairShares) normalize(amounts resource.Vector) (fractions resource.Vector) {
	for name, total := range f.capacity.All() {
		fractions = fractions.With(name, resource.MulDiv(amounts.Get(name), resource.FullShare, total))
	}
	return fractions
}

// denormalize is the inverse of normalize, rounded to the nearest unit.
func (f *fairShares) denormalize(fractions resource.Vector) (amounts resource.Vector) {
	for name, total := range f.capacity.All() {
		amounts = amounts.With(name, (resource.MulDiv(fractions.Get(name), total, resource.FullShare/2)+1)/2)
	}
	return amounts
}

// normalizeLimits is normalize for limits. It omits resources that the cluster lacks.
func (f *fairShares) normalizeLimits(limits quota.Limits) (normalized quota.Limits) {
	for _, limit := range limits {
		if total := f.capacity.Get(limit.Resource); total > 0 {
			limit.Amount = resource.MulDiv(limit.Amount, resource.FullShare, total)
			normalized = append(normalized, limit)
		}
	}
	return normalized
}
