package job_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

// joinGangScript appends "RESTART_COUNT RANK NODE PID PORT" to $DIR/members, and waits for the other
// members of its attempt to do so.
const joinGangScript = `echo $BOBBIN_RESTART_COUNT $RANK $BOBBIN_NODE $$ $MASTER_PORT >> "$DIR/members"
until [ $(grep -c "^$BOBBIN_RESTART_COUNT " "$DIR/members") = $WORLD_SIZE ]; do sleep 0.02; done; `

// A gangMember is a line of $DIR/members.
type gangMember struct {
	restartCount, rank, pid, port int
	node                          string
}

// waitForAttempt returns the members of one attempt of a gang of size, in order of rank.
func waitForAttempt(t *testing.T, dir string, restartCount, size int) (members []gangMember) {
	t.Helper()
	waitUntil(t, func() bool {
		content, _ := os.ReadFile(filepath.Join(dir, "members")) // it may not exist yet
		members = nil
		for line := range strings.Lines(string(content)) {
			var m gangMember
			if _, err := fmt.Sscan(line, &m.restartCount, &m.rank, &m.node, &m.pid, &m.port); err == nil && m.restartCount == restartCount {
				members = append(members, m)
			}
		}
		return len(members) == size
	})
	slices.SortFunc(members, func(a, b gangMember) int { return a.rank - b.rank })
	return members
}

// Each subtest needs the whole cluster.
func TestGang(t *testing.T) {
	t.Parallel()
	agent := localcluster.Agent{Resources: "cpu=2,memory=2GiB"}
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{agent, agent}})}
	t.Run("members get ranks and an address", cluster.testGangEnv)
	t.Run("the starts can exceed the size of one update", cluster.testLargeGang)
	t.Run("a failure stops and restarts every member", cluster.testGangFailure)
	t.Run("a retry avoids the node that failed", cluster.testGangOnBadNode)
	t.Run("detached gangs fill the cluster and outlive their masters", cluster.testDetachedGangs)
	t.Run("a loss uses no retry if a survivor crashes first", cluster.testGangLoss)
}

func (cluster fixture) testGangEnv(t *testing.T) {
	output := cluster.MustRun(t, buildRunArgs(`echo $RANK $BOBBIN_TASK_INDEX $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT`,
		"--gang", "-n", "4", "--env", "MASTER_PORT=1234")...)
	assert.ElementsMatch(t, []string{
		"0 0 4 0 2 127.0.0.1 1234\n", "1 1 4 1 2 127.0.0.1 1234\n", "2 2 4 0 2 127.0.0.1 1234\n", "3 3 4 1 2 127.0.0.1 1234\n",
	}, slices.Collect(strings.Lines(output)))

	output = cluster.MustRun(t, buildRunArgs(`echo $RANK $WORLD_SIZE $BOBBIN_TASK_INDEX`, "--gang", "-n", "9", "--only", "3,7")...)
	assert.ElementsMatch(t, []string{"0 2 3\n", "1 2 7\n"}, slices.Collect(strings.Lines(output)))
}

func (cluster fixture) testLargeGang(t *testing.T) {
	cluster.MustRun(t, "run", "--gang", "-n", "24", "--cpu", "0.1", "--memory", "64MiB", "--env", "PADDING="+strings.Repeat("x", 100_000), "true")
}

func (cluster fixture) testGangFailure(t *testing.T) {
	dir := t.TempDir()
	inputsPath, failedPath := filepath.Join(dir, "inputs"), filepath.Join(dir, "failed")
	require.NoError(t, os.WriteFile(inputsPath, []byte("a\nb\nc\n"), 0o600))
	// Rank 0 succeeds, rank 1 fails, and rank 2 is slow to stop. The cluster has capacity for an overlap.
	summary, result := runForSummary(t, cluster, `[ $BOBBIN_RESTART_COUNT = 0 ] || [ -e "$DIR/stopped" ] || touch "$DIR/overlap"
trap 'sleep 0.2; touch "$DIR/stopped"; exit' TERM; `+joinGangScript+`case $RANK in 1) exit 7;; 2) sleep 600 & wait;; esac`,
		"--gang", "--each", inputsPath, "--failed", failedPath, "--cpu", "0.1", "--retries", "1", "--env", "DIR="+dir)
	assert.Equal(t, 1, result.Code)
	assert.Equal(t, []int{0, 1, 2, 1}, []int{summary.Succeeded, summary.Failed, summary.Unfinished, summary.Retried})
	assert.Regexp(t, `^the gang of 3 tasks failed, because task 1 \(b\) on agent-\d exited with 7$`, summary.Error)
	assert.Equal(t, job.Indexes{{First: 0, Last: 2}}, summary.Rerun)
	assert.NotContains(t, summary.FormatText(""), "--only")
	assert.NoFileExists(t, filepath.Join(dir, "overlap"))
	failedInputs, err := os.ReadFile(failedPath)
	require.NoError(t, err)
	assert.Equal(t, "a\nb\nc\n", string(failedInputs))
	assert.NotEqual(t, waitForAttempt(t, dir, 0, 3)[0].port, waitForAttempt(t, dir, 1, 3)[0].port)
}

