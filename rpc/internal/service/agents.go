package service

import (
	"bytes"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/stream"
)

// agentService implements the Agents service of agents.proto.
type agentService struct {
	api.UnsafeAgentsServer
	store       *stateStore
	streams     *stream.Handler
	suspensions *suspensionService
	certifier   *certifier
}

func (s *agentService) Join(stream api.Agents_JoinServer) error {
	stream, err := s.suspensions.admitAgent(stream)
	if err != nil {
		return err
	}
	return s.streams.ServeAgent(stream)
}

func (s *agentService) PutOutput(ctx context.Context, page *api.OutputPage) (*api.PutOutputResponse, error) {
	l, err := s.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	l.LogRelay.DeliverPage(auth.FromContext(ctx).Identity, page)
	return &api.PutOutputResponse{}, nil
}

func (s *agentService) GetFile(ctx context.Context, request *api.GetFileRequest) (*api.GetFileResponse, error) {
	response := &api.GetFileResponse{}
	return response, s.readTaskApp(ctx, request.Task, func(app *fsm.App) error {
		for i, digest := range app.FileDigests {
			if bytes.Equal(digest[:], request.Sha256) {
				response.Content = app.Spec.Files[i].Content
				return nil
			}
		}
		return status.Errorf(codes.NotFound, "%s has no file with the requested SHA-256 digest", app.ID)
	})
}

func (s *agentService) GetMasterConfig(ctx context.Context, request *api.GetMasterConfigRequest) (*api.GetMasterConfigResponse, error) {
	task := request.Task
	err := s.readTaskApp(ctx, task, func(app *fsm.App) error {
		if app.Master != fsm.ContainerID(task.Container) {
			return status.Errorf(codes.FailedPrecondition, "container %d is not the master container of %s", task.Container, app.ID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	credential, err := s.certifier.keeper.Issuer().Issue(identity.ForMaster(task.App, task.Container))
	if err != nil {
		return nil, err
	}
	certificate, err := s.certifier.recordIssued(ctx, credential.Cert)
	if err != nil {
		return nil, err
	}
	credential.CA = certificate.Ca
	config, err := identity.Config{Servers: listMembers(s.store.node), Credential: credential}.Marshal()
	return &api.GetMasterConfigResponse{Config: config}, err
}

// readTaskApp calls inspect with the app of task, which must be running on one of the caller's nodes.
// It needs no read barrier: the task was launched from committed state, which every leader has.
func (s *agentService) readTaskApp(ctx context.Context, task *spec.TaskID, inspect func(*fsm.App) error) error {
	return s.store.readWithoutBarrier(func(state *fsm.State) error {
		app, err := state.FindApp(fsm.AppID(task.GetApp()))
		if err != nil {
			return err
		}
		container, _ := state.Container(app, fsm.ContainerID(task.Container))
		if caller := auth.FromContext(ctx); container.Task == nil || !caller.MayRunNode(state.Node(container.Node).Spec.Name) {
			return caller.Denyf("fetch files or credentials for container %d, which runs no task on its node", task.Container)
		}
		return inspect(app)
	})
}
