package service

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

// identityService implements the Identities service of identities.proto.
type identityService struct {
	api.UnsafeIdentitiesServer
	store     *stateStore
	certifier *certifier
}

func (s *identityService) Enrol(ctx context.Context, request *api.EnrolRequest) (*api.Certificate, error) {
	publicKey, _ := x509.ParsePKIXPublicKey(request.PublicKey) // nil if it is malformed
	if _, ok := publicKey.(*ecdsa.PublicKey); !ok {
		return nil, status.Error(codes.InvalidArgument, "public_key must be an ECDSA key, encoded as a DER SubjectPublicKeyInfo")
	}
	id := identity.Identity{Role: identity.User, Name: request.Name, Groups: request.Groups}
	switch {
	case request.Node && (request.Admin || len(request.Groups) > 0):
		return nil, status.Error(codes.InvalidArgument, "a node cannot be an administrator or a member of a group")
	case request.Node:
		id.Role = identity.Agent
	case request.Admin:
		id.Role = identity.Admin
	}
	result, err := s.store.write(ctx, func(*fsm.State) (*record.Command, error) {
		enroll := &record.Enroll{Node: request.Node, Name: request.Name, Admin: request.Admin, Groups: request.Groups}
		return &record.Command{Op: &record.Command_Enroll{Enroll: enroll}}, nil
	})
	if err != nil {
		return nil, err
	}
	// This is the epoch as of the commit, so any later revocation also covers this certificate.
	id.Epoch = result.ID
	chain, err := s.certifier.keeper.Issuer().Certify(id, publicKey)
	if err != nil {
		return nil, err
	}
	return s.certifier.recordIssued(ctx, chain)
}

func (s *identityService) Revoke(ctx context.Context, request *api.RevokeRequest) (*api.RevokeResponse, error) {
	caller := auth.FromContext(ctx)
	if !request.Node && request.Name == caller.Name {
		return nil, caller.Denyf("revoke their own name, which could leave no administrator; add another administrator, and run the command as that one")
	}
	var isUnknown bool
	result, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		isUnknown = !isKnownName(state, request)
		revoke := &record.Revoke{Node: request.Node, Name: request.Name, KeepApps: request.KeepApps, UnixMs: time.Now().UnixMilli()}
		return &record.Command{Op: &record.Command_Revoke{Revoke: revoke}}, s.checkNotInFleet(request)
	})
	if err != nil {
		return nil, err
	}
	return &api.RevokeResponse{AppsKilled: result.ID, Unknown: isUnknown}, nil
}

// isKnownName reports whether request.Name matches a principal, a node or the user of an app in state.
func isKnownName(state *fsm.State, request *api.RevokeRequest) bool {
	switch {
	case state.Principal(request.Node, request.Name) != nil:
		return true
	case request.Node:
		agent := identity.Identity{Role: identity.Agent, Name: request.Name}
		return slices.ContainsFunc(slices.Collect(state.Nodes()), func(node *fsm.Node) bool { return agent.MayRunNode(node.Spec.Name) })
	}
	return slices.ContainsFunc(slices.Collect(state.Apps()), func(app *fsm.App) bool { return app.User == request.Name })
}

// checkNotInFleet rejects the revocation of a node whose agent uses a wildcard certificate. That
// revocation would appear to succeed, but the agent would keep its access.
func (s *identityService) checkNotInFleet(request *api.RevokeRequest) error {
	l, err := s.store.leaders.RequireLeader()
	if err != nil || !request.Node {
		return err
	}
	if session := l.Liveness.FindSession(request.Name); session != nil {
		if certificateName := auth.FromContext(session.Context).Name; certificateName != request.Name {
			return status.Errorf(codes.FailedPrecondition, "%s uses the certificate of the fleet '%s', which can only be revoked as a whole", request.Name, certificateName)
		}
	}
	return nil
}

func (s *identityService) ListUsers(ctx context.Context, request *api.ListUsersRequest) (*api.ListUsersResponse, error) {
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListUsersResponse, error) {
		response, pageBytes := &api.ListUsersResponse{}, 0
		for user := range state.UsersFrom(request.Page) {
			if len(response.Users) == convert.MaxPageItems || pageBytes > convert.MaxPageBytes {
				response.Next = user.Name
				break
			}
			info := &api.UserInfo{Name: user.Name, Admin: user.Admin, Groups: user.Groups, Revoked: user.Revoked, Suspended: user.Suspended, Apps: uint64(state.UserFootprint(user.Name).Apps)}
			response.Users, pageBytes = append(response.Users, info), pageBytes+info.SizeVT()
		}
		return response, nil
	})
}

// Renew keeps the epoch, so a concurrent revocation invalidates both certificates.
func (s *identityService) Renew(ctx context.Context, _ *api.RenewRequest) (*api.Certificate, error) {
	return s.certifier.renewCaller(ctx)
}
