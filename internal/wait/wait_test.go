package wait_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

func TestSleepReturnsCancellationCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("shutting down")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		require.NoError(t, wait.Sleep(ctx, time.Second))
		require.ErrorIs(t, wait.Sleep(ctx, time.Hour), cause)
	})
}

func TestPollRetriesUntilSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attemptCount := 0
		require.NoError(t, wait.Poll(t.Context(), time.Second, wait.Forever, func(context.Context) error {
			if attemptCount++; attemptCount < 3 {
				return errors.New("not ready")
			}
			return nil
		}))
		require.Equal(t, 3, attemptCount)
	})
}

func TestPollReturnsLastErrorBeforeTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notReady, attemptCount := errors.New("not ready"), 0
		err := wait.Poll(t.Context(), time.Second, time.Minute, func(ctx context.Context) error {
			if attemptCount++; attemptCount == 1 {
				return notReady
			}
			return wait.Sleep(ctx, time.Hour)
		})
		require.ErrorIs(t, err, notReady)
	})
}

func TestSignalCoalescesNotifications(t *testing.T) {
	signal := wait.NewSignal()
	signal.Notify()
	signal.Notify()
	require.Len(t, signal, 1)
}

func TestBroadcastWakesOnlyCurrentWaiters(t *testing.T) {
	isClosed := func(changed <-chan struct{}) bool {
		select {
		case <-changed:
			return true
		default:
			return false
		}
	}
	var broadcast wait.Broadcast
	first, second := broadcast.Changed(), broadcast.Changed()
	broadcast.Notify()
	require.True(t, isClosed(first))
	require.True(t, isClosed(second))
	require.False(t, isClosed(broadcast.Changed()))
}
