package scheduler

import "github.com/bobbin-sched/bobbin/fsm"

// An instantList holds the items that were added at one value of the cluster's clock.
// They expire as soon as the clock advances.
type instantList[T any] struct {
	items   []T
	addedAt fsm.Time
}

// add appends item, discarding any expired items.
func (l *instantList[T]) add(now fsm.Time, item T) {
	l.items, l.addedAt = append(l.itemsAt(now), item), now
}

// itemsAt returns the items that were added at now.
func (l *instantList[T]) itemsAt(now fsm.Time) []T {
	if l.addedAt != now {
		return l.items[:0]
	}
	return l.items
}

// takeExpired removes and returns the items that were added before now. The result is
// valid until the next add.
func (l *instantList[T]) takeExpired(now fsm.Time) (expired []T) {
	if l.addedAt != now {
		expired, l.items = l.items, l.items[:0]
	}
	return expired
}
