package service

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// An Interceptor checks the role, revocation status and limits of each call before its handler runs,
// and converts the handler's error to a gRPC status.
type Interceptor struct {
	serverName string
	node       *raftnode.Node
	limiter    *ratelimit.Limiter
	pending    *pendingCertificates
	certifier  *certifier
}

// InterceptUnary is a grpc.UnaryServerInterceptor.
func (i *Interceptor) InterceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	call, err := i.beginCall(ctx, info.FullMethod, codes.ResourceExhausted)
	if err != nil {
		return nil, err
	}
	var response any
	if err = call.ReserveRequestBytes(ratelimit.MessageSize(request)); err == nil {
		response, err = handler(call.Context(), request)
	}
	return response, i.toStatusError(call.End(err))
}

// InterceptStream is a grpc.StreamServerInterceptor.
func (i *Interceptor) InterceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	call, err := i.beginCall(stream.Context(), info.FullMethod, codes.Unavailable)
	if err != nil {
		return err
	}
	return i.toStatusError(call.End(handler(service, call.WrapStream(stream))))
}

// beginCall authorizes and admits a call of method. If it succeeds, the call's End method must be
// called. See ratelimit.NewCall for throttleCode.
func (i *Interceptor) beginCall(ctx context.Context, method string, throttleCode codes.Code) (_ *ratelimit.Call, err error) {
	caller := auth.FromContext(ctx)
	if err := caller.CheckRole(method); err != nil {
		return nil, err
	}
	if ids := metadata.ValueFromIncomingContext(ctx, api.RequestIDHeader); len(ids) > 0 && len(ids[0]) > spec.MaxRequestIDBytes {
		return nil, status.Errorf(codes.InvalidArgument, "%s is longer than %d bytes", api.RequestIDHeader, spec.MaxRequestIDBytes)
	}
	// Every proposal checks again, on the speculative state. Otherwise a write could follow its caller's
	// revocation in the log, and two administrators could revoke each other.
	call := ratelimit.NewCall(raftnode.WithPrecondition(ctx, caller.CheckNotRevoked), throttleCode)
	var isSuspended, needsRecord bool
	i.node.ReadState(func(state *fsm.State) {
		err, isSuspended = i.limiter.Admit(call, method, state), caller.IsSuspended(state)
		needsRecord = err == nil && !isSuspended && caller.Presented.NeedsRecordOnAnyCall(state)
	})
	// A suspended caller must be able to find the leader, and Join has its own check.
	if err == nil && isSuspended && method != api.Cluster_WatchLeader_FullMethodName && method != api.Agents_Join_FullMethodName {
		i.pending.add(caller)
		return nil, call.End(caller.NewSuspendedError())
	}
	if needsRecord {
		i.certifier.recordPresented(ctx, caller)
	}
	return call, err
}

var commandErrorCodes = map[fsm.ErrorKind]codes.Code{
	fsm.InvalidArgument:    codes.InvalidArgument,
	fsm.NotFound:           codes.NotFound,
	fsm.FailedPrecondition: codes.FailedPrecondition,
	fsm.Superseded:         codes.Aborted,
	fsm.LimitExceeded:      codes.ResourceExhausted,
	fsm.PermissionDenied:   codes.PermissionDenied,
}

// toStatusError converts a handler's error to the status that the API documents.
func (i *Interceptor) toStatusError(err error) error {
	if commandErr, ok := errors.AsType[*fsm.CommandError](err); ok {
		return status.Error(commandErrorCodes[commandErr.Kind], commandErr.Error())
	}
	if errors.Is(err, raftnode.ErrNoCheckpoint) {
		return status.Error(codes.Aborted, err.Error())
	}
	if errors.Is(err, raftnode.ErrNotLeader) {
		return i.newNotLeaderError()
	}
	return err
}

// newNotLeaderError returns an Unavailable status with an api.Leadership detail, which redirects the
// client to the leader.
func (i *Interceptor) newNotLeaderError() error {
	leadership, _ := i.node.Leadership()
	message := i.serverName + " is not the leader, and knows of no leader that is ready"
	for _, member := range leadership.Members {
		if member.Name == leadership.Leader && member.Name != i.serverName {
			message = fmt.Sprintf("%s is not the leader; the leader is %s at %s", i.serverName, member.Name, member.Address)
		}
	}
	notLeader, _ := status.New(codes.Unavailable, message).WithDetails(convert.ToLeadership(leadership)) // fails only for codes.OK
	return notLeader.Err()
}
