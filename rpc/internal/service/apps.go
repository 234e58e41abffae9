package service

import (
	"context"
	"math"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/history"
	"github.com/bobbin-sched/bobbin/rpc/internal/stream"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
	"github.com/bobbin-sched/bobbin/scheduler"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

// appService implements the Apps service of apps.proto.
type appService struct {
	api.UnsafeAppsServer
	store           *stateStore
	streams         *stream.Handler
	notifier        *watch.Notifier
	endedContainers *history.EndedContainers
}

func (s *appService) Submit(ctx context.Context, request *api.SubmitRequest) (*api.SubmitResponse, error) {
	return s.submitApp(ctx, request, 0)
}

// submitApp submits an app under claimedID, which a YARN client has allocated in advance, or under a new
// ID if claimedID is 0.
func (s *appService) submitApp(ctx context.Context, request *api.SubmitRequest, claimedID uint64) (*api.SubmitResponse, error) {
	app, user := request.App, auth.FromContext(ctx).ToUser()
	if err := app.Check(); err != nil {
		return nil, &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	result, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		leaf, err := admission.ResolveQueue(state, user, app.Queue)
		if err == nil {
			err = state.CheckTimeLimit(leaf, request.TimeLimitMs)
		}
		if err == nil && !user.Admin {
			err = state.UserFootprint(user.Name).CheckLimitsFor(user.Name, app)
		}
		if err != nil {
			return nil, err
		}
		app.Queue = leaf.Path
		submit := &record.Submit{App: app, User: user.Name, UnixMs: time.Now().UnixMilli(), Claimed: claimedID}
		if state.ClusterVersion >= fsm.Version2 {
			submit.TaskArray = request.TaskArray
		}
		return &record.Command{Op: &record.Command_Submit{Submit: submit}}, nil
	})
	return &api.SubmitResponse{App: result.ID}, err
}

func (s *appService) Attach(stream api.Apps_AttachServer) error { return s.streams.ServeMaster(stream) }

func (s *appService) Kill(ctx context.Context, request *api.KillRequest) (*api.KillResponse, error) {
	caller := auth.FromContext(ctx)
	_, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		_, err := caller.FindAdministeredApp(state, request.App)
		end := &record.End{App: request.App, State: spec.AppState_APP_STATE_KILLED, Message: "killed by " + caller.Name}
		return &record.Command{Op: &record.Command_End{End: end}}, err
	})
	return &api.KillResponse{}, err
}

func (s *appService) Move(ctx context.Context, request *api.MoveRequest) (*api.MoveResponse, error) {
	caller := auth.FromContext(ctx)
	_, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		app, err := caller.FindAdministeredApp(state, request.App)
		if err != nil {
			return nil, err
		}
		leaf, err := admission.ResolveQueue(state, caller.ToUser(), spec.QueuePath(request.Queue))
		if err != nil {
			return nil, err
		}
		move := &record.Move{App: request.App, Queue: leaf.Path}
		return &record.Command{Op: &record.Command_Move{Move: move}}, admission.CheckMove(state, app, leaf)
	})
	return &api.MoveResponse{}, err
}

func (s *appService) Get(ctx context.Context, request *api.GetAppRequest) (*api.AppDetail, error) {
	caller := auth.FromContext(ctx)
	return s.store.read(ctx, func(state *fsm.State, now fsm.Time) (*api.AppDetail, error) {
		app, err := caller.FindVisibleApp(state, request.App)
		if err != nil {
			return nil, err
		}
		return convert.ToAppDetail(state, app, now, caller.IsOwner(app)), nil
	})
}

func (s *appService) List(ctx context.Context, request *api.ListAppsRequest) (*api.ListAppsResponse, error) {
	caller, startID := auth.FromContext(ctx), fsm.AppID(request.Page)
	if startID == 0 {
		startID = math.MaxUint64
	}
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListAppsResponse, error) {
		response := &api.ListAppsResponse{}
		for app := range state.AppsDescendingFrom(startID) {
			if len(response.Apps) == convert.MaxPageItems {
				response.Next = uint64(app.ID)
				break
			}
			if request.Ended || !app.Done() {
				response.Apps = append(response.Apps, convert.ToAppInfo(state, app, caller.IsOwner(app)))
			}
		}
		return response, nil
	})
}

