package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// WriteInput uses no read barrier, which would add a commit to every keystroke. An app's owner never
// changes, and a caller that is ahead of this server's state retries.
func (s *appService) WriteInput(ctx context.Context, request *api.WriteInputRequest) (*api.WriteInputResponse, error) {
	if len(request.Data) > api.MaxInputBytes {
		return nil, status.Errorf(codes.InvalidArgument, "data has %d bytes, but the limit is %d; split it", len(request.Data), api.MaxInputBytes)
	}
	if err := request.WindowSize.Check(); err != nil {
		return nil, &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	var nodeName string
	var task *spec.TaskID
	err = s.store.readWithoutBarrier(func(state *fsm.State) error {
		caller := auth.FromContext(ctx)
		app, err := caller.FindOwnedApp(state, request.App)
		if err != nil {
			return err
		}
		if caller.Role == identity.Admin && caller.Name != app.User {
			return caller.Denyf("write to the input of %s, which belongs to %s", app.ID, app.User)
		}
		container, _ := state.Container(app, fsm.ContainerID(request.Container))
		if container.Task == nil {
			return nil
		}
		if !container.Task.Interactive {
			return status.Errorf(codes.FailedPrecondition, "the task in container %d is not interactive", request.Container)
		}
		nodeName = state.Node(container.Node).Spec.Name
		task = &spec.TaskID{App: request.App, Container: request.Container, Number: container.TaskCount}
		return nil
	})
	if err != nil || task == nil {
		return &api.WriteInputResponse{}, err
	}
	ctx, cancel := l.BindContext(ctx)
	defer cancel(nil)
	// The copy omits unknown fields, whose size is unchecked. An oversized order would end the agent's stream.
	return l.LogRelay.WriteInput(ctx, nodeName, task, &api.WriteInputRequest{
		Offset: request.Offset, Data: request.Data, Eof: request.Eof, WindowSize: request.WindowSize, OutputLimit: request.OutputLimit,
	})
}

func (s *agentService) AckInput(ctx context.Context, request *api.AckInputRequest) (*api.AckInputResponse, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	l.LogRelay.DeliverInputAck(auth.FromContext(ctx).Identity, request)
	return &api.AckInputResponse{}, nil
}
