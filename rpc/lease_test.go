package rpc_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func startClusterWithNodeExpiry(t *testing.T, expiry time.Duration, options localcluster.Options) testCluster {
	t.Helper()
	options.Queues = spec.DefaultConfig()
	options.Queues.Settings.NodeExpiryMs = expiry.Milliseconds()
	return testCluster{deploytest.Start(t, options)}
}

// joinWithLease opens a stream for the node name, whose first message renews its lease.
func (c testCluster) joinWithLease(t *testing.T, name, incarnation string, capabilities ...string) api.Agents_JoinClient {
	t.Helper()
	stream := must(api.NewAgentsClient(c.dialLeader(t, newAgentIdentity(name))).Join(newTimeoutContext(t)))(t)
	hello := &api.NodeHello{Node: newNodeSpec(name, newCPUResources(1)), Incarnation: incarnation, Status: spec.NewNodeStatus("", capabilities)}
	require.NoError(t, stream.Send(&api.NodeNews{Hello: hello, RenewLease: true}))
	return stream
}

// receiveUntil returns the first orders that meet condition.
func receiveUntil(t *testing.T, stream api.Agents_JoinClient, condition func(*api.Orders) bool) *api.Orders {
	t.Helper()
	for {
		if orders := must(stream.Recv())(t); condition(orders) {
			return orders
		}
	}
}

func hasLease(orders *api.Orders) bool  { return orders.LeaseMs > 0 }
func hasLaunch(orders *api.Orders) bool { return len(orders.Launch) > 0 }

// requestFencedTask returns a master that has asked for a fenced task on node.
func (c testCluster) requestFencedTask(t *testing.T, node string) *testMaster {
	t.Helper()
	master := submitApp(t, c.Client, &spec.App{})
	require.True(t, master.SupportsFencing())
	master.requestContainers(t, node, 1, &spec.Task{Command: []string{"work"}, Fenced: true})
	return master
}

func TestFencedTaskIsLostOnlyAfterItsLease(t *testing.T) {
	t.Parallel()
	for name, disrupt := range map[string]func(*testing.T, testCluster){
		"lowered node_expiry": func(t *testing.T, c testCluster) {
			t.Helper()
			c.updateConfig(t, func(config *spec.Config) { config.Settings.NodeExpiryMs = 1000 })
		},
		"new data directory": func(t *testing.T, c testCluster) {
			t.Helper()
			c.joinWithLease(t, "n", "other/boot", spec.CapabilityFencing)
		},
		"revocation": func(t *testing.T, c testCluster) {
			t.Helper()
			c.MustRun(t, "node", "revoke", "n")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startClusterWithNodeExpiry(t, 3*time.Second, localcluster.Options{})
			master := c.requestFencedTask(t, "n")
			stream := c.joinWithLease(t, "n", "directory/boot", spec.CapabilityFencing)
			require.True(t, receiveUntil(t, stream, hasLaunch).Launch[0].Task.Fenced)
			sentAt := time.Now()
			require.NoError(t, stream.Send(&api.NodeNews{RenewLease: true}))
			lease := time.Duration(receiveUntil(t, stream, hasLease).LeaseMs) * time.Millisecond
			require.NoError(t, stream.CloseSend())

			disrupt(t, c)
			master.waitForCounts(t, 1, 1)
			require.Equal(t, spec.Outcome_OUTCOME_LOST, master.reports[0].Outcome)
			require.Greater(t, time.Since(sentAt), lease)
		})
	}
}

func TestLeaseNeedsNoWaitAfterRebootAndIsNotGrantedWithoutQuorum(t *testing.T) {
	t.Parallel()
	c := startClusterWithNodeExpiry(t, time.Hour, localcluster.Options{Relayed: true})
	c.requestFencedTask(t, "old")
	require.False(t, receiveUntil(t, c.joinWithLease(t, "old", "a"), hasLaunch).Launch[0].Task.Fenced, "an old agent rejects the field")

	master := c.requestFencedTask(t, "n")
	stream := c.joinWithLease(t, "n", "directory/boot-1", spec.CapabilityFencing)
	receiveUntil(t, stream, hasLaunch)
	require.NoError(t, stream.CloseSend())
	stream = c.joinWithLease(t, "n", "directory/boot-2", spec.CapabilityFencing)
	receiveUntil(t, stream, hasLease)
	master.waitForCounts(t, 1, 1)

	// The isolated leader keeps the stream open until it steps down.
	c.Isolate(c.getStatus(t).Leader)
	require.NoError(t, stream.Send(&api.NodeNews{RenewLease: true}))
	for orders, err := stream.Recv(); err == nil; orders, err = stream.Recv() {
		require.Zero(t, orders.LeaseMs)
	}
}

func TestServerOutageAndAgentRestartFreezeNoTask(t *testing.T) {
	t.Parallel()
	const nodeExpiry = 5 * time.Second
	c := startClusterWithNodeExpiry(t, nodeExpiry, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	agent, progressFile := c.Agents[0], filepath.Join(t.TempDir(), "progress")
	c.MustRun(t, "run", "--detach", "--", "sh", "-c", `while :; do echo >>"$0"; sleep 0.05; done`, progressFile)
	waitForProgress := func() {
		before, _ := os.ReadFile(progressFile)
		deploytest.WaitUntil(t, func(collect *assert.CollectT) {
			assert.Greater(collect, len(must(os.ReadFile(progressFile))(collect)), len(before)+1)
		})
	}
	waitForProgress()

	// One server is down, one has no leader, and one does not respond.
	c.KillLeader(t)
	c.Process(c.getStatus(t).Leader).Freeze()
	outageStart := time.Now()
	c.Process(agent).Kill()
	require.NoError(t, c.Start(agent))
	for time.Since(outageStart) < nodeExpiry {
		waitForProgress()
	}
	require.NotContains(t, string(must(os.ReadFile(filepath.Join(c.Dir(agent), "supervisor", "log")))(t)), "frozen")
}
