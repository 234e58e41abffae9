package job_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestEachIndexRunsOnceAcrossThreeFailovers(t *testing.T) {
	t.Parallel()
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(2)})}
	dir := t.TempDir()
	// Each batch of 100 tasks blocks on a gate file that is created after the previous leader kill,
	// so all three kills occur during the job.
	run := startBackgroundCommand(t, cluster, buildRunArgs(recordRunScript+`echo $BOBBIN_TASK_INDEX; until [ -e "$DIR/$((BOBBIN_TASK_INDEX / 100))" ]; do sleep 0.02; done`,
		"-n", "400", "--env", "DIR="+dir)...)
	for batch, gate := range []string{"0", "1", "2", "3"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, gate), nil, 0o600))
		if gate != "3" {
			waitUntil(t, func() bool { return len(readRunCounts(t, dir)) > 100*batch+20 })
			cluster.KillLeader(t)
			cluster.Restart(t)
		}
	}
	require.NoError(t, run.Wait(), run.stderr.String())
	assert.Equal(t, newSingleRunCounts(400), readRunCounts(t, dir))
	assert.Equal(t, newSingleRunCounts(400), countIndexes(t, run.stdout.String()), "each index must appear once in the output")
	counters := getAppInfo(t, cluster, run.waitForAppID(t)).Counters
	assert.True(t, counters.EqualVT(&spec.Counters{Granted: 400, Completed: 400}), "%v", counters)
	cluster.MustRun(t, "cluster", "verify")
}

func TestPreemptedAndLostTasksRunAgain(t *testing.T) {
	t.Parallel()
	// Lowering node_expiry later would wait for the leases that were granted with the default.
	config := spec.DefaultConfig()
	config.Settings.NodeExpiryMs = 3000
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Resources: "cpu=2,memory=8GiB"}}, Queues: config})}
	dir := t.TempDir()
	queueFile := filepath.Join(dir, "queues.yaml")
	require.NoError(t, os.WriteFile(queueFile, []byte(
		"settings: {preemption_grace: 100ms, node_expiry: 3s}\nqueues: [{name: default}, {name: prod, guaranteed: 50%, preempt_after: 100ms}]\n"), 0o600))
	cluster.MustRun(t, "queue", "apply", queueFile)

	run := startBackgroundCommand(t, cluster, buildRunArgs(recordRunScript+waitForGateScript, "-n", "2", "--queue", "default", "--env", "DIR="+dir)...)
	waitUntil(t, func() bool { return len(readRunCounts(t, dir)) == 2 })
	cluster.MustRun(t, "run", "--queue", "prod", "true")
	run.stderr.waitForMatch(t, "was preempted.*prod; it will run again")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	require.NoError(t, run.Wait())
	assert.Contains(t, run.stderr.String(), ", 1 preempted")
	assert.Equal(t, 3, readRunCounts(t, dir)[0]+readRunCounts(t, dir)[1])

	require.NoError(t, os.WriteFile(queueFile, []byte("settings: {node_expiry: 1s}\nqueues: [{name: default}]\n"), 0o600))
	cluster.MustRun(t, "queue", "apply", queueFile)
	dir = t.TempDir()
	run = startBackgroundCommand(t, cluster, buildRunArgs(recordRunScript+waitForGateScript, "--env", "DIR="+dir)...)
	waitUntil(t, func() bool { return readRunCounts(t, dir)[0] > 0 })
	agent := cluster.Process("agent-1")
	agent.Freeze()
	defer agent.Thaw()
	run.stderr.waitForMatch(t, "task 0 on agent-1 was lost.*; it will run again")
	agent.Thaw()
	waitUntil(t, func() bool { return readRunCounts(t, dir)[0] > 1 })
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	assert.NoError(t, run.Wait())
	assert.NotContains(t, run.stderr.String(), "missing")

	run = startBackgroundCommand(t, cluster, buildRunArgs(`echo started; exec sleep 600`)...)
	run.stdout.waitForMatch(t, "started")
	agent.Kill()
	run.stderr.waitForMatch(t, "was lost")
	require.NoError(t, run.Process.Signal(syscall.SIGINT))
	require.Error(t, run.Wait())
	assert.Contains(t, run.stderr.String(), "1 lost; some output is missing")
}

func (cluster fixture) testDetachedFailure(t *testing.T) {
	t.Parallel()
	output := cluster.MustRun(t, buildRunArgs(`echo last output; [ $BOBBIN_TASK_INDEX != 1 ]`, "-n", "3", "--detach")...)
	require.Regexp(t, `^app-\d+\n$`, output)
	app := strings.TrimSpace(output)
	assert.Equal(t, 1, cluster.Run(t, "app", "wait", app).Code)
	assert.Contains(t, cluster.MustRun(t, "app", "show", app), "1 of 3 tasks failed: index 1")
	assert.Contains(t, cluster.Run(t, "app", "logs", app).Stderr, "  | last output\n"+app+": 2 of 3 tasks succeeded")
	assert.EqualValues(t, 1, getAppInfo(t, cluster, app).Attempts)
}

