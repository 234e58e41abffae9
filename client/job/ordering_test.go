package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (cluster fixture) testSequentialRetry(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	const script = `[ -e "$DIR/failed" ] || { touch "$DIR/failed"; exit 1; }; printf $BOBBIN_TASK_INDEX >>"$DIR/order"`
	cluster.MustRun(t, buildRunArgs(script, "-n", "3", "--parallel", "1", "--retries", "1", "--env", "DIR="+directory)...)
	order, err := os.ReadFile(filepath.Join(directory, "order"))
	require.NoError(t, err)
	require.Equal(t, "012", string(order))
}

func (cluster fixture) testEmptyJobWithDependency(t *testing.T) {
	t.Parallel()
	emptyList := filepath.Join(t.TempDir(), "list")
	require.NoError(t, os.WriteFile(emptyList, nil, 0o600))
	dependency := strings.TrimSpace(cluster.MustRun(t, buildRunArgs("exec sleep 600", "--detach")...))
	run := startBackgroundCommand(t, cluster, "run", "--each", emptyList, "--after", dependency, "--", "true")
	run.stderr.waitForMatch(t, "0 tasks of")
	cluster.MustRun(t, "app", "kill", dependency)
	require.Error(t, run.Wait())
}
