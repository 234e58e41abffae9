package localcluster_test

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A userFixture runs commands as a user whose home and configuration are in one temporary
// directory.
type userFixture struct {
	*testing.T
	home string
}

func newUserFixture(t *testing.T) userFixture {
	t.Helper()
	t.Parallel()
	return userFixture{t, t.TempDir()}
}

func (t userFixture) newCommand(args ...string) *exec.Cmd {
	cmd := deploytest.NewCommand(t, args...)
	cmd.Env = append(cmd.Env, "HOME="+t.home, "XDG_CONFIG_HOME="+filepath.Dir(t.configDir()))
	return cmd
}

// configDir returns the path that macOS uses. On Linux, newCommand sets XDG_CONFIG_HOME to match.
func (t userFixture) configDir() string {
	return filepath.Join(t.home, "Library", "Application Support", "bobbin")
}

func (t userFixture) run(args ...string) deploytest.Result {
	return deploytest.RunToCompletion(t, t.newCommand(args...))
}

func (t userFixture) mustRun(args ...string) string {
	result := t.run(args...)
	require.Zero(t, result.Code, result.Stderr)
	return result.Stdout
}

// startDev starts `bobbin dev`, and waits until readyFile exists.
func (t userFixture) startDev(readyFile string, args ...string) (*exec.Cmd, *bytes.Buffer) {
	cmd, output := t.newCommand(append([]string{"dev", "--agents=1"}, args...)...), &bytes.Buffer{}
	cmd.Stdout, cmd.Stderr = output, output
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // if it is still running, it is killed when the test ends
		t.waitForNoProcesses()
	})
	t.waitForFile(readyFile)
	return cmd, output
}

func (t userFixture) waitForFile(path string) {
	deploytest.WaitUntil(t, func(c *assert.CollectT) { assert.FileExists(c, path) })
}

func (t userFixture) waitForNoProcesses() {
	deploytest.WaitUntil(t, func(c *assert.CollectT) { assert.Empty(c, deploytest.FindProcesses(c, t.home)) })
}

// startTask starts a long-running task whose command line contains the home directory, so that
// waitForNoProcesses sees it.
func (t userFixture) startTask(args ...string) {
	started := filepath.Join(t.home, "started")
	t.mustRun(append(args, "run", "--detach", "--", "sh", "-c", `touch "$0"; while sleep 1; do :; done`, started)...)
	t.waitForFile(started)
}

