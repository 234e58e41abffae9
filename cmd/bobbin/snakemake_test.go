package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

func TestSnakemakeRecipe(t *testing.T) {
	if os.Getenv("BOBBIN_TEST_SNAKEMAKE") == "" {
		t.Skip("set BOBBIN_TEST_SNAKEMAKE=1 to run this test, which needs Snakemake 7")
	}
	cluster, directory := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)}), t.TempDir()
	require.NoError(t, os.CopyFS(directory, os.DirFS(filepath.Join("..", "..", "docs", "snakemake"))))
	newShell := func(script string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = directory, cluster.NewCommand(t).Env
		// With CI=true, Snakemake polls every second instead of every ten.
		cmd.Env = append(cmd.Env, "CI=true", "PATH="+filepath.Dir(deploytest.BinaryPath(t))+":"+os.Getenv("PATH"))
		return cmd
	}
	runShell := func(script string) deploytest.Result { return deploytest.RunToCompletion(t, newShell(script)) }

	result := runShell(readDocCodeBlocks(t, "scripting.md", "sh")[0])
	require.Equal(t, "3\n", result.Stdout, result.Stderr)
	assert.Regexp(t, `app-3 +succeeded .* total\napp-2 +succeeded .* count\napp-1 +succeeded .* count\n`, cluster.MustRun(t, "app", "list"))

	result = runShell("touch texts/c.txt; snakemake --profile profile")
	require.Equal(t, 1, result.Code, result)
	failedApp := regexp.MustCompile(`cluster_jobid: (app-\d+)`).FindStringSubmatch(result.Stderr)
	require.NotNil(t, failedApp, result.Stderr)
	assert.Contains(t, cluster.Run(t, "app", "logs", failedApp[1]).Stderr, "texts/c.txt is empty\n")
	assert.Equal(t, "failed\n", runShell("profile/status app-99").Stdout)

	startedFile := filepath.Join(directory, "started")
	slowWorkflow := writeTempFile(t, "rule slow:\n  output: 'never'\n  shell: 'touch "+startedFile+"; sleep 600'\n")
	workflow := newShell("exec snakemake --profile profile --snakefile " + slowWorkflow)
	require.NoError(t, workflow.Start())
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.FileExists(collect, startedFile) })
	cluster.KillLeader(t)
	assert.Equal(t, "running\n", runShell("profile/status app-5").Stdout)
	require.NoError(t, workflow.Process.Signal(syscall.SIGINT))
	require.Error(t, workflow.Wait())
	requireFailure(t, cluster.Run(t, "app", "wait", "app-5"), "app-5 was killed")

	cluster.KillLeader(t)
	assert.Equal(t, "running\n", runShell("profile/status app-1").Stdout, "an outage must not fail a job")
}
