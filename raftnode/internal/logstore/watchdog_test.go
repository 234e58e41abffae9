package logstore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

func TestHungWriteStopsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, fail := context.WithCancelCause(t.Context())
		store := &Store{dir: "DIR", fail: fail, activeWrites: map[*time.Time]struct{}{}}
		go store.RunWatchdog(ctx)
		simulateWrite := func(duration time.Duration) error {
			return store.monitorLogWrite(func() error {
				_ = wait.Sleep(ctx, duration)
				return nil
			})
		}
		for range 5 {
			require.NoError(t, simulateWrite(writeTimeout-time.Second))
		}
		require.NoError(t, ctx.Err(), "a write shorter than writeTimeout stopped the server")
		require.NoError(t, simulateWrite(2*writeTimeout))
		require.ErrorContains(t, context.Cause(ctx), "has hung for 20s")
	})
}
