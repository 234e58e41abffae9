package job_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// The subtests run in parallel, on a cluster that is large enough for all of them at once.
func TestRun(t *testing.T) {
	t.Parallel()
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{
		{Resources: "cpu=8,memory=8GiB,gpu=4,slot=1"},
		{Resources: "cpu=8,memory=8GiB,widget=3,slot=1", Labels: map[string]string{"zone": "east"}},
	}})}
	t.Run("output is copied byte for byte", cluster.testOutput)
	t.Run("a terminal gets a progress bar and only color escapes", cluster.testTerminal)
	t.Run("failed tasks are retried and reported", cluster.testFailures)
	t.Run("each input line gets a task and failed lines can be rerun", cluster.testEach)
	t.Run("the failed file keeps the lines that did not run", cluster.testFailedKeepsLinesThatDidNotRun)
	t.Run("a detached job accepts inputs and indexes", cluster.testDetachedEach)
	t.Run("a missing program ends a large job early", cluster.testMissingProgram)
	t.Run("a sequential job retries a task before the next", cluster.testSequentialRetry)
	t.Run("an empty job waits for its dependency", cluster.testEmptyJobWithDependency)
	t.Run("a bad node is excluded and fails no task", cluster.testBadNode)
	t.Run("a task that cannot start spares its siblings", cluster.testUnstartableTask)
	t.Run("a signal stops the tasks and kills the app", cluster.testSignals)
	t.Run("a closed pipe ends the app", cluster.testClosedPipe)
	t.Run("a full pipe does not block killing the app", cluster.testFullPipe)
	t.Run("app kill ends a waiting job", cluster.testKillWaitingJob)
	t.Run("tasks receive files and environment variables", cluster.testFiles)
	t.Run("placement flags select the node", cluster.testPlacement)
	t.Run("a slow task times out", cluster.testTimeout)
	t.Run("a task that reaches its time limit fails", cluster.testTimeLimit)
	t.Run("containers can be reused", cluster.testReuse)
	t.Run("a task that exceeds its memory limit is reported", cluster.testMemoryLimit)
	t.Run("tasks get distinct GPUs", cluster.testGPUs)
	t.Run("logs cover every node and remain after the app ends", cluster.testFollowLogs)
	t.Run("three master failures fail the app", cluster.testDetachedAttemptLimit)
	t.Run("a detached job reports its failure", cluster.testDetachedFailure)
	t.Run("a detached master is replaced", cluster.testDetachedRestart)
	t.Run("failed tasks are recorded and can be rerun repeatedly", cluster.testRecordsAndRerun)
	t.Run("records outlive a killed client", cluster.testRecordsAfterKill)
	t.Run("records count the usage of every process", cluster.testUsageRecords)
	t.Run("only the owner can rerun a job", cluster.testRerunAccess)
	t.Run("a gang is rerun whole", cluster.testGangRerun)
	t.Run("a detached job reads many ranges of indexes from a file", cluster.testIndexesFile)
}

func (cluster fixture) testOutput(t *testing.T) {
	t.Parallel()
	result := cluster.Run(t, buildRunArgs(`head -c 3000000 /dev/zero; printf '\377\033[2J\r\nend'; printf oops >&2`)...)
	assert.Zero(t, result.Code, result.Stderr)
	assert.Len(t, result.Stdout, 3000010)
	assert.Equal(t, "\xff\x1b[2J\r\nend", strings.TrimLeft(result.Stdout, "\x00"))
	assert.Regexp(t, `oops\n(.*\n)*app-\d+: 1 of 1 task succeeded in `, result.Stderr)

	output := cluster.MustRun(t, buildRunArgs(`echo $BOBBIN_TASK_INDEX/$BOBBIN_TASK_COUNT`, "-n", "2", "--prefix")...)
	assert.ElementsMatch(t, []string{"[0] 0/2\n", "[1] 1/2\n", ""}, strings.SplitAfter(output, "\n"))

	result = cluster.Run(t, "run", "--queue", "nowhere", "true")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "nowhere")
}

