package job_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A networkCluster has a server and an agent in the network namespace of each of deploytest.Hosts.
type networkCluster struct {
	network deploytest.Network
	dir     deploy.ClusterDirectory
	servers map[string]*exec.Cmd
}

func startNetworkCluster(t *testing.T, agentResources string) *networkCluster {
	t.Helper()
	c := &networkCluster{deploytest.NewNetwork(t), deploy.ClusterDirectory(t.TempDir()), map[string]*exec.Cmd{}}
	clusterSpec := deploy.ClusterSpec{Admin: "admin"}
	for _, host := range deploytest.Hosts {
		clusterSpec.Servers = append(clusterSpec.Servers, identity.Member{Name: host, Address: deploytest.Addresses[host] + ":7400"})
		clusterSpec.Agents = append(clusterSpec.Agents, "agent-"+host)
	}
	require.NoError(t, c.dir.Init(clusterSpec))
	for _, host := range deploytest.Hosts {
		agent := "agent-" + host
		c.servers[host] = c.start(t, host, "server", "--dir", c.dir.Dir(host)).Cmd
		c.start(t, host, "agent", "--dev", "--config", c.dir.AgentFile(agent), "--dir", c.dir.Dir(agent), "--resources", agentResources)
	}
	waitUntil(t, func() bool {
		nodeList, _ := c.newCommand(t.Context(), t, deploytest.Hub, "node", "list", "-o", "json").Output() // it fails until a server listens
		return strings.Count(string(nodeList), `"`+spec.CapabilityGang+`"`) == len(deploytest.Hosts)
	})
	return c
}

func (c *networkCluster) newCommand(ctx context.Context, t *testing.T, host string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := c.network.NewCommand(ctx, host, append([]string{deploytest.BinaryPath(t)}, args...)...)
	cmd.Env = append(os.Environ(), client.ConfigEnv+"="+c.dir.ClientFile())
	// An agent stops its tasks on SIGTERM.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, deploytest.Timeout
	return cmd
}

// start runs a bobbin command on host until the test ends.
func (c *networkCluster) start(t *testing.T, host string, args ...string) *backgroundCommand {
	t.Helper()
	b := &backgroundCommand{Cmd: c.newCommand(t.Context(), t, host, args...)}
	b.Stdout, b.Stderr = &b.stdout, &b.stderr
	require.NoError(t, b.Start())
	t.Cleanup(func() {
		if _ = b.Wait(); t.Failed() {
			log := b.stderr.String()
			t.Logf("the standard error of %q ends:\n%s", args, log[max(0, len(log)-4000):])
		}
	})
	return b
}

func (c *networkCluster) mustRun(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*deploytest.Timeout)
	defer cancel()
	result := deploytest.RunToCompletion(t, c.newCommand(ctx, t, deploytest.Hub, args...))
	require.Zero(t, result.Code, "bobbin %q:\n%s%s", args, result.Stdout, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

func TestPyTorchSurvivesAKilledRankAndAKilledLeader(t *testing.T) {
	python := os.Getenv("BOBBIN_TEST_PYTORCH")
	if python == "" {
		t.Skip("set BOBBIN_TEST_PYTORCH to a Python interpreter that has PyTorch")
	}
	cluster := startNetworkCluster(t, "cpu=2,memory=2GiB")
	// The gang fills the cluster exactly.
	startTraining := func() (app string, logs *backgroundCommand) {
		app = cluster.mustRun(t, slices.Concat(
			strings.Fields("run --detach --gang -n 3 --cpu 2 --memory 2GiB --retries 1 --file testdata/train.py --"),
			[]string{python, "train.py", "--checkpoint", filepath.Join(t.TempDir(), "model.pt")})...)
		return app, cluster.start(t, deploytest.Hub, "app", "logs", "-f", app)
	}
	app, logs := startTraining()
	cluster.mustRun(t, "app", "wait", app)
	expectedResult := logs.stdout.waitForMatch(t, `result \w{64}`)[0]

	var status struct{ Leader string }
	require.NoError(t, json.Unmarshal([]byte(cluster.mustRun(t, "status", "-o", "json")), &status))
	app, logs = startTraining()
	pid := parseInt(t, logs.stdout.waitForMatch(t, `rank 1 is process (\d+) `)[1])
	logs.stdout.waitForMatch(t, "finished epoch 1\n")
	require.NoError(t, cluster.servers[status.Leader].Process.Kill())
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	cluster.mustRun(t, "app", "wait", app)

	assert.Equal(t, expectedResult, logs.stdout.waitForMatch(t, `result \w{64}`)[0])
	logs.stdout.waitForMatch(t, `rank 1 is process \d+ and starts at epoch [1-9]`)
	logs.stderr.waitForMatch(t, `task 1 on agent-m\d died of signal 9; the whole gang will run again`)
	t.Log(logs.stderr.waitForMatch(t, `3 of 3 tasks succeeded in \S+, 1 retried\n`)[0], expectedResult)
}
