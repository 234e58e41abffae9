package job_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (cluster fixture) testBadNode(t *testing.T) {
	t.Parallel()
	summary, result := runForSummary(t, cluster, `[ $BOBBIN_NODE = agent-1 ]`,
		"-n", "8", "--retries", "1", "--cpu", "0.1", "--memory", "32MiB", "--prefer", "agent-2")
	assert.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, []string{"agent-2"}, summary.ExcludedNodes)
}

func (cluster fixture) testUnstartableTask(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	programs := filepath.Join(dir, "programs")
	require.NoError(t, os.WriteFile(programs, []byte("sh\nno-such-program\nsh\n"), 0o600))
	run := startBackgroundCommand(t, cluster, "run", "--each", programs, "--cpu", "0.1", "--env", "DIR="+dir, "--", "{}", "-c", waitForGateScript)
	run.stderr.waitForMatch(t, `task 1 \(no-such-program\) on agent-. could not be started.*--file\n`)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	require.EqualError(t, run.Wait(), "exit status 1")
	assert.Contains(t, run.stderr.String(), "2 of 3 tasks succeeded")
}