func (s *appService) ListContainers(ctx context.Context, request *api.ListContainersRequest) (*api.ListContainersResponse, error) {
	caller := auth.FromContext(ctx)
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListContainersResponse, error) {
		app, err := caller.FindVisibleApp(state, request.App)
		if err != nil {
			return nil, err
		}
		response := &api.ListContainersResponse{}
		for container := range state.ContainersAfter(app, fsm.ContainerID(request.Page)) {
			if len(response.Containers) == convert.MaxPageItems {
				response.Next = response.Containers[convert.MaxPageItems-1].Id
				break
			}
			if !container.Ended && (!request.Idle || container.Idle()) {
				response.Containers = append(response.Containers, convert.ToContainer(state, container, caller.IsOwner(app)))
			}
		}
		return response, nil
	})
}

func (s *appService) ListEnded(ctx context.Context, request *api.ListEndedRequest) (*api.ListEndedResponse, error) {
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListEndedResponse, error) {
		app, err := auth.FromContext(ctx).FindVisibleApp(state, request.App)
		if err != nil {
			return nil, err
		}
		response := &api.ListEndedResponse{}
		for _, ended := range s.endedContainers.ListByApp(app.ID) {
			if state.Node(ended.Node) == nil {
				continue // the container ran no task, and its node was removed long ago
			}
			response.Containers = append(response.Containers, convert.ToEndedContainer(state, app, ended))
		}
		return response, nil
	})
}

func (s *appService) Wait(ctx context.Context, request *api.WaitRequest) (info *api.AppInfo, _ error) {
	caller := auth.FromContext(ctx)
	l, err := s.store.awaitReadBarrier(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := l.BindContext(ctx)
	defer cancel(nil)
	err = s.notifier.WatchApp(ctx, s.store.node, fsm.AppID(request.App), func(state *fsm.State) (done bool, _ error) {
		app, err := caller.FindVisibleApp(state, request.App)
		if err == nil && app.Done() {
			info = convert.ToAppInfo(state, app, caller.IsOwner(app))
		}
		return info != nil, err
	})
	return info, err
}

func (s *appService) Why(ctx context.Context, request *api.WhyRequest) (*api.WhyResponse, error) {
	return s.store.queryScheduler(ctx, fsm.AppID(request.App), func(state *fsm.State, policy *scheduler.Scheduler) (*api.WhyResponse, error) {
		app, err := auth.FromContext(ctx).FindVisibleApp(state, request.App)
		if err != nil {
			return nil, err
		}
		response := &api.WhyResponse{State: app.State}
		for ask := range state.AsksOf(app) {
			response.Waiting += uint64(min(ask.Pending(), 1))
		}
		if app.Blocked() {
			response.Dependencies = convert.ToPendingDependencies(state, app)
			response.Asks = convert.ToBlockedAsks(state, app, response.Dependencies)
			return response, nil
		}
		toUnixMs := func(t fsm.Time) int64 {
			if t == fsm.Never {
				return 0
			}
			return state.ToUnixMs(app, t)
		}
		for _, explanation := range policy.ExplainPendingAsks(app.ID) {
			ask := explanation.Ask
			response.Asks = append(response.Asks, &api.WaitingAsk{
				Key: ask.Spec.Key, Pending: uint64(ask.Pending()), Resources: ask.Spec.Resources, Reason: explanation.Reason,
				EstimatedStartUnixMs: toUnixMs(explanation.EstimatedStart), LatestStartUnixMs: toUnixMs(explanation.LatestStart),
			})
		}
		return response, nil
	})
}

func (s *appService) Logs(request *api.LogsRequest, stream api.Apps_LogsServer) error {
	// The name is forwarded to agents, and an oversized message would terminate their streams.
	if err := spec.CheckText("the task's name", request.GetTask()); err != nil {
		return &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	l, err := s.store.awaitReadBarrier(stream.Context())
	if err != nil {
		return err
	}
	ctx, cancel := l.BindContext(stream.Context())
	defer cancel(nil)
	return l.LogRelay.StreamLogs(ctx, request, stream)
}
