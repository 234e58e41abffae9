package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A QueueView is a queue with its effective configuration, demand and fair share.
// Pending and QueuedAppCount cover its whole subtree.
type QueueView struct {
	*fsm.Queue
	Pending, Share, Guaranteed resource.Vector
	Max                        map[string]int64 // a resource that is absent is unlimited
	Weight                     int64
	QueuedAppCount             int // the number of apps that wait for dependencies or admission
}

// DescribeQueues returns a view of every queue, in depth-first configuration order.
func (s *Scheduler) DescribeQueues() (views []QueueView) {
	s.syncIndex()
	pending := map[*queue]resource.Vector{}
	for a := range s.asks.all() {
		for q := a.owner.leaf; q != nil && a.Pending() > 0; q = q.parent {
			pending[q] = pending[q].Add(a.size.Times(a.Pending()))
		}
	}
	queuedAppCounts := map[*queue]int{}
	for a := range s.state.Apps() {
		for q := s.queues.byID[a.Queue]; q != nil && a.State == spec.AppState_APP_STATE_QUEUED; q = q.parent {
			queuedAppCounts[q]++
		}
	}
	shares := s.computeShares()
	var appendSubtree func(*queue)
	appendSubtree = func(q *queue) {
		view := QueueView{
			Queue: s.state.Queue(q.ID), Pending: pending[q], Share: shares.getQueueResources(q),
			Guaranteed: q.config.Guaranteed, Max: map[string]int64{}, Weight: q.config.Weight, QueuedAppCount: queuedAppCounts[q],
		}
		for _, limit := range q.config.Max {
			view.Max[limit.Resource] = limit.Amount
		}
		views = append(views, view)
		for _, child := range q.children {
			appendSubtree(child)
		}
	}
	appendSubtree(s.queues.root)
	return views
}
