package yarn

import (
	"cmp"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// findQueue returns the queue whose path is name or else, as YARN allows, the only non-draining
// queue with that short name. It returns nil if there is none or the short name is ambiguous.
func findQueue(state *fsm.State, name string) (found *fsm.Queue) {
	if found = state.QueueByPath(name); found != nil {
		return found
	}
	for q := range state.Queues() {
		if q.Spec.Name == name && !q.Draining {
			if found != nil {
				return nil
			}
			found = q
		}
	}
	return found
}

// resolveQueuePath returns the path of the queue that findQueue finds, or name if it finds none.
func (c *call) resolveQueuePath(name string) (string, error) {
	err := c.ReadCommittedState(func(state *fsm.State) error {
		if q := findQueue(state, name); q != nil {
			name = q.Path
		}
		return nil
	})
	return name, err
}

// getQueueInfo returns a response with no queue if request.Queue does not exist, as YARN does.
func (c *call) getQueueInfo(request *hadoop.QueueRequest) (*hadoop.QueueResponse, error) {
	listed, err := c.Queues.List(c.ctx, &api.ListQueuesRequest{})
	if err != nil {
		return nil, err
	}
	var path string
	var capacity resource.Vector
	if err := c.ReadCommittedState(func(state *fsm.State) error {
		if q := findQueue(state, request.Queue); q != nil {
			path, capacity = q.Path, state.Capacity
		}
		return nil
	}); err != nil {
		return nil, err
	}
	queues := map[string]*hadoop.Queue{}
	for _, info := range listed.Queues {
		parentPath := info.Path[:max(strings.LastIndexByte(info.Path, '.'), 0)]
		if info.Path == path {
			queues[path] = toQueueInfo(info, capacity)
		} else if parent := queues[parentPath]; parent != nil && request.Children && (request.Recursive || parentPath == path) {
			queues[info.Path] = toQueueInfo(info, capacity)
			parent.Children = append(parent.Children, queues[info.Path])
		}
	}
	queue := queues[path]
	if queue != nil && request.Apps {
		apps, err := c.listApps(&hadoop.ListAppsRequest{
			Queues: []string{path}, States: []hadoop.AppState{hadoop.AppState_APP_STATE_ACCEPTED, hadoop.AppState_APP_STATE_RUNNING},
		})
		if err != nil {
			return nil, err
		}
		queue.Apps = apps.Reports
	}
	return &hadoop.QueueResponse{Queue: queue}, nil
}

// toQueueInfo converts info, with fractions computed from memory alone, as YARN does by default.
// For a queue with no guarantee, Used is a fraction of the cluster's capacity.
func toQueueInfo(info *api.QueueInfo, capacity resource.Vector) *hadoop.Queue {
	fraction := func(part, whole int64) *float32 { return new(float32(part) / float32(max(whole, 1))) }
	maxMemory, limited := info.Max[resource.Memory]
	if !limited {
		maxMemory = capacity.Memory
	}
	guaranteed := info.Guaranteed.GetMemory()
	q := &hadoop.Queue{
		Name: info.Path[strings.LastIndexByte(info.Path, '.')+1:], Path: info.Path, State: hadoop.Queue_RUNNING, Scheduler: "Bobbin",
		Guaranteed: fraction(guaranteed, capacity.Memory), Max: fraction(min(maxMemory, capacity.Memory), capacity.Memory),
		Used: fraction(info.Used.GetMemory(), cmp.Or(guaranteed, capacity.Memory)), Weight: fraction(info.Weight, spec.WeightUnit),
		Labels: []string{"*"},
	}
	if info.Draining {
		q.State = hadoop.Queue_DRAINING
	}
	return q
}
