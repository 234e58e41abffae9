package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

func TestExchangeSearchSkipsKindsThatCannotMatch(t *testing.T) {
	const positionsPerApp = 1000
	var classes sizeClasses
	var root rankheap.Element[ask]
	apps := []rankheap.Element[ask]{root.NewChild(nil), root.NewChild(nil)}
	apps[1].SetKey(rankheap.Key{ID: 1})
	addCandidate := func(position, cpu int64, hasReservations bool) *ask {
		a := &ask{id: fsm.AskID(position), size: resource.Vector{CPU: cpu}, isWaiting: true, hasReservations: hasReservations}
		a.sizeClass, a.order.waiting = classes.classify(a), apps[position/positionsPerApp].NewChild(a)
		a.order.waiting.SetKey(rankheap.Key{ID: position})
		a.updateWaitingTree()
		return a
	}
	for i := range int64(400) {
		addCandidate(2*i, 1, false)  // smaller than the holder, and without reservations
		addCandidate(2*i+1, 4, true) // larger than the available resources
	}
	expected, holder := addCandidate(1000, 2, false), addCandidate(1001, 2, true)
	findRecipient := func() (recipient *ask, matchCallCount int) {
		query := rankheap.Query[ask]{
			Before: &holder.order.waiting,
			Kinds:  classes.computeCandidateKinds(holder.size, resource.Vector{CPU: 3}),
			Match: func(a *ask) bool {
				matchCallCount++
				return a == expected
			},
		}
		recipient = query.FindFirst(&root)
		return recipient, matchCallCount
	}
	actual, matchCallCount := findRecipient()
	require.Same(t, expected, actual)
	require.Equal(t, 1, matchCallCount)

	// With more sizes than maxSizeClasses, the search may test more asks, but misses none.
	for i := range int64(100) {
		addCandidate(800+i, 10+i, false)
	}
	actual, _ = findRecipient()
	require.Same(t, expected, actual)
}
