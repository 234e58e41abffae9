package service

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// queueService implements the Queues service of queues.proto.
type queueService struct {
	api.UnsafeQueuesServer
	store *stateStore
}

func (s *queueService) List(ctx context.Context, _ *api.ListQueuesRequest) (*api.ListQueuesResponse, error) {
	return s.store.queryScheduler(ctx, 0, func(_ *fsm.State, policy *scheduler.Scheduler) (*api.ListQueuesResponse, error) {
		response := &api.ListQueuesResponse{}
		for _, queue := range policy.DescribeQueues() {
			response.Queues = append(response.Queues, convert.ToQueueInfo(queue))
		}
		return response, nil
	})
}

func (s *queueService) GetConfig(ctx context.Context, _ *api.GetConfigRequest) (*api.VersionedConfig, error) {
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.VersionedConfig, error) {
		return &api.VersionedConfig{Config: state.Config, Version: state.ConfigVersion}, nil
	})
}

func (s *queueService) Apply(ctx context.Context, request *api.VersionedConfig) (*api.ApplyResponse, error) {
	result, err := s.store.write(ctx, func(*fsm.State) (*record.Command, error) {
		return &record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: request.Config, Version: request.Version}}}, nil
	})
	return &api.ApplyResponse{Version: result.ID}, err
}
