package service

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/trust"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// maxNamesInError bounds the names that a refusal to finish a rotation lists.
const maxNamesInError = 20

// authorityService implements the Authorities service of authorities.proto.
type authorityService struct {
	api.UnsafeAuthoritiesServer
	store     *stateStore
	keeper    *trust.Keeper
	certifier *certifier
	limiter   *ratelimit.Limiter
}

func (s *authorityService) StartRotation(ctx context.Context, request *api.StartRotationRequest) (*api.Rotation, error) {
	successor, crossSigned, err := parseSuccessor(request)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if _, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		bundle := s.keeper.GetBundle(state)
		switch err := state.RequireVersion(fsm.Version2, "rotating the certificate authority"); {
		case err != nil:
			return nil, err
		case bundle.Newest().Equal(successor): // a repeated request
		case state.IsRotatingAuthority():
			return nil, status.Error(codes.FailedPrecondition, "a rotation to another authority is in progress; finish it first")
		// This also proves that the caller holds the current authority's key.
		case crossSigned.CheckSignatureFrom(bundle.Newest()) != nil:
			return nil, status.Error(codes.InvalidArgument, "cross_signed is not signed by the cluster's current certificate authority")
		}
		return newSetAuthoritiesCommand(bundle.Merge(identity.Bundle{Authorities: []identity.RootAuthority{{Certificate: successor}}})), nil
	}); err != nil {
		return nil, err
	}
	return s.GetRotation(ctx, nil)
}

func parseSuccessor(request *api.StartRotationRequest) (successor, crossSigned *x509.Certificate, _ error) {
	bundle, err := identity.ParseBundle(request.Ca)
	chain, chainErr := identity.ParseBundle(request.CrossSigned)
	if err != nil || chainErr != nil {
		return nil, nil, errors.New("ca and cross_signed must contain PEM certificates")
	}
	successor, crossSigned = bundle.Newest(), chain.Authorities[0].Certificate
	if !crossSigned.IsCA || crossSigned.MaxPathLenZero || successor.CheckSignatureFrom(crossSigned) != nil || identity.FingerprintKey(successor) != identity.FingerprintKey(crossSigned) {
		return nil, nil, errors.New("ca and cross_signed are not certificates of the same root authority")
	}
	return successor, crossSigned, nil
}

func newSetAuthoritiesCommand(bundle identity.Bundle) *record.Command {
	return &record.Command{Op: &record.Command_SetAuthorities{SetAuthorities: &record.SetAuthorities{Authorities: serverdir.ToAuthorities(bundle)}}}
}

func (s *authorityService) InstallIssuer(_ context.Context, request *api.InstallIssuerRequest) (*api.InstallIssuerResponse, error) {
	var authorityKey string
	s.store.node.ReadState(func(state *fsm.State) {
		if state.IsRotatingAuthority() {
			authorityKey = state.NewestAuthority()
		}
	})
	if authorityKey == "" {
		return nil, status.Error(codes.NotFound, "this server knows of no rotation in progress")
	}
	credential := identity.Credential{CA: request.Ca, Cert: request.Cert, Key: request.Key}
	if err := s.keeper.Install(credential, &identity.Authority{Cert: request.IssuerCert, Key: request.IssuerKey}, authorityKey); err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "cannot install the issuer: %v", err)
	}
	return &api.InstallIssuerResponse{}, nil
}

