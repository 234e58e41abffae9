package supervisor

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain runs the supervisor when Connect starts the test binary as `agent supervise`.
func TestMain(m *testing.M) {
	if len(os.Args) < 5 || os.Args[2] != "supervise" {
		os.Exit(m.Run())
	}
	if err := Serve(context.Background(), os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would sleep for a second under the race detector
}

func TestProbeTaskChecksSupervisorWithoutPing(t *testing.T) {
	dir, changes := t.TempDir(), make(chan error, 1000)
	conn, err := Connect(t.Context(), dir, Watchdog{
		PingInterval: 10 * time.Millisecond, ResponseTimeout: 100 * time.Millisecond, OnChange: func(err error) { changes <- err },
	})
	require.NoError(t, err)
	conn.Capabilities = nil // as in the first release
	done := make(chan struct{})
	go func() {
		defer close(done)
		for update, err := conn.Receive(); err == nil; update, err = conn.Receive() {
			assert.Empty(t, update.Ended)
			assert.False(t, update.Pong)
		}
	}()

	// In the second round, only a probe can be the response.
	for range 2 {
		require.NoError(t, syscall.Kill(conn.PID, syscall.SIGSTOP))
		require.ErrorContains(t, <-changes, "has not responded")
		require.NoError(t, <-changes)
	}
	conn.Close()
	<-done

	conn, err = Connect(t.Context(), dir, Watchdog{})
	require.NoError(t, err)
	assert.Empty(t, conn.Tasks)
	require.NoError(t, conn.Shutdown())
}
