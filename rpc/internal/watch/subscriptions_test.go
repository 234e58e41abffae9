package watch

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

func TestNotifyReachesSubscribersBeyondFirstBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s subscriptions[int]
		signals, ids := make([]wait.Signal, 10*notifyBatchSize), make([]int, 10*notifyBatchSize)
		for id := range signals {
			signals[id], ids[id] = wait.NewSignal(), id
			defer s.subscribe(id, signals[id])()
		}
		unrelated, unsubscribed := wait.NewSignal(), wait.NewSignal()
		defer s.subscribe(-1, unrelated)()
		s.subscribe(ids[len(ids)-1], unsubscribed)()

		for range 3 {
			s.notify(ids[:len(ids)/2])
			s.notify(ids)
			synctest.Wait()
			for _, signal := range signals {
				require.Len(t, signal, 1)
				<-signal
			}
		}
		require.Empty(t, unrelated)
		require.Empty(t, unsubscribed)
	})
}