func (s *authorityService) Reissue(ctx context.Context, _ *api.ReissueRequest) (*api.Certificate, error) {
	if err := s.store.readWithoutBarrier(func(state *fsm.State) error {
		if !auth.FromContext(ctx).Presented.NeedsReissue(state) || !s.keeper.CanReissue(state) {
			return status.Error(codes.NotFound, "the leader has no newer certificate authority than the caller's")
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return s.certifier.renewCaller(ctx)
}

func (s *authorityService) GetRotation(ctx context.Context, _ *api.GetRotationRequest) (*api.Rotation, error) {
	l, err := s.store.awaitReadBarrier(ctx)
	if err != nil {
		return nil, err
	}
	state := s.store.node.CloneState()
	rotation := &api.Rotation{InProgress: state.IsRotatingAuthority(), Ca: s.keeper.FormatBundle(state), ClusterId: s.store.node.ClusterID()}
	s.classifySubjects(state, rotation)
	if !rotation.InProgress {
		return rotation, nil
	}
	leadership, _ := s.store.node.Leadership()
	chains := s.keeper.ProbeServers(ctx, leadership.Members)
	for i, chain := range chains {
		if chain == nil || chain.AuthorityKeys[0] != state.NewestAuthority() {
			rotation.PendingServers = append(rotation.PendingServers, leadership.Members[i].Name)
		}
	}
	// The new keys are registered so that clients can be told to reject them after a removal.
	return rotation, l.Proposer.Propose(ctx, func(speculative *raftnode.SpeculativeState) error {
		_, err := speculative.Execute(trust.NewRegisterCommand(chains))
		return err
	})
}

// classifySubjects sets the lists of users and nodes in rotation.
func (s *authorityService) classifySubjects(state *fsm.State, rotation *api.Rotation) {
	// A name can have a process that still uses the old certificate, beside one that has replaced it.
	hasOldConnection := map[string]bool{}
	for _, caller := range s.limiter.ListCallers() {
		if caller.Presented.NeedsReissue(state) && !caller.IsSuspended(state) {
			hasOldConnection[caller.Presented.Subject()] = true
		}
	}
	isOld := func(certificate *record.IssuedCertificate) bool {
		return certificate.Authority != state.NewestAuthority()
	}
	for subject := range state.PrincipalSubjects() {
		node, isNode := strings.CutPrefix(subject.Name, fsm.PrincipalSubject(true, ""))
		if isNode && !hasOldConnection[subject.Name] && !isKnownName(state, &api.RevokeRequest{Node: true, Name: node}) {
			continue // the node has been removed
		}
		isUnrecorded := len(subject.Certificates) == 0
		if isUnrecorded {
			rotation.Unrecorded = append(rotation.Unrecorded, subject.Name)
		}
		// A suspended certificate cannot be reissued, so it counts only while its name has no other.
		inUse := slices.DeleteFunc(slices.Clone(subject.Certificates), fsm.IsRecordStale)
		switch {
		case !rotation.InProgress:
		case len(inUse) == 0, hasOldConnection[subject.Name], slices.ContainsFunc(inUse, isOld):
			rotation.Pending = append(rotation.Pending, subject.Name)
		default:
			rotation.Rotated = append(rotation.Rotated, subject.Name)
		}
	}
}

func (s *authorityService) FinishRotation(ctx context.Context, request *api.FinishRotationRequest) (*api.Rotation, error) {
	rotation, err := s.GetRotation(ctx, nil)
	if err != nil || !rotation.InProgress {
		return rotation, err
	}
	if err := s.checkMayFinish(ctx, rotation, request.Force); err != nil {
		return nil, err
	}
	bundle, err := identity.ParseBundle(rotation.Ca)
	if err != nil {
		return nil, err
	}
	for i := range len(bundle.Authorities) - 1 {
		bundle.Authorities[i].Retired = true
	}
	_, err = s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		if state.NewestAuthority() != identity.FingerprintKey(bundle.Newest()) {
			return nil, status.Error(codes.Aborted, "the rotation has already finished, and another has started")
		}
		return newSetAuthoritiesCommand(bundle), nil
	})
	rotation.InProgress, rotation.Ca = false, bundle.String()
	return rotation, err
}

// checkMayFinish returns an error if retiring the old authority would lock out a server, the caller
// or, unless force is set, anyone else.
func (s *authorityService) checkMayFinish(ctx context.Context, rotation *api.Rotation, force bool) error {
	var callerNeedsReissue bool
	s.store.node.ReadState(func(state *fsm.State) { callerNeedsReissue = auth.FromContext(ctx).Presented.NeedsReissue(state) })
	switch names := rotation.Pending; {
	case rotation.PendingServers != nil:
		return status.Errorf(codes.FailedPrecondition, "these servers are down or still use the old authority: %s; start them and repeat `bobbin cluster rotate start`, or remove them",
			strings.Join(rotation.PendingServers, ", "))
	case callerNeedsReissue:
		return status.Error(codes.FailedPrecondition, "finishing would lock you out, because your own certificate is from the old authority; make your configuration file writable, so that it can be updated")
	case names != nil && !force:
		list := strings.Join(names[:min(len(names), maxNamesInError)], ", ")
		if len(names) > maxNamesInError {
			list += fmt.Sprintf(" and %d more", len(names)-maxNamesInError)
		}
		return status.Errorf(codes.FailedPrecondition, "finishing would lock out %s; wait until each has connected with this release, revoke those that are not needed, or use --force", list)
	}
	return nil
}
