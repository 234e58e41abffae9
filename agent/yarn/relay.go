package yarn

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// relay is an ipc.Service that forwards every request to the leader.
type relay struct{ leader api.YarnClient }

// relayTimeout is how long a relayed call waits for a leader. It is shorter than the client's
// timeout because an application master retries after a RetriableException, but abandons the
// container if its call times out.
const relayTimeout = hadoop.CallTimeout / 2

func (r relay) GetPassword(ctx context.Context, identifier []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	return toIPCResult(r.leader.GetPassword(ctx, &api.YarnCall{Token: identifier}))
}

func (r relay) HandleCall(ctx context.Context, call ipc.Call) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	return toIPCResult(r.leader.Relay(ctx, &api.YarnCall{Token: call.Token, Protocol: call.Protocol, Method: call.Method, Body: call.Body}))
}

// toIPCResult converts the leader's response to a body or an *ipc.Exception. FailedPrecondition
// means that YARN is disabled on the leader, so the client must not retry.
func toIPCResult(response *api.YarnAnswer, err error) ([]byte, error) {
	switch {
	case status.Code(err) == codes.FailedPrecondition:
		return nil, ipc.AccessControl.Errorf("%v", err)
	case err != nil:
		return nil, ipc.Retriable.Errorf("%v", err)
	case response.Exception != "":
		return nil, ipc.Class(response.Exception).Errorf("%s", response.Message)
	}
	return response.Body, nil
}
