package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestAgent(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	// waitForLines waits until the file at path has at least minCount lines, and returns them.
	waitForLines := func(t *testing.T, path string, minCount int) (lines []string) {
		t.Helper()
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			text, err := os.ReadFile(path)
			require.NoError(collect, err)
			lines = strings.Fields(string(text))
			assert.GreaterOrEqual(collect, len(lines), minCount)
		})
		return lines
	}

	t.Run("starts each task exactly once across agent crashes", func(t *testing.T) {
		const taskCount = 100
		startedFile := filepath.Join(t.TempDir(), "started")
		runCommand := cluster.NewCommand(t, "run", "-n", strconv.Itoa(taskCount), "--cpu", "0.5", "--", "sh", "-c", `echo $BOBBIN_TASK_INDEX >>"$0"; echo out`, startedFile)
		var stdout, stderr strings.Builder
		runCommand.Stdout, runCommand.Stderr = &stdout, &stderr
		require.NoError(t, runCommand.Start())
		for _, startedCount := range []int{1, 30, 60} {
			waitForLines(t, startedFile, startedCount)
			cluster.Process("agent-1").Kill()
			cluster.Restart(t)
		}
		require.NoError(t, runCommand.Wait(), &stderr)
		var expectedIndexes []string
		for i := range taskCount {
			expectedIndexes = append(expectedIndexes, strconv.Itoa(i))
		}
		assert.ElementsMatch(t, expectedIndexes, waitForLines(t, startedFile, taskCount))
		assert.Equal(t, strings.Repeat("out\n", taskCount), stdout.String())
	})

	t.Run("stops its tasks with --dev", func(t *testing.T) {
		startedFile := filepath.Join(t.TempDir(), "started")
		cluster.MustRun(t, "run", "--detach", "--", "sh", "-c", `echo yes >"$0"; sleep 600`, startedFile)
		waitForLines(t, startedFile, 1)
		require.NoError(t, cluster.Process("agent-1").Terminate())
		assert.Empty(t, deploytest.FindProcesses(t, cluster.Dir("agent-1")))
	})

	t.Run("leaves tasks running after SIGTERM", func(t *testing.T) {
		agentDirectory, err := os.MkdirTemp("/tmp", "bobbin-test-") //nolint:usetesting // other accounts need to traverse the parent directory
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, os.RemoveAll(agentDirectory)) })
		defer cluster.MustRun(t, "agent", "stop-tasks", "--dir", agentDirectory)
		config := cluster.NewConfigFile(t, identity.Identity{Role: identity.Agent, Name: "real"})
		startAgent := func() *exec.Cmd {
			cmd := deploytest.NewCommand(t, "agent", "--config", config, "--dir", agentDirectory, "--resources", "memory=1GiB", "--label", "kind=real")
			require.NoError(t, cmd.Start())
			return cmd
		}
		stopAgent := func(cmd *exec.Cmd) {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			require.NoError(t, cmd.Wait())
		}

		agent := startAgent()
		runCommand := cluster.NewCommand(t, "run", "--require", "kind=real", "--", "sh", "-c", "bobbin version && id -u >uid; until test -e proceed; do sleep 0.01; done")
		require.NoError(t, runCommand.Start())
		var uidFiles []string
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			uidFiles, err = filepath.Glob(filepath.Join(agentDirectory, "tasks", "*", "work", "uid"))
			require.NoError(collect, err)
			assert.Len(collect, uidFiles, 1)
		})
		assert.NotEqual(t, []string{"0"}, waitForLines(t, uidFiles[0], 1))
		stopAgent(agent)
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(uidFiles[0]), "proceed"), nil, 0o600))
		agent = startAgent()
		require.NoError(t, runCommand.Wait())
		stopAgent(agent)
	})

	t.Run("exits if its certificate belongs to another cluster", func(t *testing.T) {
		authority, err := identity.NewAuthority()
		require.NoError(t, err)
		config, path := cluster.Config, filepath.Join(t.TempDir(), "agent.yaml")
		config.Credential, err = authority.Issue(identity.Identity{Role: identity.Agent, Name: "foreign"})
		require.NoError(t, err)
		require.NoError(t, config.Save(path))
		result := deploytest.Run(t, "agent", "--dev", "--config", path, "--dir", t.TempDir())
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, "belongs to another cluster")
	})
}
