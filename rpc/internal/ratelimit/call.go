package ratelimit

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// A Call is one unary or streaming RPC. From Limiter.Admit until End it counts against its caller's
// limits, and its context is canceled if the caller is revoked.
type Call struct {
	caller       auth.Caller
	usage        *CallerUsage // set by Admit
	ctx          context.Context
	cancel       context.CancelCauseFunc
	throttleCode codes.Code
	requestBytes int // the size of the first message
}

type callKey struct{}

// NewCall returns a call for the caller in ctx, to be passed to Limiter.Admit.
//
// throttleCode is the status code for exceeding the rate limit or the byte limit, both of which are
// transient. Streams use Unavailable, on which clients reconnect, so that a limit slows a master
// down instead of terminating it.
func NewCall(ctx context.Context, throttleCode codes.Code) *Call {
	call := &Call{caller: auth.FromContext(ctx), throttleCode: throttleCode}
	call.ctx, call.cancel = context.WithCancelCause(context.WithValue(ctx, callKey{}, call))
	return call
}

// CallFromContext returns the call that ctx belongs to. It panics unless ctx is derived from
// Call.Context, as the context of every handler is.
func CallFromContext(ctx context.Context) *Call { return ctx.Value(callKey{}).(*Call) }

// Context returns the context for the call's handler.
func (c *Call) Context() context.Context { return c.ctx }

// RequestBytes returns the size of the call's first message.
func (c *Call) RequestBytes() int { return c.requestBytes }

// Admit registers call, unless its caller is revoked or has exceeded a limit. If it returns nil,
// call.End must be called.
//
// The state must stay locked throughout, so that a concurrent revocation is either visible in state
// or finds the registered call.
func (l *Limiter) Admit(call *Call, method string, state *fsm.State) error {
	err := call.caller.CheckNotRevoked(state)
	if err == nil {
		call.usage = l.getUsage(call.caller.Identity, state)
		err = call.register(method)
	}
	if err != nil {
		call.cancel(nil)
	}
	return err
}

func (c *Call) register(method string) error {
	usage := c.usage
	maxOpenCalls := usage.limits.maxOpenCalls
	// A client that could not discover the leader would report an outage instead of the limit.
	if method == api.Cluster_WatchLeader_FullMethodName {
		maxOpenCalls *= 2
	} else if !usage.callRate.Allow() {
		return c.newLimitError(c.throttleCode, "%d calls per second; reduce the call rate", usage.limits.callsPerSecond)
	}
	usage.mu.Lock()
	defer usage.mu.Unlock()
	if len(usage.openCalls) >= maxOpenCalls {
		return c.newLimitError(codes.ResourceExhausted, "%d open calls and streams; close some of them", usage.limits.maxOpenCalls)
	}
	usage.openCalls[c] = struct{}{}
	return nil
}

// End unregisters the call. It returns handlerErr, or the revocation error if the handler failed
// after its caller was revoked.
func (c *Call) End(handlerErr error) error {
	c.usage.mu.Lock()
	delete(c.usage.openCalls, c)
	c.usage.mu.Unlock()
	c.ReleaseBytes(c.requestBytes)
	c.cancel(nil)
	if cause := context.Cause(c.ctx); handlerErr != nil && status.Code(cause) == codes.Unauthenticated {
		return cause
	}
	return handlerErr
}

// minCountedBytes is the size of the smallest message that counts toward maxBufferedBytes. The
// memory in smaller messages is already bounded by maxOpenCalls.
const minCountedBytes = 4 << 10

// ReserveBytes counts a message of the given size against the caller's byte limit, until
// ReleaseBytes. It fails only if the limit was already reached, so one message may overshoot it.
func (c *Call) ReserveBytes(size int) error {
	if size >= minCountedBytes && c.usage.bufferedBytes.Add(int64(size)) >= int64(c.usage.limits.maxBufferedBytes+size) {
		c.ReleaseBytes(size)
		return c.newLimitError(c.throttleCode, "%d MiB of messages in flight; send less at once, and read or close every stream", c.usage.limits.maxBufferedBytes>>20)
	}
	return nil
}

// ReleaseBytes undoes a successful ReserveBytes.
func (c *Call) ReleaseBytes(size int) {
	if size >= minCountedBytes {
		c.usage.bufferedBytes.Add(-int64(size))
	}
}

// ReserveRequestBytes is ReserveBytes for the call's first message, which handlers keep until they
// return. End releases it.
func (c *Call) ReserveRequestBytes(size int) error {
	err := c.ReserveBytes(size)
	if err == nil {
		c.requestBytes = size
	}
	return err
}

// MessageSize returns the encoded size of an API message, and 0 for the messages of gRPC's health
// and reflection services, which are small.
func MessageSize(message any) int {
	if sized, ok := message.(interface{ SizeVT() int }); ok {
		return sized.SizeVT()
	}
	return 0
}

// A LimitError reports that a caller exceeded a limit. Its status code is ResourceExhausted or the
// call's throttleCode.
type LimitError struct{ status *status.Status }

func (e LimitError) Error() string { return e.status.Err().Error() }

// GRPCStatus returns the status that gRPC sends to the client.
func (e LimitError) GRPCStatus() *status.Status { return e.status }

func (c *Call) newLimitError(code codes.Code, format string, limit int) error {
	return LimitError{status.Newf(code, "the limit for %s is %s", c.usage.name, fmt.Sprintf(format, limit))}
}
