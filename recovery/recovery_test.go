package recovery_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A testJob is an app whose tasks each record their start in dir, and run until endTask is called.
type testJob struct {
	*client.Master
	dir string
}

func startJob(t *testing.T, c *client.Client) testJob {
	t.Helper()
	master, err := c.Submit(t.Context(), &spec.App{})
	require.NoError(t, err)
	t.Cleanup(master.Close)
	return testJob{master, t.TempDir()}
}

// startTask waits until the named task has started, and returns the ID of its container.
func (j testJob) startTask(t *testing.T, name string) (containerID uint64) {
	t.Helper()
	script := `echo $BOBBIN_CONTAINER >> "$0.started"; until [ -e "$0.end" ]; do sleep 0.02; done`
	task := &spec.Task{Command: []string{"sh", "-c", script, filepath.Join(j.dir, name)}}
	require.NoError(t, j.Ask(&spec.Ask{Key: name, Total: 1, Resources: &spec.Resources{Cpu: 100}, Task: task}))
	deploytest.WaitUntil(t, func(t *assert.CollectT) {
		_, err := fmt.Sscan(strings.Join(j.readStarts(name), ""), &containerID)
		require.NoError(t, err)
	})
	return containerID
}

// readStarts returns the container ID of each start of the named task.
func (j testJob) readStarts(name string) []string {
	text, _ := os.ReadFile(filepath.Join(j.dir, name+".started"))
	return strings.Fields(string(text))
}

func (j testJob) endTask(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(j.dir, name+".end"), nil, 0o600))
}

func waitForCounters(t *testing.T, c *client.Client, expected *spec.Counters) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		status, err := c.Cluster.Status(t.Context(), &api.StatusRequest{})
		require.NoError(collect, err)
		require.True(collect, expected.EqualVT(status.Counters), "the counters are %v", status.Counters)
	})
}

// startUnmanagedServer runs a server outside the local cluster's control, until the test ends.
func startUnmanagedServer(t *testing.T, dir string) {
	t.Helper()
	server := deploytest.NewCommand(t, "server", "--dir", dir)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
}

func getLeaderAndFollowers(t *testing.T, cluster *deploytest.Cluster) (leader string, followers []string) {
	t.Helper()
	process, err := cluster.FindLeader(t.Context())
	require.NoError(t, err)
	return process.Name, slices.DeleteFunc(slices.Clone(cluster.Servers), func(name string) bool { return name == process.Name })
}

func TestRestoredClusterAdoptsRunningTasks(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	j := startJob(t, cluster.Client)
	j.startTask(t, "long")
	j.startTask(t, "short")
	backup := filepath.Join(t.TempDir(), "backup")
	require.Contains(t, cluster.MustRun(t, "cluster", "backup", backup), "containers: 2")

	// The state changes after the backup, and then every server is lost.
	j.endTask(t, "short")
	waitForCounters(t, cluster.Client, &spec.Counters{Granted: 2, Completed: 1})
	lastContainerID := j.startTask(t, "after-backup")
	for _, name := range cluster.Servers {
		cluster.Process(name).Kill()
	}

	restored := deploy.ClusterDirectory(filepath.Join(t.TempDir(), "restored"))
	cluster.MustRun(t, "cluster", "restore", backup, "--dir", string(restored), "--authority", string(cluster.ClusterDirectory))
	for _, name := range cluster.Servers {
		startUnmanagedServer(t, restored.Dir(name))
	}
	cluster.ConfirmClient(t)
	waitForCounters(t, cluster.Client, &spec.Counters{Granted: 2, Lost: 1})
	// The master is rejected for its certificate if it reconnects before the confirmation.
	require.Regexp(t, "another master|is suspended", j.Finish(t.Context(), nil))

	newJob := startJob(t, cluster.Client)
	require.Greater(t, newJob.App, j.App+1000)
	require.Greater(t, newJob.startTask(t, "new"), lastContainerID+1000)
	j.endTask(t, "long")
	waitForCounters(t, cluster.Client, &spec.Counters{Granted: 3, Completed: 1, Lost: 1})
	for _, name := range []string{"long", "short", "after-backup"} {
		require.Len(t, j.readStarts(name), 1, name)
	}
	cluster.MustRun(t, "cluster", "verify")
}