func (cluster fixture) testTerminal(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := cluster.NewCommand(t, buildRunArgs(`printf '\033[31mred\033[2J\033]0;title\007\n'; `+waitForGateScript, "--env", "DIR="+dir)...)
	cmd.Env = append(cmd.Env, "TERM=xterm")
	terminal, err := pty.Start(cmd)
	require.NoError(t, err)
	defer func() { _ = terminal.Close() }()
	var screen syncBuffer
	copyDone := make(chan struct{})
	go func() {
		defer close(copyDone)
		_, _ = io.Copy(&screen, terminal) // reading a pty fails when the program exits
	}()
	screen.waitForMatch(t, "] 0/1 done, 1 running")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	require.NoError(t, cmd.Wait())
	<-copyDone
	assert.Contains(t, screen.String(), "\x1b[31mred")
	assert.NotContains(t, screen.String(), "\x1b[2J")
	assert.NotContains(t, screen.String(), "\x1b]")
}

func (cluster fixture) testFailures(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Task 1 fails once, and task 2 always fails.
	const script = recordRunScript + `echo "I am $BOBBIN_TASK_INDEX"; case $BOBBIN_TASK_INDEX in 1) ! mkdir "$DIR/once";; 2) exit 7;; esac`
	summary, result := runForSummary(t, cluster, script, "-n", "3", "--retries", "2", "--env", "DIR="+dir)
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, map[int]int{0: 1, 1: 2, 2: 3}, readRunCounts(t, dir))
	assert.Equal(t, []int{2, 1, 3}, []int{summary.Succeeded, summary.Failed, summary.Retried})
	require.Len(t, summary.Failures, 1)
	assert.Equal(t, job.Failure{Index: 2, Node: summary.Failures[0].Node, Reason: "exited with 7", ExitCode: 7, LastOutput: "I am 2\n"}, summary.Failures[0])
	assert.Equal(t, spec.AppState_APP_STATE_FAILED, getAppInfo(t, cluster, summary.App).State)

	dir = t.TempDir()
	result = cluster.Run(t, buildRunArgs(script, "-n", "3", "--env", "DIR="+dir)...)
	assert.Equal(t, map[int]int{0: 1, 1: 1, 2: 1}, readRunCounts(t, dir))
	assert.Contains(t, result.Stderr, "exited with 7\n  | I am 2\n")
	assert.Contains(t, result.Stderr, "2 of 3 tasks failed: index 1-2")
}

func (cluster fixture) testMissingProgram(t *testing.T) {
	t.Parallel()
	result := cluster.Run(t, "run", "-n", "100000", "-o", "json", "no-such-program")
	var summary job.Summary
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &summary))
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, "could not be started.*no-such-program", summary.Error)
	assert.Greater(t, summary.Unfinished, 99_000)

	for program, expectedHint := range map[string]string{"no-such-program": "install it", "./no-such-program": "send it with --file"} {
		stderr := cluster.Run(t, "run", "-n", "3", program).Stderr
		assert.Equal(t, 1, strings.Count(stderr, "could not be started"), stderr)
		assert.Contains(t, stderr, expectedHint)
		assert.NotContains(t, stderr, "/bin")
	}
}

func (cluster fixture) testSignals(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		run := startBackgroundCommand(t, cluster, buildRunArgs(`echo "pid $$."; exec sleep 600`)...)
		pid := parseInt(t, run.stdout.waitForMatch(t, `pid (\d+)\.`)[1])
		require.NoError(t, run.Process.Signal(signal))
		time.Sleep(time.Millisecond)
		_ = run.Process.Signal(signal) // timeout(1) also signals twice; the process may have exited by now
		require.EqualError(t, run.Wait(), "exit status 1")
		assert.Contains(t, run.stderr.String(), "1 unfinished")
		assert.Equal(t, spec.AppState_APP_STATE_KILLED, getAppInfo(t, cluster, run.waitForAppID(t)).State)
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	}
}

