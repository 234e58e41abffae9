package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (cluster fixture) testEach(t *testing.T) {
	t.Parallel()
	inputsPath := filepath.Join(t.TempDir(), "list")
	require.NoError(t, os.WriteFile(inputsPath, []byte("\xef\xbb\xbfa b\r\n\r\nbad $(one)\r\n-c\r\nbad'two"), 0o600))
	buildArgs := func(script string) []string {
		return append(buildRunArgs(script, "--each", inputsPath, "--failed", inputsPath), "sh", "{}")
	}
	result := cluster.Run(t, buildArgs(`[ "$1" = "$BOBBIN_TASK_INPUT" ] && [ "${1#bad}" = "$1" ] && echo "<$1>"`)...)
	assert.Equal(t, 1, result.Code)
	assert.ElementsMatch(t, []string{"<a b>", "<-c>", ""}, strings.Split(result.Stdout, "\n"))
	assert.Contains(t, result.Stderr, "task 1 (bad $(one)) on agent-")
	assert.Contains(t, result.Stderr, "to run the rest again, use --each ")

	assert.ElementsMatch(t, []string{"bad $(one)", "bad'two", ""}, strings.Split(cluster.MustRun(t, buildArgs(`echo "$1"`)...), "\n"))
	remainingInputs, err := os.ReadFile(inputsPath)
	require.NoError(t, err)
	assert.Empty(t, remainingInputs)

	assert.Empty(t, cluster.MustRun(t, buildArgs("echo unexpected")...), "an empty list succeeds")
	cluster.MustRun(t, "app", "wait", strings.TrimSpace(cluster.MustRun(t, "run", "--detach", "--each", inputsPath, "false")))
}

func (cluster fixture) testFailedKeepsLinesThatDidNotRun(t *testing.T) {
	t.Parallel()
	inputsPath, failedPath := filepath.Join(t.TempDir(), "list"), filepath.Join(t.TempDir(), "failed")
	assertContent := func(path, expected string) {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, expected, string(content))
	}
	require.NoError(t, os.WriteFile(inputsPath, []byte("a\nb\nc\nd\n"), 0o600))
	assert.Equal(t, 1, cluster.Run(t, "run", "--each", inputsPath, "--failed", failedPath, "--queue", "nowhere", "true").Code)
	assertContent(failedPath, "a\nb\nc\nd\n")
	assert.Equal(t, 1, cluster.Run(t, "run", "--each", inputsPath, "--failed", inputsPath, "--only", "1-2", "test", "b", "=").Code)
	assertContent(inputsPath, "a\nc\nd\n")
}

func (cluster fixture) testDetachedEach(t *testing.T) {
	t.Parallel()
	inputsPath := filepath.Join(t.TempDir(), "list")
	require.NoError(t, os.WriteFile(inputsPath, []byte("a\nb\nc\nd\n"), 0o600))
	app := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(`echo $BOBBIN_TASK_INDEX/$BOBBIN_TASK_COUNT:$0; ls -A; [ $0 != d ]`, "--detach", "--each", inputsPath, "--only", "3,1")...))
	assert.Equal(t, 1, cluster.Run(t, "app", "wait", app).Code)
	assert.ElementsMatch(t, []string{"1/4:b", "3/4:d"}, strings.Fields(cluster.MustRun(t, "app", "logs", app)), "the inputs file must not appear in a task's directory")
	assert.Contains(t, cluster.Run(t, "app", "logs", "--task", "master", app).Stderr, "use --only 3\n")
}
