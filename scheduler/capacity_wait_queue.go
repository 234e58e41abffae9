package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// A capacityWaitQueue holds the asks of one size class that wait for free resources on
// any node in one pool. It avoids a thundering herd: thousands of asks may be waiting,
// while a container that ends frees enough for only a few.
//
// Freed resources therefore wake no ask directly. They only signal the queue. While it
// is signaled, Scheduler.step wakes its asks one at a time, each at the moment when it
// would have been first had they all been woken. The signal is cleared once the
// resources are exhausted, so the remaining asks are never examined.
//
// An ask can wait in two roles, one for each order that it can be dequeued from:
//
//   - An ask from the holder order is a child of holders. That element is itself in the
//     holder order, with the key of its first child, and is blocked unless signaled.
//   - An ask from the runnable tree is enqueued in the capacityWait tree, which all
//     queues share, and is tagged with the kind of its queue.
type capacityWaitQueue struct {
	pool        *nodePool
	sizeClass   int
	fit         fitKind
	minRequired resource.Vector // a lower bound on what each ask requires

	holders    rankheap.Element[ask]
	kind       rankheap.KindMask // one bit, which is not unique if there are over 64 queues
	askCount   int               // the number of its asks in the capacityWait tree
	isSignaled bool
}

// capacityWaitQueues is the state that all the queues share. Each queue is stored in
// its nodePool.
type capacityWaitQueues struct {
	holderOrder  *rankheap.Element[ask] // points to waitSets.holderOrder
	createdCount int
	signaled     []*capacityWaitQueue
	// searchBudget is how many more search steps wakeNextAsk may spend before it would
	// have been cheaper to wake all the asks of the signaled queues.
	searchBudget int
}

// searchStepsPerWakeup is about how many search steps cost as much as a spurious wake-up.
const searchStepsPerWakeup = 32

func (q *capacityWaitQueue) isEmpty() bool { return q.askCount == 0 && q.holders.IsEmpty() }

// addHolder adds an ask that has been dequeued from the holder order.
func (q *capacityWaitQueue) addHolder(holder *ask) {
	holder.holderWaitQueue = q
	holder.holderElement.SetParent(&q.holders)
	holder.holderElement.SetEnqueued(true)
}

// addAsk adds an ask that is being dequeued from the runnable tree.
func (q *capacityWaitQueue) addAsk(a *ask) {
	a.runnableWaitQueue = q
	q.askCount++
	a.order.capacityWait.EnqueueWithKind(q.kind)
}

func (a *ask) leaveCapacityWaitQueues() {
	if q := a.holderWaitQueue; q != nil {
		a.holderElement.SetEnqueued(false)
		a.holderElement.SetParent(q.holders.Parent())
		a.holderWaitQueue = nil
	}
	if q := a.runnableWaitQueue; q != nil {
		a.order.capacityWait.SetEnqueued(false)
		a.runnableWaitQueue = nil
		q.askCount--
	}
}

func (q *capacityWaitQueue) clearSignal() {
	q.isSignaled = false
	q.holders.SetBlocked(true)
}

// prepareQueue returns the queue in which the ask should wait for required, creating it
// if necessary and lowering its minRequired. It returns nil if that queue is signaled:
// the ask has just been unable to use those resources, and would be woken for them
// forever.
func (c *capacityWaitQueues) prepareQueue(a *ask, fit fitKind, required resource.Vector) *capacityWaitQueue {
	pool := a.pool
	i := slices.IndexFunc(pool.waitQueues, func(q *capacityWaitQueue) bool { return q.sizeClass == a.sizeClass && q.fit == fit })
	if i < 0 {
		q := &capacityWaitQueue{
			pool: pool, sizeClass: a.sizeClass, fit: fit,
			holders: c.holderOrder.NewChild(nil), kind: 1 << (c.createdCount % 64),
		}
		q.clearSignal()
		i, pool.waitQueues = len(pool.waitQueues), append(pool.waitQueues, q)
		c.createdCount++
	}
	q := pool.waitQueues[i]
	if c.recheckSignal(q) {
		return nil
	}
	if q.isEmpty() {
		q.minRequired = required
	}
	q.minRequired = q.minRequired.Min(required)
	return q
}

// signalQueue signals q, which must not be signaled already.
func (c *capacityWaitQueues) signalQueue(q *capacityWaitQueue) {
	q.isSignaled, c.signaled = true, append(c.signaled, q)
	c.searchBudget += q.askCount * searchStepsPerWakeup
	q.holders.SetKey(q.holders.First().Key())
	q.holders.SetBlocked(false)
}

// recheckSignal clears the signal of q if its minRequired no longer fits on any node,
// and reports whether q is still signaled.
func (c *capacityWaitQueues) recheckSignal(q *capacityWaitQueue) bool {
	if q.isSignaled && q.pool.findBest(q.minRequired, nil) == nil {
		q.clearSignal()
		c.signaled = slices.DeleteFunc(c.signaled, func(other *capacityWaitQueue) bool { return other == q })
	}
	return q.isSignaled
}

// clearSignals clears every signal, once no ask can use the remaining free resources.
func (c *capacityWaitQueues) clearSignals() {
	for _, q := range c.signaled {
		q.clearSignal()
	}
	c.signaled, c.searchBudget = c.signaled[:0], 0
}

// wakeHolder handles a holder that is first in the holder order through its signaled
// queue. It wakes holder if it really is first and the resources are still free.
func (c *capacityWaitQueues) wakeHolder(holder *ask) {
	switch q, key := holder.holderWaitQueue, holder.holderElement.Key(); {
	case q.holders.Key() != key:
		// The queue still had the key of an earlier holder that has left it.
		q.holders.SetKey(key)
	case c.recheckSignal(q):
		holder.wake()
	}
}

// wakeNextAsk looks for the first ask of a signaled queue that precedes every runnable
// ask, and reports whether there is one. If so, it wakes that ask, or clears the signal
// if the resources are exhausted. root is the root queue's order.
func (c *capacityWaitQueues) wakeNextAsk(root *orderElements) bool {
	query := rankheap.Query[ask]{Match: func(a *ask) bool { return a.runnableWaitQueue.isSignaled }}
	for _, q := range c.signaled {
		if q.askCount > 0 {
			query.Kinds |= q.kind
		}
	}
	if query.Kinds == 0 {
		return false
	}
	if c.searchBudget <= 0 {
		return wakeAllSignaledAsks(root, query.Kinds)
	}
	if !root.runnable.IsEmpty() {
		query.Before = &root.runnable.First().Item().order.capacityWait
	}
	a := query.FindFirst(&root.capacityWait)
	c.searchBudget -= len(c.signaled) + query.StepCount
	if a != nil && c.recheckSignal(a.runnableWaitQueue) {
		a.wake()
	}
	return a != nil
}

// wakeAllSignaledAsks wakes the asks in the capacityWait tree whose queues are signaled,
// and reports whether there were any. kinds must include the kinds of those queues.
func wakeAllSignaledAsks(root *orderElements, kinds rankheap.KindMask) bool {
	var asks []*ask
	query := rankheap.Query[ask]{Kinds: kinds, Match: func(a *ask) bool {
		if a.runnableWaitQueue.isSignaled {
			asks = append(asks, a)
		}
		return false // so that the query visits every ask
	}}
	query.FindFirst(&root.capacityWait)
	for _, a := range asks {
		a.wake()
	}
	return asks != nil
}