func TestRecoveryFromOneSurvivor(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	j := startJob(t, cluster.Client)
	j.startTask(t, "long")
	cluster.MustRun(t, "cluster", "verify")
	survivor, removed := cluster.Servers[0], cluster.Servers[1]
	require.Contains(t, cluster.Run(t, "cluster", "recover", "--dir", cluster.Dir(survivor)).Stderr, "in use by another server")
	for _, name := range cluster.Servers {
		cluster.Process(name).Kill()
	}
	originalConfig, err := os.ReadFile(filepath.Join(cluster.Dir(survivor), "server.yaml"))
	require.NoError(t, err)

	require.Contains(t, cluster.MustRun(t, "cluster", "recover", "--dir", cluster.Dir(survivor)), "containers: 1")
	copyPaths, err := filepath.Glob(cluster.Dir(survivor) + ".before-recovery-*/server.yaml")
	require.NoError(t, err)
	require.Len(t, copyPaths, 1)
	copiedConfig, err := os.ReadFile(copyPaths[0])
	require.NoError(t, err)
	require.Equal(t, originalConfig, copiedConfig)

	require.NoError(t, cluster.Start(survivor))
	cluster.ConfirmClient(t)
	j.endTask(t, "long")
	waitForCounters(t, cluster.Client, &spec.Counters{Granted: 1, Completed: 1})
	require.Contains(t, cluster.Run(t, "server", "--dir", cluster.Dir(removed)).Stderr, removed+" has been removed from its cluster")

	// Add new servers at the addresses of the removed ones.
	for i, oldServer := range cluster.Config.Servers[1:] {
		name := fmt.Sprint("new-", i)
		cluster.MustRun(t, "cluster", "add", name+"="+oldServer.Address)
		startUnmanagedServer(t, cluster.Dir(name))
		require.NoError(t, deploy.WaitUntilVoter(newTimeoutContext(t), cluster.Client, name))
	}
	cluster.Process(survivor).Kill()
	startJob(t, cluster.Client).startTask(t, "after")
}

func newTimeoutContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deploytest.Timeout)
	t.Cleanup(cancel)
	return ctx
}

func TestEveryServerCanBeReplacedWhileTasksRun(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	userConfig := cluster.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "u"})
	j := startJob(t, cluster.Client)
	j.startTask(t, "long")

	leader, followers := getLeaderAndFollowers(t, cluster)
	cluster.Process(followers[0]).Kill()
	require.Contains(t, cluster.Run(t, "cluster", "remove", followers[1]).Stderr, "would leave no quorum, because "+followers[0])
	require.Contains(t, cluster.Run(t, "cluster", "remove", "nobody").Stderr, "unknown server")

	for _, name := range []string{followers[0], leader, followers[1]} {
		_, err := cluster.ReplaceServer(newTimeoutContext(t), name)
		require.NoError(t, err)
		cluster.MustRun(t, "app", "list", "--config", userConfig)
	}
	require.Contains(t, cluster.Run(t, "cluster", "add", leader+"=127.0.0.1:9").Stderr, "names cannot be reused")

	// None of the servers in the agent's original configuration remains.
	cluster.Process("agent-1").Kill()
	cluster.Restart(t)
	j.endTask(t, "long")
	waitForCounters(t, cluster.Client, &spec.Counters{Granted: 1, Completed: 1})
	require.NoError(t, j.Finish(newTimeoutContext(t), nil))
	cluster.MustRun(t, "cluster", "verify")
}

func TestStepDownChangesLeaderOnce(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	// On a busy machine, a concurrent election can make an attempt fail.
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		oldLeader, _ := getLeaderAndFollowers(t, cluster)
		_, err := cluster.Client.Cluster.StepDown(newTimeoutContext(t), &api.StepDownRequest{})
		require.NoError(collect, err)
		newLeader, _ := getLeaderAndFollowers(t, cluster)
		require.NotEqual(collect, oldLeader, newLeader)
	})
}
