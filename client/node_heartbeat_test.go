package client

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

func TestHeartbeatIsDueOnlyAfterIdleInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dueSignal := wait.NewSignal()
		heartbeat := newHeartbeatTimer(dueSignal)
		measureNextHeartbeat := func() time.Duration {
			start := time.Now()
			<-dueSignal
			require.True(t, heartbeat.takeHeartbeat(false))
			return time.Since(start)
		}
		heartbeat.setInterval(5 * time.Second)
		require.Equal(t, 5*time.Second, measureNextHeartbeat())
		require.False(t, heartbeat.takeHeartbeat(false), "only one heartbeat is due per interval")

		for range 10 {
			time.Sleep(3 * time.Second)
			require.False(t, heartbeat.takeHeartbeat(true))
		}
		require.Empty(t, dueSignal)
		require.Equal(t, 5*time.Second, measureNextHeartbeat())

		heartbeat.setInterval(time.Second)
		require.Equal(t, time.Second, measureNextHeartbeat())
		heartbeat.setInterval(0)
		time.Sleep(2 * time.Hour)
		require.Empty(t, dueSignal)
	})
}
