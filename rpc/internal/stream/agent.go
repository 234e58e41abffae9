package stream

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// ServeAgent serves one Agents.Join stream. It registers the node, then sends orders and receives
// task exits until the stream or the leadership term ends.
func (h *Handler) ServeAgent(stream api.Agents_JoinServer) error {
	l, err := h.Leaders.RequireLeader()
	if err != nil {
		return err
	}
	firstMessage, err := stream.Recv()
	if err != nil {
		return err
	}
	// Validate the hello before this session replaces the node's current one.
	hello := firstMessage.Hello
	if err := hello.GetNode().Check(); err != nil {
		return &fsm.CommandError{Kind: fsm.InvalidArgument, Err: err}
	}
	nodeName := hello.Node.Name
	if caller := auth.FromContext(stream.Context()); !caller.MayRunNode(nodeName) {
		return caller.Denyf("run the node %q", nodeName)
	}
	ctx, cancel := l.BindContext(stream.Context())
	defer cancel(nil)
	session := liveness.NewAgentSession(ctx, cancel, hello.Incarnation)
	if err := h.awaitPreviousAgent(l.Liveness, session, hello); err != nil {
		return err
	}
	l.Liveness.AddSession(nodeName, session)
	result, err := h.registerNode(ctx, l, hello, hello.Status)
	if err != nil {
		return err
	}
	nodeID := fsm.NodeID(result.ID)
	l.Liveness.SetNodeID(session, nodeID)
	if firstMessage.RenewLease {
		session.ConfirmRenewal() // the registration was its barrier
	}
	go func() { cancel(h.receiveReports(l, stream, session, nodeID, hello)) }()
	return h.sendOrders(l, stream, session, newAgentCursor(nodeID, hello))
}

// receiveReports proposes the task exits and status changes that the agent reports, and counts every
// message as a heartbeat. It returns the error that ends the session.
func (h *Handler) receiveReports(l *leader.Leader, stream api.Agents_JoinServer, session *liveness.AgentSession, nodeID fsm.NodeID, hello *api.NodeHello) error {
	ctx := session.Context
	proposer := l.NewAsyncProposer(ctx, ratelimit.CallFromContext(ctx), session.Cancel)
	for {
		message, err := stream.Recv()
		if ctx.Err() == nil || errors.Is(context.Cause(ctx), context.Canceled) {
			l.Liveness.RecordContact(session) // a disconnect by the agent also counts as contact
		}
		if err == nil {
			session.CountMessage()
			if message.RenewLease {
				l.Liveness.QueueRenewal(session)
			}
			if message.Status != nil {
				_, err = h.registerNode(ctx, l, hello, message.Status)
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return status.Error(codes.Canceled, "the agent closed the stream")
		case err != nil:
			return err
		case len(message.Exits) > spec.MaxContainersPerNode:
			return status.Errorf(codes.InvalidArgument, "the message reports %d exits, but a node has at most %d containers", len(message.Exits), spec.MaxContainersPerNode)
		case len(message.Exits) == 0 && message.RenewLease:
			continue // its confirmation wakes the stream
		case len(message.Exits) == 0:
			// A commit does not wake the stream only to drop an exited task. Such drops are sent with
			// the next orders, or in response to this heartbeat.
			session.Wake.Notify()
			continue
		}
		for _, exit := range message.Exits {
			exit.Trim()
		}
		if err := proposer.Propose(record.NewExitsCommand(uint32(nodeID), message.Exits)); err != nil {
			return err
		}
	}
}

// errNodeRemoved makes the agent register again, and the state machine decides whether it may.
var errNodeRemoved = status.Error(codes.Unavailable, "the node was removed")

// sendOrders sends the node's new orders each time the session is woken, until it closes.
func (h *Handler) sendOrders(l *leader.Leader, stream api.Agents_JoinServer, session *liveness.AgentSession, cursor *agentCursor) error {
	defer h.Notifier.SubscribeToNode(cursor.node, session.Wake)()
	defer context.AfterFunc(session.Context, session.Wake.Notify)()
	for ; session.Context.Err() == nil; <-session.Wake {
		var buffer *agentMessageBuffer
		h.Node.ReadState(func(state *fsm.State) {
			buffer = acquireAgentMessageBuffer()
			if node := state.Node(cursor.node); node == nil || node.Removed() {
				session.Cancel(errNodeRemoved)
				return
			}
			buffer.LeaseMs = session.TakeLease(state).Milliseconds()
			if more := cursor.advance(state, l.Proposer.Now(), buffer); more {
				session.Wake.Notify()
			}
		})
		for len(session.OutputReads) > 0 {
			buffer.Read = append(buffer.Read, <-session.OutputReads)
		}
		// One at a time, because each can be large. Every write that is queued wakes the session.
		if len(session.InputWrites) > 0 {
			buffer.Write = append(buffer.Write, <-session.InputWrites)
		}
		if !buffer.isEmpty() {
			if err := stream.Send(&buffer.Orders); err != nil {
				return err
			}
		}
		buffer.release()
	}
	return context.Cause(session.Context)
}
