package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/history"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// eventService implements the Events service of events.proto.
type eventService struct {
	api.UnsafeEventsServer
	store    *stateStore
	notifier *watch.Notifier
}

func (s *eventService) List(ctx context.Context, request *api.ListEventsRequest) (*api.ListEventsResponse, error) {
	filter, err := history.NewEventFilter(auth.FromContext(ctx).Identity, request.Filter)
	if err != nil {
		return nil, err
	}
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListEventsResponse, error) {
		return history.ListEvents(state, filter, request.Page, request.Limit), nil
	})
}

func (s *eventService) Follow(request *api.FollowEventsRequest, stream api.Events_FollowServer) error {
	filter, err := history.NewEventFilter(auth.FromContext(stream.Context()).Identity, request.Filter)
	if err != nil {
		return err
	}
	// After the barrier, this leader has every event that an earlier leader could have sent.
	l, err := s.store.awaitReadBarrier(stream.Context())
	if err != nil {
		return err
	}
	var latestSeq uint64
	s.store.node.ReadState(func(state *fsm.State) { latestSeq = state.LastEventSeq() })
	if request.After > latestSeq {
		return status.Errorf(codes.OutOfRange, "there is no event %d yet; the newest is %d", request.After, latestSeq)
	}
	ctx, cancel := l.BindContext(stream.Context())
	defer cancel(nil)
	return history.FollowEvents(ctx, s.store.node, s.notifier, request.After, filter, stream.Send)
}
