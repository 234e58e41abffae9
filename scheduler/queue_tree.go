package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// A queueTree is the index of queues. Its shape never changes: a change to the queue
// configuration rebuilds the whole index.
type queueTree struct {
	state *fsm.State
	root  *queue
	all   []*queue // each before its children
	byID  map[fsm.QueueID]*queue
}

// init builds the tree from state, with no apps.
func (t *queueTree) init(state *fsm.State, capacity resource.Vector) {
	*t = queueTree{state: state, byID: map[fsm.QueueID]*queue{}}
	for stored := range state.Queues() {
		q := &queue{Queue: stored, parent: t.byID[stored.Parent]}
		if q.parent == nil {
			t.root = q
		} else {
			q.order = q.parent.order.newChild(nil)
			q.parent.children = append(q.parent.children, q)
		}
		if q.Leaf {
			q.users, q.wideHolders = map[string]*user{}, set[*ask]{}
		}
		t.byID[q.ID], t.all = q, append(t.all, q)
	}
	t.resolveConfigs(capacity)
	for _, q := range t.all {
		slices.SortStableFunc(q.children, func(a, b *queue) int { return cmp.Compare(a.Rank, b.Rank) })
	}
}

// resolveConfigs computes every queue's effective configuration, limits and sort key
// for a cluster of the given capacity.
func (t *queueTree) resolveConfigs(capacity resource.Vector) {
	t.root.config = quota.ResolveRoot(capacity)
	for _, q := range t.all[1:] {
		q.config = quota.ResolveChild(q.parent.config, q.Queue)
	}
	for _, q := range t.all {
		q.updateContendedShares()
	}
	for _, q := range slices.Backward(t.all) { // children first
		q.refresh(t.state.Queue(q.ID), capacity)
		config := &q.config
		// Many leaves could fill the cluster with masters while each stayed within its
		// own limit, so a parent has a limit too: by default, its children's largest.
		if !q.Leaf && q.Spec.MaxMasterShare == nil {
			config.MaxMasterShare = 0
			for _, child := range q.children {
				config.MaxMasterShare = max(config.MaxMasterShare, child.config.MaxMasterShare)
			}
		}
		q.masterLimits = quota.LimitToFraction(config.EffectiveMax, config.MaxMasterShare)
		// Likewise, one user's masters could fill that user's whole user_max.
		if config.UserMax != nil {
			q.userMasterLimits = quota.LimitToFraction(config.UserMax.Clamp(config.EffectiveMax), config.MaxMasterShare)
		}
	}
}

// wakeAsksAtLimits wakes the asks that wait on a queue, user or master limit, after
// resolveConfigs may have changed all of them.
func (t *queueTree) wakeAsksAtLimits() {
	for _, q := range t.all {
		q.order.runnable.SetBlocked(false)
		q.quota.atLimit.wakeAll()
		q.atMasterLimit.wakeAll()
		q.behindWideHolder.wakeAll()
		for _, u := range q.users {
			u.quota.atLimit.wakeAll()
			q.wakeHoldersAtUserLimit(u)
		}
	}
}