// A masterTracker follows the successive masters of a detached job, using the line that each logs
// when it starts.
type masterTracker struct {
	logs      *backgroundCommand
	seenCount int
}

func startMasterTracker(t *testing.T, cluster fixture, app string) *masterTracker {
	t.Helper()
	tracker := &masterTracker{logs: startBackgroundCommand(t, cluster, "app", "logs", "-f", app)}
	t.Cleanup(func() { _ = tracker.logs.Wait() }) // the command exits when the app or the test ends
	return tracker
}

// waitForNextMaster returns the process ID and node of the next master that starts.
func (tracker *masterTracker) waitForNextMaster(t *testing.T) (pid int, node string) {
	t.Helper()
	tracker.seenCount++
	match := tracker.logs.stderr.waitForMatch(t, fmt.Sprintf(`(?s)(?:.*?its master is process (\d+) on (\S+)\n){%d}`, tracker.seenCount))
	return parseInt(t, match[1]), match[2]
}

// newExitCondition returns a condition that is true once process pid no longer exists.
func newExitCondition(pid int) func() bool {
	return func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }
}

func (cluster fixture) testDetachedAttemptLimit(t *testing.T) {
	t.Parallel()
	app := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(`echo "pid $$."; exec sleep 600`, "--detach")...))
	masters := startMasterTracker(t, cluster, app)
	taskPID := parseInt(t, masters.logs.stdout.waitForMatch(t, `pid (\d+)\.`)[1])
	for range 3 {
		pid, _ := masters.waitForNextMaster(t)
		require.False(t, newExitCondition(taskPID)())
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	assert.Equal(t, 1, cluster.Run(t, "app", "wait", app).Code)
	assert.True(t, newExitCondition(taskPID)())
	assert.EqualValues(t, 3+1, getAppInfo(t, cluster, app).Counters.Granted)
}

func TestMasterOnLostNodeIsReplacedAndFenced(t *testing.T) {
	t.Parallel()
	// Only agent-1 has enough memory for a master, until agent-2 is resized. Tasks run on agent-2.
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Resources: "cpu=0,memory=1GiB"}, {Resources: "cpu=2,memory=100MiB"}}})}
	dir := t.TempDir()
	app := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(recordRunScript+`[ $BOBBIN_TASK_INDEX -lt 3 ] && exit; `+waitForGateScript,
		"-n", "8", "--memory", "32MiB", "--detach", "--env", "DIR="+dir)...))
	masters := startMasterTracker(t, cluster, app)
	firstPID, node := masters.waitForNextMaster(t)
	waitUntil(t, func() bool { return len(readRunCounts(t, dir)) == 5 })

	agent := cluster.Process(node)
	agent.Freeze()
	defer agent.Thaw()
	cluster.MustRun(t, "node", "resize", "agent-2", "memory=1GiB")
	queueFile := filepath.Join(dir, "queues.yaml")
	require.NoError(t, os.WriteFile(queueFile, []byte("settings: {node_expiry: 3s}\nqueues: [{name: default}]\n"), 0o600))
	cluster.MustRun(t, "queue", "apply", queueFile)
	_, node = masters.waitForNextMaster(t)
	assert.Equal(t, "agent-2", node)
	waitUntil(t, newExitCondition(firstPID)) // the fenced master must exit by itself, because its agent is frozen

	agent.Thaw()
	masters.logs.stderr.waitForMatch(t, "another master has taken over")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	cluster.MustRun(t, "app", "wait", app)
	assert.Equal(t, newSingleRunCounts(8), readRunCounts(t, dir))
}

func (cluster fixture) testDetachedRestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Every tenth task blocks, so each master leaves finished, running and unstarted tasks.
	app := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(recordRunScript+`[ $((BOBBIN_TASK_INDEX % 10)) != 0 ] && exit; `+waitForGateScript,
		"-n", "60", "--parallel", "4", "--detach", "--env", "DIR="+dir)...))
	waitUntil(t, func() bool { return len(readRunCounts(t, dir)) > 5 })
	masters := startMasterTracker(t, cluster, app)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		pid, _ := masters.waitForNextMaster(t)
		require.NoError(t, syscall.Kill(pid, signal))
	}
	waitUntil(t, func() bool { return getAppInfo(t, cluster, app).Attempts == 3 })
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	cluster.MustRun(t, "app", "wait", app)
	assert.Equal(t, newSingleRunCounts(60), readRunCounts(t, dir))
	assert.EqualValues(t, 60+3, getAppInfo(t, cluster, app).Counters.Granted)
	assert.Contains(t, cluster.Run(t, "app", "logs", app).Stderr, "60 of 60 tasks succeeded")
}
