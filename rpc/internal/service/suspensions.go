package service

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

// suspensionService implements the Suspensions service of suspensions.proto.
type suspensionService struct {
	api.UnsafeSuspensionsServer
	store   *stateStore
	pending *pendingCertificates
}

func (s *suspensionService) ListPending(ctx context.Context, request *api.ListPendingRequest) (*api.ListPendingResponse, error) {
	names := s.pending.listNames(request.Node, request.Page)
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.ListPendingResponse, error) {
		response, pageBytes := &api.ListPendingResponse{}, 0
		for _, name := range names {
			if len(response.Certificates) >= convert.MaxPageItems || pageBytes > convert.MaxPageBytes {
				response.Next = name
				break
			}
			principal, certificates := state.Principal(request.Node, name), s.pending.listCertificates(principalName{request.Node, name})
			minEpoch := inferMinEpoch(state, certificates...)
			for _, certificate := range certificates {
				if certificate.Epoch < principal.GetEpoch() || slices.Contains(principal.GetConfirmedKeyIds(), certificate.keyID) {
					continue
				}
				info := &api.PendingCertificate{
					Name: name, Admin: certificate.Role == identity.Admin, Groups: certificate.Groups, KeyId: certificate.keyID,
					IssuedUnixMs: certificate.issueTime.UnixMilli(), Address: certificate.address, Superseded: certificate.Epoch < minEpoch,
				}
				response.Certificates, pageBytes = append(response.Certificates, info), pageBytes+info.SizeVT()
			}
		}
		return response, nil
	})
}

func (s *suspensionService) Confirm(ctx context.Context, request *api.ConfirmRequest) (*api.ConfirmResponse, error) {
	_, err := s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		return s.newConfirmCommand(state, principalName{request.Node, request.Name}, request.KeyId)
	})
	return &api.ConfirmResponse{}, err
}

func (s *suspensionService) newConfirmCommand(state *fsm.State, name principalName, keyID string) (*record.Command, error) {
	certificates := s.pending.listCertificates(name)
	index := slices.IndexFunc(certificates, func(certificate pendingCertificate) bool { return certificate.keyID == keyID })
	switch {
	case index < 0:
		return nil, status.Errorf(codes.NotFound,
			"no suspended certificate of %.300q with key %.80q has been presented to this leader; check the name and key, have its holder connect again, and retry", name.name, keyID)
	case certificates[index].Epoch < inferMinEpoch(state, certificates...):
		return nil, status.Errorf(codes.FailedPrecondition,
			"the certificate of %s with key %s was revoked before the one with key %s was issued, so it cannot be confirmed", name.name, keyID, certificates[0].keyID)
	}
	certificate := certificates[index]
	// The command sets the name's epoch, and is rejected if that would lower it.
	epoch := min(certificate.Epoch, max(inferMinEpoch(state, certificate), state.Principal(name.isNode, name.name).GetEpoch()))
	return &record.Command{Op: &record.Command_ConfirmCertificate{ConfirmCertificate: &record.ConfirmCertificate{
		Subject: &record.Enroll{Node: name.isNode, Name: name.name, Admin: certificate.Role == identity.Admin, Groups: certificate.Groups},
		Epoch:   epoch, KeyId: keyID,
	}}}, nil
}

// suspendedAgentDelay slows the retries of an agent whose certificate is suspended.
const suspendedAgentDelay = time.Second

// admitAgent returns the stream to serve, unless the agent's certificate is suspended. It confirms
// the certificate of an agent that the restored state is waiting for, so that its tasks are adopted.
// A stolen certificate does not qualify, because it lacks the ID of the agent's data directory, and
// nor does an agent that was revoked, because that makes it discard the ID.
func (s *suspensionService) admitAgent(stream api.Agents_JoinServer) (api.Agents_JoinServer, error) {
	ctx, caller := stream.Context(), auth.FromContext(stream.Context())
	var isSuspended bool
	if err := s.store.readWithoutBarrier(func(state *fsm.State) error { isSuspended = caller.IsSuspended(state); return nil }); err != nil || !isSuspended {
		return stream, err
	}
	certificate := s.pending.add(caller)
	firstMessage, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	nodeName := firstMessage.Hello.GetNode().GetName()
	_, err = s.store.write(ctx, func(state *fsm.State) (*record.Command, error) {
		// Another node of the same fleet may have had the certificate confirmed in the meantime.
		if caller.IsSuspended(state) && (!caller.Presented.HasLegitimateSigner(state) || !caller.MayRunNode(nodeName) || !state.IsAwaitingAgent(nodeName, firstMessage.Hello.GetIncarnation())) {
			return nil, caller.NewSuspendedError()
		}
		return s.newConfirmCommand(state, principalName{true, caller.Name}, certificate.keyID)
	})
	if status.Code(err) == codes.Unavailable {
		_ = wait.Sleep(ctx, suspendedAgentDelay)
	}
	return &replayingStream{stream, firstMessage}, err
}

// A replayingStream is a Join stream whose first message has already been received.
type replayingStream struct {
	api.Agents_JoinServer
	firstMessage *api.NodeNews // nil once Recv has returned it
}

func (s *replayingStream) Recv() (*api.NodeNews, error) {
	if message := s.firstMessage; message != nil {
		s.firstMessage = nil
		return message, nil
	}
	return s.Agents_JoinServer.Recv()
}