func (cluster fixture) testGangOnBadNode(t *testing.T) {
	summary, result := runForSummary(t, cluster, `[ $BOBBIN_RESTART_COUNT != 0 ] || touch "$DIR/$BOBBIN_NODE"; [ ! -e "$DIR/$BOBBIN_NODE" ]`,
		"--gang", "-n", "2", "--retries", "1", "--env", "DIR="+t.TempDir())
	assert.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, 1, summary.Retried)
}

func (cluster fixture) testDetachedGangs(t *testing.T) {
	submit := func(dir string) string {
		return strings.TrimSpace(cluster.MustRun(t, buildRunArgs(joinGangScript+waitForGateScript,
			"--detach", "--gang", "-n", "2", "--cpu", "2", "--memory", "2GiB", "--retries", "1", "--env", "DIR="+dir)...))
	}
	dir, otherDir := t.TempDir(), t.TempDir()
	app := submit(dir)
	members := waitForAttempt(t, dir, 0, 2)
	otherApp := submit(otherDir)
	require.NoError(t, os.WriteFile(filepath.Join(otherDir, "gate"), nil, 0o600))

	// The member dies while the gang has no master.
	tracker := startMasterTracker(t, cluster, app)
	masterPID, _ := tracker.waitForNextMaster(t)
	require.NoError(t, syscall.Kill(masterPID, syscall.SIGSTOP))
	require.NoError(t, syscall.Kill(members[1].pid, syscall.SIGKILL))
	require.NoError(t, syscall.Kill(masterPID, syscall.SIGKILL))
	masterPID, _ = tracker.waitForNextMaster(t)
	waitForAttempt(t, dir, 1, 2)
	require.NoError(t, syscall.Kill(masterPID, syscall.SIGKILL))
	tracker.waitForNextMaster(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	cluster.MustRun(t, "app", "wait", app)
	cluster.MustRun(t, "app", "wait", otherApp)
	tracker.logs.stderr.waitForMatch(t, `2 of 2 tasks succeeded in \S+, 1 retried\n`)
	cluster.MustRun(t, "cluster", "verify")
}

func (cluster fixture) testGangLoss(t *testing.T) {
	dir := t.TempDir()
	queueFile := filepath.Join(dir, "queues.yaml")
	require.NoError(t, os.WriteFile(queueFile, []byte("settings: {node_expiry: 1s}\nqueues: [{name: default}]\n"), 0o600))
	// node_expiry is lowered only after the crash, which fixes their order. A fenced task would keep its longer lease.
	run := startBackgroundCommand(t, cluster, buildRunArgs(joinGangScript+`[ $BOBBIN_RESTART_COUNT != 0 ] || exec sleep 600`,
		"--gang", "-n", "2", "--cpu", "2", "--allow-overlap", "--env", "DIR="+dir)...)
	members := waitForAttempt(t, dir, 0, 2)
	agent := cluster.Process(members[1].node)
	agent.Freeze()
	defer agent.Thaw()
	require.NoError(t, syscall.Kill(members[0].pid, syscall.SIGKILL))
	waitUntil(t, func() bool { return getAppInfo(t, cluster, run.waitForAppID(t)).Counters.GetFailed() == 1 })
	cluster.MustRun(t, "queue", "apply", queueFile)
	run.stderr.waitForMatch(t, "task 1 on "+members[1].node+" was lost.*; the whole gang will run again")
	agent.Thaw()
	require.NoError(t, run.Wait(), run.stderr.String())
	assert.Regexp(t, `2 of 2 tasks succeeded in \S+, \d lost`, run.stderr.String())
}
