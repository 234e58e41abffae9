// Package watch wakes streams and waiting calls when a commit changes what they subscribed to.
//
// A notification carries no data. Each subscriber reads what it has not yet sent from the committed
// state, so a slow subscriber uses no extra memory and never blocks a commit.
package watch

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// A Notifier dispatches committed changes to subscribers. A server has one for its whole lifetime,
// whether or not it is the leader.
type Notifier struct {
	apps          subscriptions[fsm.AppID]
	nodes         subscriptions[fsm.NodeID]
	events        subscriptions[struct{}]
	firstEventSeq chan uint64
}

// NewNotifier returns a Notifier with no subscribers.
func NewNotifier() *Notifier { return &Notifier{firstEventSeq: make(chan uint64, 1)} }

// Notify wakes the subscribers that a committed entry affects. It does not block.
func (n *Notifier) Notify(changes fsm.Changes) {
	n.apps.notify(changes.Apps)
	n.nodes.notify(changes.NodesWithOrders)
	if changes.FirstEventSeq != 0 {
		n.events.notify([]struct{}{{}})
		select {
		case n.firstEventSeq <- changes.FirstEventSeq:
		default:
		}
	}
}

// SubscribeToApp notifies signal after each commit that changes the app.
func (n *Notifier) SubscribeToApp(id fsm.AppID, signal wait.Signal) (unsubscribe func()) {
	return n.apps.subscribe(id, signal)
}

// SubscribeToNode notifies signal after each commit that creates orders for the node.
func (n *Notifier) SubscribeToNode(id fsm.NodeID, signal wait.Signal) (unsubscribe func()) {
	return n.nodes.subscribe(id, signal)
}

// SubscribeToEvents notifies signal after each commit that records an event.
func (n *Notifier) SubscribeToEvents(signal wait.Signal) (unsubscribe func()) {
	return n.events.subscribe(struct{}{}, signal)
}

// AwaitFirstEvent returns the sequence number of the first event that this process applied, and
// blocks until there is one. It may be called only once.
func (n *Notifier) AwaitFirstEvent(ctx context.Context) (seq uint64, _ error) {
	select {
	case seq = <-n.firstEventSeq:
		return seq, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// WatchApp calls check with node's committed state, immediately and after each commit that changes
// the app, until check returns true or an error, or ctx ends. Commits wait while check runs.
func (n *Notifier) WatchApp(ctx context.Context, node *raftnode.Node, id fsm.AppID, check func(*fsm.State) (done bool, _ error)) (err error) {
	changed := wait.NewSignal()
	defer n.SubscribeToApp(id, changed)()
	for {
		var done bool
		node.ReadState(func(state *fsm.State) { done, err = check(state) })
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
