package agent

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func withWatchdog(killTimeout time.Duration) func(*Options) {
	return func(o *Options) {
		o.watchdog = supervisor.Watchdog{PingInterval: 20 * time.Millisecond, ResponseTimeout: 200 * time.Millisecond, KillTimeout: killTimeout}
	}
}

// recordHealth returns a channel of the node's current reason for being unhealthy, and of each change.
func (f *fixture) recordHealth() <-chan string {
	reasons := make(chan string, 1000)
	f.runner.health.subscribe(func(reason string) { reasons <- reason })
	return reasons
}

// waitForHealth receives from reasons until the node is healthy, or has an unresponsive supervisor.
func (f *fixture) waitForHealth(reasons <-chan string, healthy bool) {
	f.t.Helper()
	for timeout := time.After(testTimeout); ; {
		select {
		case reason := <-reasons:
			if healthy && reason == "" || !healthy && strings.Contains(reason, "supervisor has not responded") {
				return
			}
		case <-timeout:
			require.FailNow(f.t, "the node's health did not change", "expected healthy: %t", healthy)
		}
	}
}

func TestStoppedSupervisorIsResumedWithoutLoss(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withWatchdog(time.Hour))
	survivor, stopped := f.launchShell("echo $$; exec sleep 600"), f.launchShell("echo $$; exec sleep 600")
	survivorPID, supervisorPID, reasons := f.waitForPIDs(survivor, 1)[0], f.supervisorPID(), f.recordHealth()
	f.waitForPIDs(stopped, 1)

	require.NoError(t, syscall.Kill(supervisorPID, syscall.SIGSTOP))
	f.runner.Stop(stopped)
	launched := f.launchShell("true")
	// This duplicate request exceeds the socket's buffer, and must not block the watchdog.
	f.runner.supervisor.StartTask(&supervisor.TaskSpec{ID: survivor, Name: strings.Repeat("x", 1<<20)})
	f.waitForHealth(reasons, false)
	f.waitForHealth(reasons, true)
	assert.Equal(t, spec.Exit_CAUSE_STOPPED, f.waitForExit(stopped).Cause)
	f.waitForSuccess(launched)

	// The supervisor is also resumed if it stopped while there was no agent.
	f.stopAgent()
	require.NoError(t, syscall.Kill(supervisorPID, syscall.SIGSTOP))
	f.startAgent()
	assert.Equal(t, supervisorPID, f.supervisorPID())
	assert.True(t, isAlive(survivorPID))
}

func TestHungSupervisorIsReplaced(t *testing.T) {
	t.Parallel()
	f, otherAgent := newFixture(t, withWatchdog(2*time.Second)), newFixture(t)
	exited := f.launchShell("exit 3")
	f.waitForExit(exited)
	releaseFile := filepath.Join(t.TempDir(), "release")
	id := f.launch([]string{"sh", "-c", `echo $$; until test -e "$0"; do sleep 0.01; done; echo more; exec sleep 600`, releaseFile})
	taskPID, supervisorPID, reasons := f.waitForPIDs(id, 1)[0], f.supervisorPID(), f.recordHealth()

	// Opening a FIFO with no reader blocks, like a write to a hung disk.
	segmentPath := filepath.Join(supervisor.OutputDir(f.options.Dir), "app-1", "0000000000000000")
	require.NoError(t, os.Remove(segmentPath))
	require.NoError(t, syscall.Mkfifo(segmentPath, 0o600))
	require.NoError(t, os.WriteFile(releaseFile, nil, 0o600))
	f.waitForHealth(reasons, false)

	exit := f.waitForExit(id)
	assert.Equal(t, spec.Exit_CAUSE_LOST, exit.Cause)
	assert.Contains(t, exit.Message, "did not respond for 2s")
	f.waitForProcessExit(taskPID, supervisorPID)
	f.waitForHealth(reasons, true)
	require.NoError(t, os.Remove(segmentPath))
	assert.Equal(t, "again\n", f.waitForSuccess(f.launchShell("echo again")))
	assert.True(t, isAlive(otherAgent.supervisorPID()))

	f.stopAgent()
	f.startAgent()
	assert.Equal(t, int32(3), f.waitForExit(exited).Code)
}

func TestHangAtStartup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, withWatchdog(time.Hour))
	id := f.launchShell("echo $$; exec sleep 600")
	taskPID, supervisorPID := f.waitForPIDs(id, 1)[0], f.supervisorPID()
	f.stopAgent()

	// The supervisor serves one connection at a time, so this one withholds the next Handshake.
	blocker, err := net.Dial("unix", filepath.Join(f.options.Dir, "supervisor", "socket"))
	require.NoError(t, err)
	defer time.AfterFunc(testTimeout, func() { _ = blocker.Close() }).Stop()
	defer func() { _ = blocker.Close() }()

	f.options.watchdog.HandshakeTimeout = 300 * time.Millisecond
	f.startAgent()
	require.NotEqual(t, supervisorPID, f.supervisorPID())
	assert.Equal(t, spec.Exit_CAUSE_LOST, f.waitForExit(id).Cause)
	f.waitForProcessExit(taskPID, supervisorPID)
	f.waitForSuccess(f.launchShell("true"))
}
