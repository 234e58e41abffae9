package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestStopEscalatesFromSIGTERMToSIGKILL(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(o *Options) { o.StopGrace = 50 * time.Millisecond })
	id := f.launchShell("trap '' TERM; echo ready; sleep 600")
	f.waitForLines(id, 1)
	f.runner.Stop(id)
	assert.Equal(t, spec.Exit_CAUSE_STOPPED, f.waitForExit(id).Cause)
	assert.Equal(t, int32(9), f.waitForExit(id).Signal)
}

func TestChildKeepsGracePeriodAfterShellExits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(o *Options) { o.StopGrace = time.Hour })
	id := f.launchShell(`(trap 'sleep 0.1; echo saved; exit' TERM; echo ready; while :; do sleep 0.01; done) 2>/dev/null & wait`)
	f.waitForLines(id, 1)
	f.runner.Stop(id)
	assert.Equal(t, int32(15), f.waitForExit(id).Signal)
	assert.Equal(t, "ready\nsaved\n", f.readOutput(id))
}

func TestStopAfterExitKeepsExitStatus(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for range 10 {
		id := f.launchShell("echo $$")
		f.waitForProcessExit(f.waitForPIDs(id, 1)...)
		f.runner.Stop(id)
		require.True(t, f.waitForExit(id).Succeeded(), f.waitForExit(id))
	}
}

func TestStopCancelsFileFetch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.launchShell("echo ran", func(l *api.Launch) { l.Files = []*api.FileRef{{Name: "f", Sha256: make([]byte, 32)}} })
	require.Eventually(t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.fetchCount > 2
	}, testTimeout, pollInterval, "the fetch must be retried while the leader is unavailable")
	f.runner.Stop(id)
	assert.Equal(t, spec.Exit_CAUSE_STOPPED, f.waitForExit(id).Cause)
	assert.Empty(t, f.readOutput(id))
}

// withAndWithoutCgroups runs test twice: with cgroups if the machine provides them, and with
// cgroups disabled.
func withAndWithoutCgroups(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can track a process that leaves its process group")
	}
	t.Run("machine default", func(t *testing.T) {
		t.Parallel()
		test(t, newFixture(t))
	})
	t.Run("without cgroups", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, func(o *Options) {
			// Make the cgroup file unwritable. The supervisor does not use a cgroup that it cannot
			// record.
			dir, err := openDirectory(o.Dir, o.Log)
			require.NoError(t, err)
			defer dir.close()
			require.NoError(t, os.MkdirAll(dir.join("supervisor", "cgroup"), 0o700))
		})
		require.False(t, f.node.EnforcesLimits)
		test(t, f)
	})
}

// daemonsScript starts three daemons that keep the task's pipes open, and prints their PIDs. The
// first is a plain background process, the second has its own session, and the third also has an
// empty environment.
const daemonsScript = `
	for detach in '' setsid 'setsid env -i'; do
		mkfifo pid
		($detach /bin/sh -c 'echo $$ >pid; exec /bin/sleep 600' &)
		cat pid; rm pid
	done
`

func TestDaemonizedDescendantsAreKilled(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, f *fixture) {
		t.Helper()
		stopped := f.launchShell(daemonsScript + "sleep 600")
		stoppedPIDs := f.waitForPIDs(stopped, 3)
		time.Sleep(20 * time.Millisecond) // process start times have a resolution of 10 ms

		exited := f.launchShell(daemonsScript)
		f.waitForSuccess(exited)
		assert.False(t, slices.ContainsFunc(f.waitForPIDs(exited, 3)[:2], isAlive))
		for _, pid := range stoppedPIDs {
			assert.True(t, isAlive(pid), "the processes of another task must not be killed")
		}

		f.runner.Stop(stopped)
		f.waitForExit(stopped)
		assert.False(t, slices.ContainsFunc(append(stoppedPIDs, f.waitForPIDs(exited, 3)...), isAlive))
	})
}

func TestStopTasksKillsOrphansOfDeadSupervisor(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, f *fixture) {
		t.Helper()
		id := f.launchShell("echo $$; env -i /bin/sleep 600 & echo $!; setsid sleep 600 & echo $!; wait")
		pids := f.waitForPIDs(id, 3)
		supervisorPID := f.supervisorPID()
		f.stopAgent()
		require.NoError(t, syscall.Kill(supervisorPID, syscall.SIGKILL))
		f.waitForProcessExit(supervisorPID)
		_, err := StopTasks(f.options.Dir)
		require.NoError(t, err)
		f.waitForProcessExit(pids...)
	})
}

func TestDroppedTasksExitBeforeNewTasksStart(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, f *fixture) {
		t.Helper()
		dropped := f.launchShell("trap '' TERM; echo $$; setsid sleep 600 & echo $!; wait")
		pids := f.waitForPIDs(dropped, 2)
		f.runner.Drop(dropped)
		// A zombie may remain, but it has no /proc/PID/exe.
		f.waitForSuccess(f.launchShell(fmt.Sprintf("! test -e /proc/%d/exe && ! test -e /proc/%d/exe", pids[0], pids[1])))
		assert.NoFileExists(t, filepath.Join(f.options.Dir, "supervisor", "tasks", "app-1.1.1"))
	})
}