func (cluster fixture) testClosedPipe(t *testing.T) {
	t.Parallel()
	cmd := cluster.NewCommand(t, buildRunArgs(`echo unread; exec sleep 600`)...)
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = writer.Close() }()
	require.NoError(t, reader.Close())
	var stderr syncBuffer
	cmd.Stdout, cmd.Stderr = writer, &stderr
	require.EqualError(t, cmd.Run(), "exit status 1")
	assert.Contains(t, stderr.String(), "broken pipe")
	assert.Zero(t, getAppInfo(t, cluster, stderr.waitForMatch(t, `app-\d+`)[0]).Containers)
}

func (cluster fixture) testFullPipe(t *testing.T) {
	t.Parallel()
	cmd := cluster.NewCommand(t, buildRunArgs(`head -c 2000000 /dev/zero; exec sleep 600`)...)
	var stderr syncBuffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = stdout.Read(make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	cluster.Run(t, "app", "wait", stderr.waitForMatch(t, `app-\d+`)[0])
	_, err = io.Copy(io.Discard, stdout)
	require.NoError(t, err)
	assert.EqualError(t, cmd.Wait(), "exit status 1")
}

func (cluster fixture) testKillWaitingJob(t *testing.T) {
	t.Parallel()
	run := startBackgroundCommand(t, cluster, "run", "--require", "zone=moon", "true")
	run.stderr.waitForMatch(t, "is waiting: .*zone")
	cluster.MustRun(t, "app", "kill", run.waitForAppID(t))
	require.EqualError(t, run.Wait(), "exit status 1")
	assert.Contains(t, run.stderr.String(), "the app was killed")
}

func (cluster fixture) testFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var archive bytes.Buffer
	zipWriter := zip.NewWriter(&archive)
	require.NoError(t, zipWriter.AddFS(fstest.MapFS{"inner": {Data: []byte("packed"), Mode: 0o644}}))
	require.NoError(t, zipWriter.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data.zip"), archive.Bytes(), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "script"), []byte("#!/bin/sh\necho \"$GREETING $1\" $(cat data/inner)\n"), 0o700))
	args := []string{"--env", "GREETING=a, b", "--file", dir + "/script", "--file", dir + "/data.zip", "--", "./script", "$HOME"}
	assert.Equal(t, "a, b $HOME packed\n", cluster.MustRun(t, append([]string{"run"}, args...)...))

	app := strings.TrimSpace(cluster.MustRun(t, append([]string{"run", "--detach"}, args...)...))
	cluster.MustRun(t, "app", "wait", app)
	assert.Equal(t, "a, b $HOME packed\n", cluster.MustRun(t, "app", "logs", app))
}

func (cluster fixture) testPlacement(t *testing.T) {
	t.Parallel()
	for flags, node := range map[string]string{
		"--prefer agent-1":     "agent-1",
		"--prefer agent-2":     "agent-2",
		"--avoid agent-1":      "agent-2",
		"--require zone=east":  "agent-2",
		"--resources widget=1": "agent-2",
	} {
		assert.Equal(t, node+"\n", cluster.MustRun(t, buildRunArgs(`echo $BOBBIN_NODE`, strings.Fields(flags)...)...), flags)
	}

	// The cluster's three widgets fit a gang of three, whose tasks wait for each other.
	dir := t.TempDir()
	summary, _ := runForSummary(t, cluster, recordRunScript+`until [ $(wc -l < "$DIR/runs") = 3 ]; do sleep 0.05; done`,
		"-n", "3", "--gang", "--resources", "widget=1", "--name", "trio", "--priority", "5", "--env", "DIR="+dir)
	app := getAppInfo(t, cluster, summary.App)
	assert.Equal(t, 3, summary.Succeeded)
	assert.Equal(t, "trio", app.Name)
	assert.EqualValues(t, 5, app.Priority)

	tooLarge := startBackgroundCommand(t, cluster, "run", "-n", "4", "--gang", "--resources", "widget=1", "true")
	tooLarge.stderr.waitForMatch(t, "is waiting")
	assert.Zero(t, getAppInfo(t, cluster, tooLarge.waitForAppID(t)).Counters.GetGranted())
	cluster.MustRun(t, "app", "kill", tooLarge.waitForAppID(t))
	assert.Error(t, tooLarge.Wait())
}

func (cluster fixture) testTimeout(t *testing.T) {
	t.Parallel()
	summary, _ := runForSummary(t, cluster, "exec sleep 600", "--timeout", "50ms")
	require.Len(t, summary.Failures, 1)
	assert.Contains(t, summary.Failures[0].Reason, "timed out")
}

func (cluster fixture) testReuse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	summary, _ := runForSummary(t, cluster, recordRunScript, "-n", "20", "--reuse", "--parallel", "2", "--env", "DIR="+dir)
	assert.Equal(t, newSingleRunCounts(20), readRunCounts(t, dir))
	assert.EqualValues(t, 2, getAppInfo(t, cluster, summary.App).Counters.Granted)
}