func readPID(t require.TestingT, clusterDir deploy.ClusterDirectory, name string) int {
	text, err := os.ReadFile(filepath.Join(clusterDir.Dir(name), "pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return pid
}

func stopDev(t userFixture, dev *exec.Cmd, signal os.Signal) {
	require.NoError(t, dev.Process.Signal(signal))
	require.NoError(t, dev.Wait(), dev.Stdout)
	assert.Empty(t, deploytest.FindProcesses(t, t.home))
}

func TestDevRestartsStopsAndResumes(test *testing.T) {
	t := newUserFixture(test)
	clusterDir, queues := deploy.ClusterDirectory(filepath.Join(t.home, "my cluster")), filepath.Join(t.home, "queues.yaml")
	require.NoError(t, os.WriteFile(queues, []byte("queues: [{name: default}, {name: etl}]"), 0o600))
	dirFlag, configFlag := "--dir="+string(clusterDir), "--config="+clusterDir.ClientFile()

	dev, output := t.startDev(clusterDir.ClientFile(), dirFlag, "--queues", queues)
	assert.NoDirExists(t, t.configDir())
	t.startTask(configFlag)
	assert.Contains(t, t.run("dev", dirFlag).Stderr, "is in use")

	for _, name := range []string{"server-2", "agent-1"} {
		oldPID := readPID(t, clusterDir, name)
		require.NoError(t, syscall.Kill(oldPID, syscall.SIGKILL))
		deploytest.WaitUntil(t, func(c *assert.CollectT) { assert.NotEqual(c, oldPID, readPID(c, clusterDir, name)) })
	}
	t.mustRun(configFlag, "cluster", "verify")
	stopDev(t, dev, syscall.SIGTERM)
	assert.Contains(t, output.String(), "server-2 exited (signal: killed)")
	assert.NoFileExists(t, clusterDir.ClientFile())

	dev, _ = t.startDev(clusterDir.ClientFile(), dirFlag, "--agent-resources=cpu=6,gpu=1")
	assert.Contains(t, t.mustRun(configFlag, "node", "list"), "gpu")
	assert.Contains(t, t.mustRun(configFlag, "queue", "list"), "etl")
	t.mustRun(configFlag, "app", "show", "app-1")
	stopDev(t, dev, os.Interrupt)
}

func TestKilledDevLeavesNoProcesses(test *testing.T) {
	t := newUserFixture(test)
	defaultFile := filepath.Join(t.configDir(), "client.yaml")
	dev, _ := t.startDev(defaultFile)
	t.startTask()

	// The worst case: the agent is dead and cannot stop its tasks, and a server is frozen.
	clusterDir := deploy.ClusterDirectory(filepath.Join(t.configDir(), "dev"))
	require.NoError(t, syscall.Kill(readPID(t, clusterDir, "agent-1"), syscall.SIGKILL))
	require.NoError(t, syscall.Kill(readPID(t, clusterDir, "server-1"), syscall.SIGSTOP))
	require.NoError(t, dev.Process.Kill())
	t.waitForNoProcesses()
	require.NoFileExists(t, clusterDir.ClientFile(), "the client file would indicate that the cluster is ready")

	// The next run recognizes the leftover default configuration as its own, and removes it on
	// exit.
	dev, _ = t.startDev(clusterDir.ClientFile())
	t.mustRun("status")
	stopDev(t, dev, os.Interrupt)
	assert.NoFileExists(t, defaultFile)
}

func TestDevDoesNotModifyAnotherCluster(test *testing.T) {
	t := newUserFixture(test)
	other := deploy.ClusterDirectory(t.configDir())
	t.mustRun("cluster", "init", "--dir", string(other), "--server", "s1=127.0.0.1:1")
	before, err := os.ReadFile(other.ClientFile())
	require.NoError(t, err)

	assert.Contains(t, t.run("dev", "--dir", string(other)).Stderr, "already exists")
	dev, output := t.startDev(filepath.Join(t.configDir(), "dev", "client.yaml"))
	stopDev(t, dev, os.Interrupt)
	assert.Contains(t, output.String(), "export BOBBIN_CONFIG='")

	after, err := os.ReadFile(other.ClientFile())
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestDevRejectsInvalidFlagsBeforeStarting(test *testing.T) {
	t := newUserFixture(test)
	dir, queues := filepath.Join(t.home, "cluster"), filepath.Join(t.home, "queues.yaml")
	require.NoError(t, os.WriteFile(queues, []byte("queues: [{name: a, wieght: 2}]"), 0o600))
	for flag, expected := range map[string]string{
		"--queues=" + queues:            "wieght",
		"--agents=-1":                   "--agents must be",
		"--agent-resources=memory=4096": "has no unit",
	} {
		result := t.run("dev", "--dir", dir, flag)
		assert.NotZero(t, result.Code)
		assert.Contains(t, result.Stderr, expected)
		assert.NoDirExists(t, dir)
	}
}

func TestLaunchErrorIncludesLogOfFailedProcess(t *testing.T) {
	t.Parallel()
	first := deploytest.Start(t, localcluster.Options{})
	require.NoError(t, first.Stop())
	listener, err := net.Listen("tcp", first.Config.Servers[1].Address)
	require.NoError(t, err)
	defer func() { assert.NoError(t, listener.Close()) }()

	_, err = localcluster.Launch(t.Context(), localcluster.Options{Binary: deploytest.BinaryPath(t), Dir: string(first.ClusterDirectory)})
	require.ErrorContains(t, err, "server-2 has stopped")
	require.ErrorContains(t, err, "in use")
	assert.Empty(t, deploytest.FindProcesses(t, string(first.ClusterDirectory)))
	_, err = identity.Load(first.ClientFile())
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestNodeIsConnectedOnlyWhileAgentRuns(t *testing.T) {
	t.Parallel()
	c := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	isConnected := func(tb require.TestingT) bool {
		listed, err := c.Client.Nodes.List(t.Context(), &api.ListNodesRequest{})
		require.NoError(tb, err)
		return listed.Nodes[0].Connected
	}
	c.Process("agent-1").Kill()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.False(collect, isConnected(collect)) })
	c.Restart(t)
	assert.True(t, isConnected(t))
}

func TestAgentOmittedOnResumeIsNotReady(t *testing.T) {
	t.Parallel()
	queues := spec.DefaultConfig()
	queues.Settings.NodeExpiryMs = 3000
	first := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1), Queues: queues})
	require.NoError(t, first.Stop())

	second := deploytest.Start(t, localcluster.Options{Dir: string(first.ClusterDirectory)})
	listed, err := second.Client.Nodes.List(t.Context(), &api.ListNodesRequest{})
	require.NoError(t, err)
	assert.NotEqual(t, spec.NodeState_NODE_STATE_READY, listed.Nodes[0].State)
}
