// Package logrelay streams task output from agents to clients, and relays the input of interactive
// tasks in the other direction.
//
// Output is stored on the nodes. The leader requests one page at a time with a ReadOutput order on
// the node's Join stream, and the agent replies by calling Agents.PutOutput. However slowly a client
// reads, the leader buffers at most maxBufferedPages full pages for it, plus api.SmallPageBytes for
// each node that it follows.
package logrelay

import (
	"context"
	"errors"
	"time"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

const (
	// longPollTimeout is how long an agent waits for new output before it returns an empty page.
	longPollTimeout = 10 * time.Second
	// unreachableTimeout is how long a read is retried while its node is unreachable but still READY.
	unreachableTimeout = 5 * time.Second
	// replyTimeout is how long an agent has to reply to an order, in addition to the order's WaitMs.
	replyTimeout = 2 * unreachableTimeout
	// maxBufferedPages bounds the full pages that the leader buffers for one client.
	maxBufferedPages = 8
)

var errNodeUnreachable = errors.New("the node is unreachable")

// A Relay sends orders to agents and matches their replies, during one leadership term.
type Relay struct {
	node     *raftnode.Node
	notifier *watch.Notifier
	liveness *liveness.Tracker

	reads  exchange[*api.ReadOutput, *api.OutputPage]
	writes exchange[*api.WriteInput, *api.WriteInputResponse]
}

// New returns a Relay that reaches agents through the sessions in tracker.
func New(node *raftnode.Node, notifier *watch.Notifier, tracker *liveness.Tracker) *Relay {
	return &Relay{node: node, notifier: notifier, liveness: tracker}
}

// readPage sends order to the node's agent and waits for the reply.
func (r *Relay) readPage(ctx context.Context, nodeName string, order *api.ReadOutput) (*api.OutputPage, error) {
	session := r.liveness.FindSession(nodeName)
	if session == nil {
		return nil, errNodeUnreachable
	}
	reply, unregister := r.reads.register(nodeName, &order.Id)
	defer unregister()
	return r.reads.send(ctx, session, session.OutputReads, order, reply, time.Duration(order.WaitMs)*time.Millisecond+replyTimeout)
}

// DeliverPage passes an agent's reply to the read that is waiting for it.
func (r *Relay) DeliverPage(agent identity.Identity, page *api.OutputPage) {
	r.reads.deliver(agent, page.Id, page)
}
