package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// usageService implements the Usage service of usage.proto. Every user may see the user, queue and
// size of every app, so the report is the same for all callers.
type usageService struct {
	api.UnsafeUsageServer
	store *stateStore
}

func (s *usageService) Get(ctx context.Context, request *api.GetUsageRequest) (*api.GetUsageResponse, error) {
	if _, isKnown := api.GetUsageRequest_GroupBy_name[int32(request.GroupBy)]; !isKnown {
		return nil, status.Errorf(codes.InvalidArgument, "unknown group_by %d; use GROUP_BY_USER or GROUP_BY_QUEUE", request.GroupBy)
	}
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	// This is the read barrier. The proposer adds the servers to upgrade to a version error.
	err = l.ProposeAs(ctx, ratelimit.CallFromContext(ctx), func(speculative *raftnode.SpeculativeState) error {
		return speculative.State().CheckUsageRecorded()
	})
	if err != nil {
		return nil, err
	}
	report, err := s.store.node.CloneState().ReportUsage(fsm.UsageQuery{
		ByQueue:    request.GroupBy == api.GetUsageRequest_GROUP_BY_QUEUE,
		DurationMs: request.DurationMs, StepMs: request.StepMs, User: request.User, Queue: request.Queue,
	}, l.Proposer.Now())
	if err != nil {
		return nil, err
	}
	response := convert.ToUsageResponse(report)
	if size := response.SizeVT(); size > api.MaxMessageBytes {
		return nil, status.Errorf(codes.InvalidArgument, "the report is %d bytes, and the limit is %d; use a longer step, or select a user or queue", size, api.MaxMessageBytes)
	}
	return response, nil
}
