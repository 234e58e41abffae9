package job_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A fixture is a running cluster. The subtests that share it are its methods.
type fixture struct{ *deploytest.Cluster }

// Fragments of the tasks' shell scripts, which communicate with the test through files in $DIR.
const (
	// recordRunScript appends the task's index to the file that readRunCounts reads.
	recordRunScript = `echo $BOBBIN_TASK_INDEX >> "$DIR/runs"; `
	// waitForGateScript blocks until the test creates $DIR/gate.
	waitForGateScript = `until [ -e "$DIR/gate" ]; do sleep 0.05; done`
)

// buildRunArgs returns the arguments for `bobbin run` with flags that run script in a shell.
func buildRunArgs(script string, flags ...string) []string {
	return slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script})
}

// runForSummary runs script with `bobbin run -o json`, and returns the decoded summary.
func runForSummary(t *testing.T, cluster fixture, script string, flags ...string) (summary job.Summary, result deploytest.Result) {
	t.Helper()
	result = cluster.Run(t, buildRunArgs(script, append(flags, "-o", "json")...)...)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &summary), result.Stderr)
	return summary, result
}

// readRunCounts returns how many times each index has run, as recorded by recordRunScript.
func readRunCounts(t *testing.T, dir string) map[int]int {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, "runs"))
	if !os.IsNotExist(err) {
		require.NoError(t, err)
	}
	return countIndexes(t, string(content))
}

// countIndexes returns how many times each index occurs in a whitespace-separated list.
func countIndexes(t *testing.T, indexes string) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for index := range strings.FieldsSeq(indexes) {
		counts[parseInt(t, index)]++
	}
	return counts
}

// newSingleRunCounts returns the run counts of a job in which each of taskCount tasks ran once.
func newSingleRunCounts(taskCount int) map[int]int {
	counts := map[int]int{}
	for index := range taskCount {
		counts[index] = 1
	}
	return counts
}

func parseInt(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

func getAppInfo(t *testing.T, cluster fixture, app string) *api.AppInfo {
	t.Helper()
	id, err := spec.ParseApp(app)
	require.NoError(t, err)
	detail, err := cluster.Client.Apps.Get(t.Context(), &api.GetAppRequest{App: id})
	require.NoError(t, err)
	return detail.Info
}

// waitUntil polls condition in the test's own goroutine, so that condition may fail the test.
func waitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), deploytest.Timeout, "timed out waiting for the condition")
	}
}

// A syncBuffer collects output, and can be read while it is being written.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// waitForMatch waits until pattern matches the buffer, and returns the first match and its
// submatches.
func (b *syncBuffer) waitForMatch(t *testing.T, pattern string) (match []string) {
	t.Helper()
	defer func() {
		if match == nil {
			t.Logf("no match for %q in:\n%s", pattern, b)
		}
	}()
	compiled := regexp.MustCompile(pattern)
	waitUntil(t, func() bool {
		match = compiled.FindStringSubmatch(b.String())
		return match != nil
	})
	return match
}

// A backgroundCommand is a bobbin process that runs concurrently with the test.
type backgroundCommand struct {
	*exec.Cmd
	stdout, stderr syncBuffer
}

func startBackgroundCommand(t *testing.T, cluster fixture, args ...string) *backgroundCommand {
	t.Helper()
	b := &backgroundCommand{Cmd: cluster.NewCommand(t, args...)}
	b.Stdout, b.Stderr = &b.stdout, &b.stderr
	require.NoError(t, b.Start())
	return b
}

// waitForAppID returns the app ID that `bobbin run` prints when it starts.
func (b *backgroundCommand) waitForAppID(t *testing.T) string {
	t.Helper()
	return b.stderr.waitForMatch(t, `(app-\d+):`)[1]
}
