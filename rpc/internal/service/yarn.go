package service

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/yarn"
)

// yarnService implements the Yarn service of yarn.proto.
type yarnService struct {
	api.UnsafeYarnServer
	self    identity.Member
	node    *raftnode.Node
	adapter *yarn.Adapter // nil if YARN's protocol is disabled
}

func (s *yarnService) checkEnabled() error {
	if s.adapter == nil {
		return status.Errorf(codes.FailedPrecondition, "YARN's protocol is disabled on %s; start every server, or `bobbin dev`, with --yarn", s.self.Name)
	}
	return nil
}

func (s *yarnService) GetToken(ctx context.Context, request *api.GetTokenRequest) (*api.YarnToken, error) {
	if err := s.checkEnabled(); err != nil {
		return nil, err
	}
	token, err := s.adapter.IssueToken(ctx, auth.FromContext(ctx).Identity, request.LifetimeMs)
	if err != nil {
		return nil, err
	}
	// Clients try the servers in order, so this server, which is the leader, comes first.
	token.Servers = []string{s.self.Address}
	for _, member := range listMembers(s.node) {
		if member.Name != s.self.Name {
			token.Servers = append(token.Servers, member.Address)
		}
	}
	return token, nil
}

func (s *yarnService) GetPassword(ctx context.Context, request *api.YarnCall) (*api.YarnAnswer, error) {
	if err := s.checkEnabled(); err != nil {
		return nil, err
	}
	return toYarnAnswer(s.adapter.GetNodePassword(auth.FromContext(ctx).Identity, request.Token))
}

func (s *yarnService) Relay(ctx context.Context, request *api.YarnCall) (*api.YarnAnswer, error) {
	if err := s.checkEnabled(); err != nil {
		return nil, err
	}
	call := ipc.Call{Token: request.Token, Protocol: request.Protocol, Method: request.Method, Body: request.Body}
	return toYarnAnswer(s.adapter.HandleNodeCall(ctx, auth.FromContext(ctx).Identity, call))
}

// toYarnAnswer encodes a Hadoop exception for the agent to pass on to the master. A StandbyException
// becomes Unavailable instead, so that the agent, not the master, retries on the next leader.
func toYarnAnswer(body []byte, err error) (*api.YarnAnswer, error) {
	switch exception, isException := errors.AsType[*ipc.Exception](err); {
	case !isException:
		return &api.YarnAnswer{Body: body}, err
	case exception.Class == ipc.Standby:
		return nil, status.Error(codes.Unavailable, exception.Message)
	default:
		return &api.YarnAnswer{Exception: string(exception.Class), Message: exception.Message}, nil
	}
}
