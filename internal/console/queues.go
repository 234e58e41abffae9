package console

import (
	"context"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A queue is one element of the response of GET /api/queues.
type queue struct {
	usage
	Path        string  `json:"path"`
	Leaf        bool    `json:"leaf"`
	Draining    bool    `json:"draining"`
	Pending     amounts `json:"pending"`
	Share       amounts `json:"share"`
	Guaranteed  amounts `json:"guaranteed"`
	Max         amounts `json:"max,omitempty"` // an absent resource is unlimited
	Weight      float64 `json:"weight"`
	RunningApps uint64  `json:"running_apps"`
	QueuedApps  uint64  `json:"queued_apps"`
}

func (c *Console) fetchQueues(ctx context.Context, _ struct{}) ([]queue, time.Duration, error) {
	response, err := c.client.Queues.List(ctx, &api.ListQueuesRequest{})
	queues := mapSlice(response.GetQueues(), func(q *api.QueueInfo) queue {
		return queue{
			usage: toUsage(q.Used, q.Reserved), Path: q.Path, Leaf: q.Leaf, Draining: q.Draining,
			Pending: toAmounts(q.Pending), Share: toAmounts(q.Share), Guaranteed: toAmounts(q.Guaranteed), Max: q.Max,
			Weight: float64(q.Weight) / spec.WeightUnit, RunningApps: q.RunningApps, QueuedApps: q.QueuedApps,
		}
	})
	return queues, computeTTL(len(queues)) + policyQueryExtraTTL, err
}
