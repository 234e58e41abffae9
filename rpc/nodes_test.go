package rpc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestNodes(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	// The heartbeat interval is a fifth of this, and it takes one heartbeat to detect a duplicate
	// agent.
	c.updateConfig(t, func(config *spec.Config) { config.Settings.NodeExpiryMs = 6000 })
	t.Run("two agents with one name", c.testDuplicateNodeName)
	t.Run("drain", c.testDrain)
	t.Run("resize", c.testResize)
	t.Run("offer", c.testOffer)
	t.Run("health", c.testHealth)
	t.Run("capabilities", c.testCapabilities)
	t.Run("remove", c.testRemove)
}

func (c testCluster) testDuplicateNodeName(t *testing.T) {
	first, master := c.startAgent(t, "duplicate", newCPUResources(1)), submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, "duplicate", 1, newTask())
	first.waitForOrders(t, 1)

	second := &fakeAgent{Node: client.NewNode(newNodeSpec("duplicate", newCPUResources(1)), "second"), client: first.client}
	assertRejected(t, second.client.ServeNode(newTimeoutContext(t), second.Node, second, nil), codes.AlreadyExists, "another agent is running as node duplicate")
	assert.EqualValues(t, 1, c.getNode(t, "duplicate").Containers, "the first agent must keep its container")

	first.disconnect()
	second.joinCluster(t)
	master.waitForCounts(t, 1, 1)
	assert.Equal(t, spec.Outcome_OUTCOME_LOST, master.reports[0].Outcome)
	master.requestContainers(t, "duplicate", 2, newTask())
	master.waitForCounts(t, 2, 1)
	assert.Equal(t, master.grants[1].Id, second.waitForOrders(t, 1)[0].task.Container, "the first agent's task must not be launched again")
}

func (c testCluster) testDrain(t *testing.T) {
	agent, master := c.startAgent(t, "leaving", newCPUResources(3)), submitApp(t, c.Client, &spec.App{})
	drainNode := func(request *api.DrainRequest) {
		request.Node = "leaving"
		must(c.Client.Nodes.Drain(t.Context(), request))(t)
	}
	master.requestContainers(t, "leaving", 1, newTask())
	agent.waitForOrders(t, 1)

	hourMs, startMs := time.Hour.Milliseconds(), c.getStatus(t).NowMs
	drainNode(&api.DrainRequest{GraceMs: hourMs})
	master.waitForCounts(t, 1, 1)
	deadline := master.reports[0].Notice.GetDeadlineMs()
	assert.GreaterOrEqual(t, deadline, startMs+hourMs)
	assert.LessOrEqual(t, deadline, c.getStatus(t).NowMs+hourMs)
	assert.Equal(t, "node leaving is drained", master.reports[0].Message)

	c.failOver(t)
	master.requestContainers(t, "leaving", 2, nil)
	containers := must(c.Client.Apps.ListContainers(t.Context(), &api.ListContainersRequest{App: master.App}))(t).Containers
	require.Len(t, containers, 1, "a draining node must get no new container")
	assert.Equal(t, deadline, containers[0].Notice.GetDeadlineMs())
	assert.Positive(t, c.getNode(t, "leaving").GetDrainLeftMs())

	drainNode(&api.DrainRequest{Cancel: true})
	master.waitForCounts(t, 2, 2)
	assert.True(t, master.reports[1].Notice.GetWithdrawn())
	assert.Nil(t, c.getNode(t, "leaving").DrainLeftMs)

	// One container is busy and the other idle.
	drainNode(&api.DrainRequest{GraceMs: 200})
	master.waitForCounts(t, 2, 6)
	assert.GreaterOrEqual(t, c.getStatus(t).NowMs, master.reports[2].Notice.GetDeadlineMs())
	for _, report := range master.reports[4:] {
		assert.Equal(t, spec.Outcome_OUTCOME_PREEMPTED, report.Outcome)
	}
	agent.disconnect()
	agent.joinCluster(t)
	assert.Zero(t, c.getNode(t, "leaving").Containers)
	assert.NotNil(t, c.getNode(t, "leaving").DrainLeftMs, "rejoining must not cancel the drain")
}

