package watch

import (
	"runtime"
	"slices"
	"sync"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// notifyBatchSize is how many subscriber lists are notified before yielding the processor. If
// thousands of streams became runnable at once, the proposer and Raft goroutines would be scheduled
// behind all of them. A stream that is notified late also sends more in one message.
const notifyBatchSize = 32

// subscriptions holds the subscribers of each ID. The zero value is ready to use.
type subscriptions[ID comparable] struct {
	mu    sync.Mutex
	lists map[ID]*subscriberList
	// pending is the FIFO queue of lists to notify. Whenever mu is unlocked and pending is not empty,
	// a drainPending goroutine is running.
	pending []*subscriberList
}

// A subscriberList holds the subscribers of one ID.
type subscriberList struct {
	signals   []wait.Signal
	isPending bool // whether it is in subscriptions.pending
}

func (s *subscriptions[ID]) subscribe(id ID, signal wait.Signal) (unsubscribe func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lists == nil {
		s.lists = map[ID]*subscriberList{}
	}
	if s.lists[id] == nil {
		s.lists[id] = &subscriberList{}
	}
	list := s.lists[id]
	list.signals = append(list.signals, signal)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		list.signals = slices.DeleteFunc(list.signals, func(other wait.Signal) bool { return other == signal })
		if len(list.signals) == 0 {
			delete(s.lists, id)
		}
	}
}

// notify queues the subscribers of ids. Unless a backlog is being drained, it notifies the first
// batch itself.
func (s *subscriptions[ID]) notify(ids []ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isDraining := len(s.pending) > 0
	for _, id := range ids {
		if list := s.lists[id]; list != nil && !list.isPending {
			list.isPending, s.pending = true, append(s.pending, list)
		}
	}
	if !isDraining && s.notifyBatchLocked() {
		go s.drainPending()
	}
}

func (s *subscriptions[ID]) drainPending() {
	for more := true; more; {
		runtime.Gosched()
		s.mu.Lock()
		more = s.notifyBatchLocked()
		s.mu.Unlock()
	}
}

func (s *subscriptions[ID]) notifyBatchLocked() (more bool) {
	batch := s.pending[:min(notifyBatchSize, len(s.pending))]
	for _, list := range batch {
		list.isPending = false
		for _, signal := range list.signals {
			signal.Notify()
		}
	}
	s.pending = s.pending[len(batch):]
	return len(s.pending) > 0
}
