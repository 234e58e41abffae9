package job_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A taskRow is an element of the output of `bobbin app tasks -o json`.
type taskRow struct {
	Index, Attempts    int
	Input, State, Node string
	ExitCode           *int `json:"exit_code"`
	Started, Ended     *time.Time
	CPUMs              int `json:"cpu_ms"`
	PeakMemoryBytes    int `json:"peak_memory_bytes"`
}

func listTasks(t *testing.T, cluster fixture, app string, flags ...string) (rows []taskRow) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(cluster.MustRun(t, append([]string{"app", "tasks", app, "-o", "json"}, flags...)...)), &rows))
	return rows
}

// listTaskStates returns the state of each of app's tasks, by index.
func listTaskStates(t *testing.T, cluster fixture, app string, flags ...string) map[int]string {
	t.Helper()
	states := map[int]string{}
	for _, row := range listTasks(t, cluster, app, flags...) {
		states[row.Index] = row.State
	}
	return states
}

// rerunAndWait returns the ID of app's rerun once that has ended.
func rerunAndWait(t *testing.T, cluster fixture, app string) string {
	t.Helper()
	output := cluster.MustRun(t, "app", "rerun", app)
	require.Regexp(t, `^app-\d+\n$`, output)
	cluster.Run(t, "app", "wait", strings.TrimSpace(output))
	return strings.TrimSpace(output)
}

func (cluster fixture) testRecordsAndRerun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inputsPath, scriptPath := filepath.Join(dir, "inputs"), filepath.Join(dir, "check.sh")
	require.NoError(t, os.WriteFile(inputsPath, []byte("a\nb\nskipped\n\x1b[2Jd\n"), 0o600))
	require.NoError(t, os.WriteFile(scriptPath, []byte(`[ -e "$DIR/$BOBBIN_TASK_INDEX" ] || exit 7; echo "$BOBBIN_TASK_INPUT/$BOBBIN_TASK_COUNT"`), 0o600))
	allowSuccess := func(index string) { require.NoError(t, os.WriteFile(filepath.Join(dir, index), nil, 0o600)) }

	allowSuccess("0")
	summary, result := runForSummary(t, cluster, ". ./check.sh", "--each", inputsPath, "--file", scriptPath, "--env", "DIR="+dir,
		"--only", "0-1,3", "--reuse", "--parallel", "1", "--retries", "1", "--cpu", "0.1")
	require.Equal(t, 2, summary.Failed, result.Stderr)
	require.NoError(t, os.Remove(inputsPath))
	require.NoError(t, os.Remove(scriptPath))
	assert.Equal(t, map[int]string{0: "succeeded", 1: "failed", 3: "failed"}, listTaskStates(t, cluster, summary.App))
	row := listTasks(t, cluster, summary.App, "--state", "failed")[0]
	assert.Equal(t, []any{1, "b", new(7)}, []any{row.Index, row.Input, row.ExitCode})
	assert.GreaterOrEqual(t, row.Attempts, 2)
	assert.Regexp(t, `^agent-\d$`, row.Node)
	assert.WithinRange(t, *row.Ended, *row.Started, time.Now().Add(time.Minute))
	assert.Regexp(t, `\n3 +failed +\d +agent-\d +7 .* \\x1b\[2Jd\n$`, cluster.MustRun(t, "app", "tasks", summary.App))
	assert.Contains(t, cluster.Run(t, "app", "tasks", summary.App, "--state", "done").Stderr, "--state must be one of pending, running")

	allowSuccess("1")
	second := rerunAndWait(t, cluster, summary.App)
	assert.Equal(t, map[int]string{1: "succeeded", 3: "failed"}, listTaskStates(t, cluster, second))
	logs := cluster.Run(t, "app", "logs", second)
	assert.Equal(t, "b/4\n", logs.Stdout)
	assert.Contains(t, logs.Stderr, "`bobbin app rerun "+second+"`")

	allowSuccess("3")
	third := rerunAndWait(t, cluster, second)
	assert.Equal(t, map[int]string{3: "succeeded"}, listTaskStates(t, cluster, third))
	assert.Equal(t, "\x1b[2Jd", listTasks(t, cluster, third)[0].Input)
	assert.Contains(t, cluster.Run(t, "app", "rerun", third).Stderr, "nothing to rerun")
}

func (cluster fixture) testRecordsAfterKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := `[ -e "$DIR/gate" ] || case $BOBBIN_TASK_INDEX in 0) ;; 1) exit 1;; *) exec sleep 600;; esac`
	run := startBackgroundCommand(t, cluster, buildRunArgs(script, "-n", "4", "--parallel", "1", "--cpu", "0.1", "--env", "DIR="+dir)...)
	app := run.waitForAppID(t)
	waitUntil(t, func() bool { return listTaskStates(t, cluster, app)[2] == "running" })
	require.NoError(t, run.Process.Kill())
	require.Error(t, run.Wait())
	assert.Equal(t, map[int]string{0: "succeeded", 1: "failed", 2: "running", 3: "pending"}, listTaskStates(t, cluster, app))
	assert.Contains(t, cluster.Run(t, "app", "rerun", app).Stderr, "has not ended")

	cluster.MustRun(t, "app", "kill", app)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	rerun := rerunAndWait(t, cluster, app)
	assert.Equal(t, map[int]string{1: "succeeded", 2: "succeeded", 3: "succeeded"}, listTaskStates(t, cluster, rerun))
	cancelled := listTasks(t, cluster, app, "--state", "cancelled")
	require.Len(t, cancelled, 2)
	assert.Equal(t, 1, cancelled[0].Attempts)
	assert.Equal(t, taskRow{Index: 3, State: "cancelled"}, cancelled[1])
}

