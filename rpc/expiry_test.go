package rpc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestExpiry(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("unused container", c.testUnusedGrant)
	t.Run("disconnected master", c.testDisconnectedMaster)
	t.Run("silent node", c.testSilentNode)
}

func (c testCluster) testUnusedGrant(t *testing.T) {
	agent, master := c.startAgent(t, "idle", newCPUResources(3)), submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, "idle", 3, nil)
	master.waitForCounts(t, 3, 0)
	used, busy, unused := master.grants[0].Id, master.grants[1].Id, master.grants[2].Id
	require.NoError(t, master.Start(used, &spec.Task{Command: []string{"work"}, KeepContainer: true}))
	require.NoError(t, master.Start(busy, newTask()))
	agent.ReportExit(agent.waitForOrders(t, 2)[0].task, &spec.Exit{})
	master.waitForCounts(t, 3, 1)
	detail := c.getApp(t, master.App)
	assert.EqualValues(t, 2, detail.Idle)
	assert.Equal(t, detail.NowMs-master.grants[2].GrantedMs, detail.LongestIdleMs)

	c.updateConfig(t, func(config *spec.Config) { config.Settings.UnusedExpiryMs = 1000 })
	master.waitForCounts(t, 3, 2)
	assert.Equal(t, unused, master.reports[1].Container)
	assert.Equal(t, spec.Outcome_OUTCOME_UNUSED, master.reports[1].Outcome)
	detail = c.getApp(t, master.App)
	assert.Greater(t, detail.NowMs, master.grants[2].GrantedMs+1000)
	assert.EqualValues(t, 1, detail.Idle, "an idle container that has run a task must not expire")
}

func (c testCluster) testDisconnectedMaster(t *testing.T) {
	agent, disconnected, connected := c.startAgent(t, "orphaned", newCPUResources(1)), submitApp(t, c.Client, &spec.App{}), submitApp(t, c.Client, &spec.App{})
	neverAttachedApp := must(c.Client.Apps.Submit(t.Context(), &api.SubmitRequest{App: &spec.App{}}))(t).App
	disconnected.requestContainers(t, "orphaned", 2, newTask())
	task := agent.waitForOrders(t, 1)[0].task
	disconnected.Close()
	c.updateConfig(t, func(config *spec.Config) { config.Settings.MasterExpiryMs = 1000 })
	defer c.updateConfig(t, func(config *spec.Config) { config.Settings = spec.DefaultConfig().Settings })

	for _, app := range []uint64{disconnected.App, neverAttachedApp} {
		info := must(c.Client.Apps.Wait(newTimeoutContext(t), &api.WaitRequest{App: app}))(t)
		assert.Equal(t, spec.AppState_APP_STATE_FAILED, info.State)
		assert.Equal(t, "its master was gone for 1s", info.Message)
	}
	assert.Equal(t, []receivedOrder{{"launch", task}, {"stop", task}, {"drop", task}}, agent.waitForOrders(t, 3))
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.Empty(collect, c.getApp(collect, disconnected.App).Asks) })
	assert.Equal(t, spec.AppState_APP_STATE_RUNNING, c.getApp(t, connected.App).Info.State)
}

func (c testCluster) testSilentNode(t *testing.T) {
	master, ctx := submitApp(t, c.Client, &spec.App{}), newTimeoutContext(t)
	master.requestContainers(t, "unresponsive", 1, newTask())
	// The stream stays open but sends no heartbeats, as if the machine had frozen.
	stream := must(api.NewAgentsClient(c.dialLeader(t, newAgentIdentity("unresponsive"))).Join(ctx))(t)
	startMs := c.getStatus(t).NowMs
	require.NoError(t, stream.Send(&api.NodeNews{Hello: &api.NodeHello{Node: newNodeSpec("unresponsive", newCPUResources(1)), Incarnation: "first"}}))
	var launches []*api.Launch
	for launches == nil {
		launches = must(stream.Recv())(t).Launch
	}
	oldTask := client.TaskIDFromProto(launches[0].Id)

	c.updateConfig(t, func(config *spec.Config) { config.Settings.NodeExpiryMs = 1000 })
	master.waitForCounts(t, 1, 1)
	assert.Equal(t, spec.Outcome_OUTCOME_LOST, master.reports[0].Outcome)
	assert.GreaterOrEqual(t, c.getStatus(t).NowMs, startMs+1000)
	assert.Equal(t, spec.NodeState_NODE_STATE_LOST, c.getNode(t, "unresponsive").State)
	c.updateConfig(t, func(config *spec.Config) { config.Settings = spec.DefaultConfig().Settings })

	// The agent rejoins and reports the exit of the lost task, which must be ignored.
	master.requestContainers(t, "unresponsive", 2, newTask())
	agent := &fakeAgent{Node: client.NewNode(newNodeSpec("unresponsive", newCPUResources(1)), "first", oldTask), client: c.Dial(t, newAgentIdentity("unresponsive"))}
	agent.ReportExit(oldTask, &spec.Exit{})
	agent.joinCluster(t)
	orders := agent.waitForOrders(t, 2)
	assert.Equal(t, receivedOrder{"drop", oldTask}, orders[0])
	agent.ReportExit(orders[1].task, &spec.Exit{})
	master.waitForCounts(t, 2, 2)
	assert.Equal(t, master.grants[1].Id, master.reports[1].Container)
	assert.EqualValues(t, 1, c.getApp(t, master.App).Info.Counters.Lost)
}

func TestNoExpiryAfterSettingsChangeOrQuorumLoss(t *testing.T) {
	t.Parallel()
	const expiry = 3 * time.Second
	c := startCluster(t)
	c.updateConfig(t, func(config *spec.Config) { config.Settings.NodeExpiryMs = time.Hour.Milliseconds() })
	agent, master := c.startAgent(t, "steady", newCPUResources(1)), submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, "steady", 1, newTask())
	task := agent.waitForOrders(t, 1)[0].task

	// The node's first heartbeat is not yet due, but it would be overdue under the new setting.
	c.waitForClusterTime(t, expiry+250*time.Millisecond)
	c.updateConfig(t, func(config *spec.Config) {
		config.Settings.NodeExpiryMs, config.Settings.MasterExpiryMs = expiry.Milliseconds(), expiry.Milliseconds()
	})
	c.waitForClusterTime(t, time.Second)
	require.Zero(t, c.getStatus(t).Counters.Lost, "after shortening node_expiry")

	// With one server killed and one frozen, the third has no quorum.
	c.KillLeader(t)
	frozen := must(c.FindLeader(t.Context()))(t)
	frozen.Freeze()
	for _, server := range c.Servers {
		if process := c.Process(server); process.IsRunning() && process != frozen {
			health := grpc_health_v1.NewHealthClient(c.dialServer(t, server, c.issueCredentials(t, ann)))
			deploytest.WaitUntil(t, func(collect *assert.CollectT) {
				response := must(health.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))(collect)
				assert.Equal(collect, grpc_health_v1.HealthCheckResponse_NOT_SERVING, response.Status)
			})
		}
	}
	time.Sleep(expiry)
	frozen.Thaw()
	c.Restart(t)
	c.waitForClusterTime(t, time.Second)

	agent.ReportExit(task, &spec.Exit{})
	master.waitForCounts(t, 1, 1)
	assert.Equal(t, spec.Outcome_OUTCOME_FINISHED, master.reports[0].Outcome)
	assert.Equal(t, spec.AppState_APP_STATE_RUNNING, c.getApp(t, master.App).Info.State)
}