func (c testCluster) testResize(t *testing.T) {
	agent, master := c.startAgent(t, "elastic", &spec.Resources{Memory: 1 << 30}), submitApp(t, c.Client, &spec.App{})
	resizeNode := func(cpu int64) *spec.Resources {
		return must(c.Client.Nodes.Resize(t.Context(), &api.ResizeRequest{Node: "elastic", Amounts: map[string]int64{"cpu": cpu}}))(t).Size
	}
	master.requestContainers(t, "elastic", 3, newTask())
	assert.EqualValues(t, 1<<30, resizeNode(2000).Memory, "an omitted resource must be unchanged")
	master.waitForCounts(t, 2, 0)
	agent.waitForOrders(t, 2)

	resizeNode(1000)
	agent.disconnect()
	agent.joinCluster(t)
	node := c.getNode(t, "elastic")
	assert.EqualValues(t, 1000, node.Capacity.Cpu)
	assert.EqualValues(t, 2, node.Containers, "reducing capacity must not kill containers")

	agent.disconnect()
	agent.Node = client.NewNode(newNodeSpec("elastic", newCPUResources(5)), "first")
	agent.joinCluster(t)
	assert.Equal(t, newCPUResources(5).Vector(), c.getNode(t, "elastic").Capacity.Vector(), "a changed capacity from the agent must override the resize")
}

func (c testCluster) testOffer(t *testing.T) {
	agent, master := c.startAgent(t, "lent", nil), submitApp(t, c.Client, &spec.App{})
	assertOffer := func(id string, offered, taken int64) {
		t.Helper()
		response := must(c.Client.Nodes.Offer(t.Context(), &api.OfferRequest{Node: "lent", Id: id, Resources: &spec.Resources{Cpu: offered, Memory: 64}}))(t)
		assert.Equal(t, (&spec.Resources{Cpu: taken}).Vector(), response.Taken.Vector())
		assert.Equal(t, (&spec.Resources{Cpu: offered - taken, Memory: 64}).Vector(), response.Declined.Vector())
	}
	assertBorrowed := func(coreCount int64) {
		t.Helper()
		node := c.getNode(t, "lent")
		for _, amount := range []*spec.Resources{node.Borrowed, node.Capacity, node.Used} {
			assert.Equal(t, newCPUResources(coreCount).Vector(), amount.Vector())
		}
	}
	assertOffer("early", 4000, 0)
	master.requestContainers(t, "lent", 5, newTask())
	assertOffer("early", 4000, 0)
	assertOffer("small", 999, 0)
	assertBorrowed(0)

	assertOffer("a", 2500, 2000)
	assertOffer("a", 2500, 2000)
	assertBorrowed(2)
	c.failOver(t)
	assertOffer("a", 2500, 2000)
	assertBorrowed(2)
	assertOffer("", 1000, 1000)
	assertOffer("", 1000, 1000)
	assertBorrowed(4)

	for i, launch := range agent.waitForOrders(t, 4) {
		agent.ReportExit(launch.task, &spec.Exit{})
		master.waitForCounts(t, 4, i+1)
		assertBorrowed(int64(3 - i))
	}
	assert.EqualValues(t, 1, c.getApp(t, master.App).Info.Pending, "returned resources must not be granted again")
}

func (c testCluster) testRemove(t *testing.T) {
	const name = "removed"
	agent := &fakeAgent{Node: client.NewNode(newNodeSpec(name, newCPUResources(1)), "first"), client: c.Dial(t, newAgentIdentity(name))}
	serveResult := make(chan error, 1)
	go func() { serveResult <- agent.client.ServeNode(newTimeoutContext(t), agent.Node, agent, nil) }()
	master := submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, name, 1, nil)
	master.waitForCounts(t, 1, 0)
	must(c.Client.Nodes.Drain(t.Context(), &api.DrainRequest{Node: name}))(t)
	master.waitForCounts(t, 1, 2)

	master.requestContainers(t, name, 2, nil)
	must(c.Client.Nodes.Remove(t.Context(), &api.RemoveNodeRequest{Node: name}))(t)
	assertRejected(t, <-serveResult, codes.FailedPrecondition, "node removed was removed from the cluster")
	assertRejected(t, getError(c.Client.Nodes.Get(t.Context(), &api.GetNodeRequest{Node: name})), codes.NotFound, "unknown node")

	agent.Node = client.NewNode(newNodeSpec(name, newCPUResources(1)), "second")
	agent.joinCluster(t)
	master.waitForCounts(t, 2, 2)
}