func (cluster fixture) testUsageRecords(t *testing.T) {
	t.Parallel()
	// dd holds one block in memory, and is not the task's main process.
	summary, result := runForSummary(t, cluster, `dd if=/dev/zero of=/dev/null bs=50000000 count=4 2>&1; true`, "--memory", "1GiB", "--cpu", "0.5")
	require.Zero(t, result.Code, result.Stderr)
	row := listTasks(t, cluster, summary.App)[0]
	assert.Positive(t, row.CPUMs)
	assert.InDelta(t, 60_000_000, row.PeakMemoryBytes, 10_000_000)
	assert.EqualValues(t, row.PeakMemoryBytes, summary.PeakMemoryBytes)
	assert.EqualValues(t, 128<<20, summary.SuggestedMemoryBytes)
}

func (cluster fixture) testRerunAccess(t *testing.T) {
	t.Parallel()
	owner := cluster.Dial(t, identity.Identity{Role: identity.User, Name: "ann"})
	other := cluster.Dial(t, identity.Identity{Role: identity.User, Name: "bob"})
	appID, err := job.Detach(t.Context(), owner, &job.Job{
		App: &spec.App{}, Ask: &spec.Ask{Resources: &spec.Resources{Cpu: 100}}, Task: &spec.Task{Command: []string{"false"}},
		Tasks: 1, Parallel: 1, Inputs: []string{"secret"},
	})
	require.NoError(t, err)
	_, err = owner.Apps.Kill(t.Context(), &api.KillRequest{App: appID})
	require.NoError(t, err)

	rerun, err := job.BuildRerun(t.Context(), owner, appID)
	require.NoError(t, err)
	assert.Equal(t, []string{"secret"}, rerun.Inputs)
	for _, caller := range []*client.Client{other, cluster.Client} {
		_, err = job.BuildRerun(t.Context(), caller, appID)
		require.ErrorContains(t, err, "only its owner, ann")
	}
	_, err = other.Tasks.List(t.Context(), &api.ListTasksRequest{App: appID})
	require.ErrorContains(t, err, "belongs to ann")
	assert.Equal(t, "secret", listTasks(t, cluster, spec.FormatApp(appID))[0].Input)

	master, err := owner.Submit(t.Context(), &spec.App{})
	require.NoError(t, err)
	defer master.Close()
	require.NoError(t, master.MarkTaskFailed(0))
	require.NoError(t, master.Finish(t.Context(), nil))
	_, err = job.BuildRerun(t.Context(), owner, master.App)
	require.ErrorContains(t, err, "it is not a job")
}

func (cluster fixture) testGangRerun(t *testing.T) {
	t.Parallel()
	summary, result := runForSummary(t, cluster, `[ $BOBBIN_TASK_INDEX = 0 ] || { sleep 0.2; exit 1; }`, "-n", "2", "--gang", "--cpu", "0.1")
	require.Equal(t, 1, result.Code, result.Stderr)
	appID, err := spec.ParseApp(summary.App)
	require.NoError(t, err)
	rerun, err := job.BuildRerun(t.Context(), cluster.Client, appID)
	require.NoError(t, err)
	assert.Equal(t, "0-1", rerun.Only.String())
}

func (cluster fixture) testIndexesFile(t *testing.T) {
	t.Parallel()
	var evenIndexes job.Indexes // as text, they exceed the size limit of an environment variable
	for index := 2; index < 100_000; index += 2 {
		evenIndexes = append(evenIndexes, job.Range{First: index, Last: index})
	}
	appID, err := job.Detach(t.Context(), cluster.Client, &job.Job{
		App: &spec.App{}, Ask: &spec.Ask{Resources: &spec.Resources{Cpu: 100}}, Task: &spec.Task{Command: []string{"sleep", "600"}},
		Tasks: 100_000, Parallel: 2, Only: evenIndexes,
	})
	require.NoError(t, err)
	app := spec.FormatApp(appID)
	waitUntil(t, func() bool { return len(listTasks(t, cluster, app, "--state", "running")) == 2 })
	assert.Equal(t, map[int]string{2: "running", 4: "running"}, listTaskStates(t, cluster, app, "--state", "running"))
	cluster.MustRun(t, "app", "kill", app)
	rerun, err := job.BuildRerun(t.Context(), cluster.Client, appID)
	require.NoError(t, err)
	assert.Equal(t, evenIndexes, rerun.Only)
}