func (cluster fixture) testMemoryLimit(t *testing.T) {
	t.Parallel()
	if strings.Contains(cluster.MustRun(t, "node", "list"), "not enforced") {
		t.Skip("memory limits are not enforced, because no cgroup is writable")
	}
	summary, _ := runForSummary(t, cluster, "dd if=/dev/zero of=/dev/null bs=64M count=1", "--memory", "16MiB")
	require.Len(t, summary.Failures, 1)
	assert.Equal(t, "ran out of memory: task exceeded its memory limit of 16 MiB", summary.Failures[0].Reason)
}

func (cluster fixture) testGPUs(t *testing.T) {
	t.Parallel()
	output := cluster.MustRun(t, buildRunArgs(`echo $CUDA_VISIBLE_DEVICES; `+recordRunScript+`until [ $(wc -l < "$DIR/runs") = 2 ]; do sleep 0.05; done`,
		"-n", "2", "--resources", "gpu=2", "--env", "DIR="+t.TempDir())...)
	assert.ElementsMatch(t, []string{"0,1", "2,3"}, strings.Fields(output))
}

func (cluster fixture) testFollowLogs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Each node has one slot, so it runs one task. Each task writes a small page of output, and
	// then many full pages.
	app := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(`echo $BOBBIN_NODE; `+waitForGateScript+`; yes $BOBBIN_TASK_INDEX-of-two-talkative-tasks | head -n 150000`,
		"-n", "2", "--cpu", "0.5", "--resources", "slot=1", "--detach", "--env", "DIR="+dir)...))
	logs := startBackgroundCommand(t, cluster, "app", "logs", "-f", app)
	logs.stdout.waitForMatch(t, "agent-1")
	logs.stdout.waitForMatch(t, "agent-2")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	require.NoError(t, logs.Wait())
	for _, output := range []string{logs.stdout.String(), cluster.MustRun(t, "app", "logs", "-f", app)} {
		lines := map[string]int{}
		for line := range strings.Lines(output) {
			lines[line]++
		}
		assert.Equal(t, map[string]int{"agent-1\n": 1, "agent-2\n": 1, "0-of-two-talkative-tasks\n": 150000, "1-of-two-talkative-tasks\n": 150000}, lines)
	}
}

func (cluster fixture) testTimeLimit(t *testing.T) {
	t.Parallel()
	summary, result := runForSummary(t, cluster, "sleep 600", "--time-limit", "300ms", "--retries", "1", "--cpu", "0.1")
	assert.NotZero(t, result.Code)
	assert.Equal(t, 1, summary.Retried)
	require.Len(t, summary.Failures, 1)
	assert.Equal(t, "reached its time limit of 300ms", summary.Failures[0].Reason)
	assert.GreaterOrEqual(t, getAppInfo(t, cluster, summary.App).Counters.Expired, uint64(2))

	app := strings.TrimSpace(cluster.Run(t, buildRunArgs("sleep 600", "--detach", "--time-limit", "300ms", "--cpu", "0.1")...).Stdout)
	assert.NotZero(t, cluster.Run(t, "app", "wait", app).Code)
	assert.Contains(t, cluster.Run(t, "app", "show", app).Stdout, "it reached its time limit of 300ms")
}
