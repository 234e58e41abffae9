package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// A waitList holds the dequeued asks that wait for one event, like a condition variable.
// An ask may be in several lists. Waking it does not search them: its entries become
// stale, and are removed lazily.
type waitList struct{ entries []waitEntry }

// A waitEntry is stale when its generation differs from ask.generation, which every
// wake-up increments.
type waitEntry struct {
	ask        *ask
	generation uint64
}

func (e waitEntry) isStale() bool { return e.generation != e.ask.generation }

// isEmpty reports whether l has no entries, not even stale ones.
func (l *waitList) isEmpty() bool { return len(l.entries) == 0 }

func (l *waitList) add(a *ask) {
	if len(l.entries) == cap(l.entries) {
		l.entries = slices.DeleteFunc(l.entries, waitEntry.isStale)
		l.entries = slices.Grow(l.entries, len(l.entries)) // amortizes the scan above
	}
	l.entries = append(l.entries, waitEntry{a, a.generation})
}

func (l *waitList) wakeAll() {
	if l.isEmpty() {
		return
	}
	for _, entry := range l.entries {
		if !entry.isStale() {
			entry.ask.wake()
		}
	}
	l.entries = slices.Delete(l.entries, 0, len(l.entries))
}

// A capacityWaitList waits for free resources on one node, or on any node in a pool.
// Unlike a capacityWaitQueue, it wakes all its asks at once.
type capacityWaitList struct {
	waitList
	minRequired resource.Vector // a lower bound on what each ask requires
}

func (l *capacityWaitList) add(a *ask, required resource.Vector) {
	if l.isEmpty() {
		l.minRequired = required
	}
	l.minRequired = l.minRequired.Min(required)
	l.waitList.add(a)
}

func (l *capacityWaitList) wakeIfFits(free resource.Vector) {
	if !l.isEmpty() && l.minRequired.FitsIn(free) {
		l.wakeAll()
	}
}

// capacityWaitLists has one list for each fitKind. In a shared list, asks that wait for
// a partial fit would lower minRequired, and cause spurious wake-ups of the others.
type capacityWaitLists [2]capacityWaitList

func (l *capacityWaitLists) wakeIfFits(free resource.Vector) {
	l[fullFit].wakeIfFits(free)
	l[partialFit].wakeIfFits(free)
}

// A limitWatchList waits for usage to rise so close to a limit that one of its asks could
// not add a reservation. That ask may then hold quota, or move a reservation, instead.
type limitWatchList struct {
	waitList
	maxAskSize resource.Vector // an upper bound on the next grant to each ask
}

func (l *limitWatchList) add(a *ask) {
	if l.isEmpty() {
		l.maxAskSize = a.grantSize()
	}
	l.maxAskSize = l.maxAskSize.Max(a.grantSize())
	l.waitList.add(a)
}

func (l *limitWatchList) wakeIfLimitReached(limits quota.Limits, allocated resource.Vector) {
	if _, exceeded := limits.FindExceeded(allocated.Add(l.maxAskSize), l.maxAskSize); exceeded {
		l.wakeAll()
	}
}
