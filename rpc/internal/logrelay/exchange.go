package logrelay

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
)

// An exchange matches one kind of order to the agents' replies. The zero value is ready to use.
type exchange[Order, Reply any] struct {
	mu      sync.Mutex
	pending map[uint64]pendingOrder[Reply] // by the order's ID
}

type pendingOrder[Reply any] struct {
	nodeName string
	reply    chan Reply
}

// register assigns orderID, and returns the channel of the node's reply to that order.
func (e *exchange[Order, Reply]) register(nodeName string, orderID *uint64) (_ <-chan Reply, unregister func()) {
	// The ID is random so that a reply to an earlier leader's order matches no pending order.
	id, reply := rand.Uint64(), make(chan Reply, 1)
	*orderID = id
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending == nil {
		e.pending = map[uint64]pendingOrder[Reply]{}
	}
	e.pending[id] = pendingOrder[Reply]{nodeName, reply}
	return reply, func() { e.remove(id) }
}

// send puts order in queue, which belongs to session, and waits for the reply.
func (*exchange[Order, Reply]) send(ctx context.Context, session *liveness.AgentSession, queue chan<- Order, order Order, reply <-chan Reply, timeout time.Duration) (none Reply, _ error) {
	for expired := time.After(timeout); ; {
		select {
		case queue <- order:
			queue = nil // disables this case
			session.Wake.Notify()
		case value := <-reply:
			return value, nil
		case <-session.Context.Done():
			return none, errNodeUnreachable
		case <-expired:
			return none, errNodeUnreachable
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
	}
}

// deliver passes on an agent's reply. It is discarded if the order has been abandoned, or was sent to
// a node that agent may not run.
func (e *exchange[Order, Reply]) deliver(agent identity.Identity, orderID uint64, reply Reply) {
	if order, ok := e.remove(orderID); ok && agent.MayRunNode(order.nodeName) {
		order.reply <- reply
	}
}

func (e *exchange[Order, Reply]) remove(orderID uint64) (pendingOrder[Reply], bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	order, ok := e.pending[orderID]
	delete(e.pending, orderID)
	return order, ok
}
