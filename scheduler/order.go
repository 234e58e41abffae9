package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
	"github.com/bobbin-sched/bobbin/scheduler/internal/waterfill"
)

// orderElements is the position of a queue, user, app or ask in the scheduling order.
//
// The order is a tree of heaps: queues contain queues or apps, and apps contain asks.
// A leaf's apps are in one group for each user, so that moving a user in the order costs
// the same however many apps that user has.
// There are three such trees, whose roots are in the root queue. They have the same
// shape and the same sort keys, and differ only in which asks are enqueued.
type orderElements struct {
	runnable     rankheap.Element[ask] // the asks that Scheduler.step has yet to examine
	waiting      rankheap.Element[ask] // every waiting ask, by kind, for exchanges and backfill
	capacityWait rankheap.Element[ask] // the asks that left runnable for a capacityWaitQueue
}

// newChild returns the elements of a child: an ask, or a queue or app if the argument is
// nil.
func (o *orderElements) newChild(a *ask) orderElements {
	return orderElements{o.runnable.NewChild(a), o.waiting.NewChild(a), o.capacityWait.NewChild(a)}
}

// newGroup returns the elements of a user of the leaf queue.
func (o *orderElements) newGroup() orderElements {
	return orderElements{o.runnable.NewGroup(), o.waiting.NewGroup(), o.capacityWait.NewGroup()}
}

func (o *orderElements) key() rankheap.Key { return o.runnable.Key() }

func (o *orderElements) setKey(key rankheap.Key) {
	if o.runnable.Key() != key {
		o.runnable.SetKey(key)
		o.waiting.SetKey(key)
		o.capacityWait.SetKey(key)
	}
}

func (o *orderElements) setGroupKey(key rankheap.Key) {
	if current := o.key(); current.WithGroup(key) != current {
		o.runnable.SetGroupKey(key)
		o.waiting.SetGroupKey(key)
		o.capacityWait.SetGroupKey(key)
	}
}

// zeroWeightOffset exceeds the Second field of every queue whose weight is positive.
const zeroWeightOffset = 1 << 62

// computeSortKey returns the key that q would have among its siblings with the given
// usage. The fields are:
//
//   - First: the fraction of its guarantee that it uses. This is resource.FullShare for all
//     queues that have reached their guarantee or have none.
//   - Second: its dominant share divided by its weight. Queues of weight 0 go last, by
//     dominant share.
//   - Third: its recent usage relative to its entitlement, so that queues that tie take turns.
//   - ID: its position in the configuration.
func (q *queue) computeSortKey(used, capacity resource.Vector) rankheap.Key {
	dominantShare := used.DominantShare(capacity)
	key := rankheap.Key{First: resource.FullShare, Second: zeroWeightOffset + min(dominantShare, zeroWeightOffset-1), ID: int64(q.Rank)<<32 | int64(q.ID)}
	if q.config.Weight > 0 {
		key.Second = min(dominantShare/q.config.Weight, zeroWeightOffset-1)
	}
	if guaranteed := q.config.Guaranteed; !guaranteed.IsZero() {
		guaranteeUsed := used.DominantShare(guaranteed)
		// If the queue uses none of the resources that its guarantee names, compare
		// dominant shares. Otherwise a gpu guarantee would put unlimited cpu work first.
		if guaranteeUsed == 0 {
			guaranteeUsed = resource.MulDiv(dominantShare, resource.FullShare, max(1, guaranteed.DominantShare(capacity)))
		}
		key.First = min(guaranteeUsed, resource.FullShare)
	}
	// Queues that tie are either both below their guarantees or both not.
	entitlement := q.config.Weight
	if key.First < resource.FullShare {
		entitlement = q.contendedShare
	}
	key.Third = q.RecentUsage.ComputeSortKey(max(1, entitlement))
	return key
}

// updateContendedShares sets the contendedShare of the children of q, if any of them has
// a guarantee.
func (q *queue) updateContendedShares() {
	if !slices.ContainsFunc(q.children, func(child *queue) bool { return !child.config.Guaranteed.IsZero() }) {
		return
	}
	everything := resource.Vector{CPU: resource.FullShare} // any one resource would do
	demands := make([]*waterfill.Demand, len(q.children))
	for i, child := range q.children {
		demands[i] = new(waterfill.NewDemand(everything, child.config.Weight))
		demands[i].Guarantee = min(child.config.Guaranteed.DominantShare(q.config.EffectiveMax), resource.FullShare)
	}
	waterfill.Fill(demands, everything)
	for i, child := range q.children {
		child.contendedShare = demands[i].Share
	}
}

// computeSortKey returns the fields that all the apps of u would share if u had the
// given usage: its rank under user_share, which precedes the fields of the apps, and
// unless the leaf is FIFO its recent usage, which breaks ties in priority and usage.
func (u *user) computeSortKey(used, capacity resource.Vector) rankheap.Key {
	key := rankheap.Key{GroupRank: u.computeShareRank(used, capacity)}
	if !u.leaf.config.IsFIFO {
		key.GroupTiebreak = u.recentUsage.AddCurrent(used, capacity).ComputeSortKey(1)
	}
	return key
}

func (u *user) updateSortKey(capacity resource.Vector) {
	u.order.setGroupKey(u.computeSortKey(u.used, capacity))
}

// computeSortKey returns the key that the app would have among its user's apps with the
// given usage: highest priority first, then oldest. In a fair leaf, overdue asks, lowest
// dominant share and shortest time limit come between the two. The key of its user completes it.
func (a *app) computeSortKey(used, capacity resource.Vector) rankheap.Key {
	key := a.fifoKey
	if !a.leaf.config.IsFIFO {
		key.Second, key.Third = used.DominantShare(capacity), a.timeLimitRank
		if a.overdueAskCount > 0 {
			key.Second = -1
		} else if used.Equal(a.masterContainer.Size) {
			key.Second = 0 // otherwise apps with no container could starve its first task
		}
	}
	return key
}

func (a *app) updateSortKey(capacity resource.Vector) {
	a.order.setKey(a.computeSortKey(a.usage.Used, capacity))
}

// newFIFOKey orders apps or asks by highest priority and then by lowest ID, which is
// the oldest. It is the whole sort key of an ask within its app.
func newFIFOKey[ID fsm.AppID | fsm.AskID](priority int32, id ID) rankheap.Key {
	return rankheap.Key{First: -int64(priority), ID: int64(id)}
}

// listPendingAsks returns the app's asks that have pending containers, in scheduling order.
func (a *app) listPendingAsks() (asks []*ask) {
	for ask := range a.asks {
		if ask.Pending() > 0 {
			asks = append(asks, ask)
		}
	}
	slices.SortFunc(asks, func(a, b *ask) int { return a.order.key().Compare(b.order.key()) })
	return asks
}
