package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func setFenced(launch *api.Launch) { launch.Task.Fenced = true }

// writerScript prints lines from a child of the task's main process.
const writerScript = `(while :; do echo line; sleep 0.01; done) & wait`

func (f *fixture) grantLease(duration time.Duration) {
	f.runner.SetLease(f.runner.ReadClock(), duration)
}

// waitForSupervisorLog waits for text in the supervisor's log, and then empties the log.
func (f *fixture) waitForSupervisorLog(text string) {
	f.t.Helper()
	path := filepath.Join(f.options.Dir, "supervisor", "log")
	require.Eventually(f.t, func() bool {
		log, _ := os.ReadFile(path)
		return strings.Contains(string(log), text)
	}, testTimeout, pollInterval, text)
	require.NoError(f.t, os.Truncate(path, 0))
}

// waitForMoreLines waits until the task has printed count more lines.
func (f *fixture) waitForMoreLines(id client.TaskID, count int) {
	f.t.Helper()
	f.waitForLines(id, strings.Count(f.readOutput(id), "\n")+count)
}

func TestFencedTasksRunOnlyUnderLease(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	kept, replaced, unfenced := f.launchShell(writerScript, setFenced), f.launchShell(writerScript, setFenced), f.launchShell(writerScript)
	f.waitForMoreLines(unfenced, 5)
	require.Empty(t, f.readOutput(kept), "a fenced task must not start without a lease")
	f.grantLease(time.Hour)
	f.waitForMoreLines(kept, 1)
	f.waitForMoreLines(replaced, 1)

	// The lease expires while there is no agent.
	f.grantLease(100 * time.Millisecond)
	f.stopAgent()
	f.waitForSupervisorLog("frozen_tasks=2")
	f.startAgent()
	f.waitForMoreLines(unfenced, 3)
	keptOutput, replacedOutput := f.readOutput(kept), f.readOutput(replaced)
	f.waitForMoreLines(unfenced, 10)
	require.Equal(t, keptOutput, f.readOutput(kept))

	f.runner.Drop(replaced)
	f.grantLease(time.Hour)
	f.waitForSupervisorLog("thawed_tasks=1")
	f.waitForMoreLines(kept, 3)
	f.waitForExit(replaced)
	require.Equal(t, replacedOutput, f.readOutput(replaced))
}

func TestTimeoutExcludesFrozenTime(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	f := newFixture(t)
	setTimeout := func(launch *api.Launch) { launch.Task.TimeoutMs = timeout.Milliseconds() }
	f.grantLease(time.Hour)
	start := time.Now()
	fenced := f.launchShell(writerScript, setFenced, setTimeout)
	f.waitForMoreLines(fenced, 1)
	f.grantLease(time.Nanosecond)
	f.waitForSupervisorLog("frozen_tasks=1")

	unfenced := f.launchShell(writerScript, setTimeout)
	require.Equal(t, spec.Exit_CAUSE_TIMED_OUT, f.waitForExit(unfenced).Cause)
	f.grantLease(time.Hour)
	f.waitForSupervisorLog("thawed_tasks=1")
	require.Equal(t, spec.Exit_CAUSE_TIMED_OUT, f.waitForExit(fenced).Cause)
	require.Greater(t, time.Since(start), 2*timeout, "it was frozen for as long as the other task ran")
}

func TestStopDoesNotResumeFrozenTask(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(options *Options) { options.StopGrace = 200 * time.Millisecond })
	f.grantLease(time.Hour)
	id := f.launchShell(`trap 'echo resumed' TERM; echo ready; while :; do sleep 0.01; done`, setFenced)
	f.waitForLines(id, 1)
	f.grantLease(time.Nanosecond)
	f.waitForSupervisorLog("frozen_tasks=1")

	f.runner.Stop(id)
	require.Equal(t, spec.Exit_CAUSE_STOPPED, f.waitForExit(id).Cause)
	require.Equal(t, "ready\n", f.readOutput(id))
}
