package logrelay

import (
	"context"
	"errors"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// WriteInput relays request to a task on the named node, and returns the agent's response. An
// unreachable node is no error: the response is then not delivered, and the caller retries.
func (r *Relay) WriteInput(ctx context.Context, nodeName string, task *spec.TaskID, request *api.WriteInputRequest) (*api.WriteInputResponse, error) {
	session := r.liveness.FindSession(nodeName)
	if session == nil {
		return &api.WriteInputResponse{}, nil
	}
	order := &api.WriteInput{Task: task, Request: request}
	reply, unregister := r.writes.register(nodeName, &order.Id)
	defer unregister()
	response, err := r.writes.send(ctx, session, session.InputWrites, order, reply, replyTimeout)
	if errors.Is(err, errNodeUnreachable) || err == nil && response == nil {
		return &api.WriteInputResponse{}, nil
	}
	return response, err
}

// DeliverInputAck passes an agent's reply to the WriteInput call that is waiting for it.
func (r *Relay) DeliverInputAck(agent identity.Identity, ack *api.AckInputRequest) {
	r.writes.deliver(agent, ack.Id, ack.Response)
}
