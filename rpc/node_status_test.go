package rpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func (c testCluster) waitForNodeStatus(t *testing.T, name, unhealthyReason string, capabilities ...string) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		node := c.getNode(collect, name)
		assert.True(collect, node.Connected)
		assert.Equal(collect, unhealthyReason, node.Status.GetUnhealthyReason())
		assert.Equal(collect, capabilities, node.Status.GetCapabilities())
	})
}

// explainPendingAsk returns why the app's first pending ask has not been granted.
func (c testCluster) explainPendingAsk(t *testing.T, master *testMaster) string {
	t.Helper()
	return must(c.Client.Apps.Why(t.Context(), &api.WhyRequest{App: master.App}))(t).String()
}

func (c testCluster) testHealth(t *testing.T) {
	agent, master := c.startAgent(t, "health", newCPUResources(2)), submitApp(t, c.Client, &spec.App{})
	master.requestContainers(t, "health", 1, newTask())
	master.waitForCounts(t, 1, 0)

	agent.SetUnhealthy("disk\nfull \xff")
	const storedReason = "disk full \uFFFD"
	c.waitForNodeStatus(t, "health", storedReason)
	master.requestContainers(t, "health", 2, newTask())
	c.failOver(t)
	c.waitForNodeStatus(t, "health", storedReason)
	assert.EqualValues(t, 1, c.getNode(t, "health").Containers, "an unhealthy node must keep its container, and get no other")
	assert.Contains(t, c.explainPendingAsk(t, master), "1 is unhealthy")

	agent.disconnect()
	agent.SetUnhealthy("changed while disconnected")
	agent.joinCluster(t)
	c.waitForNodeStatus(t, "health", "changed while disconnected")

	agent.SetUnhealthy("")
	master.waitForCounts(t, 2, 0)
	c.waitForNodeStatus(t, "health", "")
}

func (c testCluster) testCapabilities(t *testing.T) {
	agent, master := c.startAgent(t, "capabilities", newCPUResources(3)), submitApp(t, c.Client, &spec.App{})
	task := &spec.Task{Command: []string{"work"}, Capabilities: []string{"tty"}}
	master.requestContainers(t, "capabilities", 1, nil)
	master.waitForCounts(t, 1, 0)
	require.NoError(t, master.Start(master.grants[0].Id, task))
	master.waitForCounts(t, 1, 1)
	assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, master.reports[0].Exit.Cause)
	assert.Contains(t, master.reports[0].Exit.Message, "node capabilities lacks the capability tty")

	master.requestContainers(t, "capabilities", 2, task)
	assert.Contains(t, c.explainPendingAsk(t, master), "1 lacks the capability tty")
	agent.SetCapabilities([]string{"tty", "cwd", "tty"})
	c.waitForNodeStatus(t, "capabilities", "", "cwd", "tty")
	master.waitForCounts(t, 2, 1)
	assert.Equal(t, master.grants[1].Id, agent.waitForOrders(t, 1)[0].task.Container, "the first task must not reach the agent")

	agent.SetCapabilities([]string{"cwd"})
	master.waitForCounts(t, 2, 2)
	assert.Equal(t, spec.Outcome_OUTCOME_LOST, master.reports[1].Outcome)
	assert.Equal(t, "drop", agent.waitForOrders(t, 2)[1].kind)
}
