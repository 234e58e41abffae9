package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// submitOverheadMaster submits an app whose master takes half the allowance of a 4 GiB node, and plans.
func (c *testCluster) submitOverheadMaster(user string) fsm.AppID {
	app := c.submitAppAs(user, &spec.App{Queue: "default", Master: &spec.Master{
		Overhead: true, Resources: &spec.Resources{Memory: 256 << 20}, Task: &spec.Task{Command: []string{"bobbin", spec.JobMasterCommand, "--"}},
	}})
	c.plan()
	return app
}

func (c *testCluster) requestWholeCluster(app fsm.AppID) {
	c.setAsk(app, &spec.Ask{Key: "k", Total: 2, Resources: newResources(4, 4), Gang: true})
	c.plan()
}

func TestOverheadMastersBlockNoGang(t *testing.T) {
	for _, limits := range []string{"", "max: {cpu: 8, memory: 8GiB}", "user_max: {cpu: 8, memory: 8GiB}", "max_apps: 2"} {
		c := newTwoNodeCluster(t, "queues: [{name: default, "+limits+"}]")
		first := c.submitOverheadMaster("u1")
		c.requestWholeCluster(first)
		second := c.submitOverheadMaster("u1")
		c.requestWholeCluster(second)
		require.Equal(t, 3, c.state.App(first).ContainerCount, limits)
		require.Equal(t, 1, c.state.App(second).ContainerCount, "a master must start on a full cluster")
		c.simulateFailover()
		require.Equal(t, c.follower.Digest(), c.state.Digest())
		c.killApp(first)
		c.runUntil(c.state.Now, nil)
		require.Equal(t, 3, c.state.App(second).ContainerCount, limits)
		require.NoError(t, c.state.Check())
	}
}

func TestOverheadMastersAreBoundedByTheAllowance(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default}]")
	var apps []fsm.AppID
	for range 7 {
		apps = append(apps, c.submitOverheadMaster("u1"))
	}
	c.simulateFailover()
	require.Empty(t, c.plan())
	require.Len(t, c.state.NodeByName("n0").Slots, 2)
	require.Len(t, c.state.NodeByName("n1").Slots, 2)
	require.Contains(t, c.scheduler.ExplainPendingAsks(apps[4])[0].Reason, "has 256 MiB left for the masters of gangs")

	c.killApp(apps[0])
	c.runUntil(c.state.Now, nil)
	require.NotZero(t, c.state.App(apps[4]).Master)
	require.Zero(t, c.state.App(apps[5]).Master)
	require.NotZero(t, c.state.App(c.submitOverheadMaster("u2")).Master, "another user's first master must start")
	require.Zero(t, c.state.App(c.submitOverheadMaster("u2")).Master)
	c.addNode("n2", 4, 4)
	c.plan()
	require.NotZero(t, c.state.App(apps[6]).Master)
}

func TestPreemptionTakesAGangAndSparesItsOverheadMaster(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default}, {name: prod, guaranteed: 50%, preempt_after: 1s}]")
	victim := c.submitOverheadMaster("u1")
	c.requestWholeCluster(victim)
	master := c.state.App(victim).Master
	beneficiary := c.submitAndPlan("u2", "prod", newSmallAsk(1))
	c.runUntil(c.state.Now+120_000, nil)
	require.EqualValues(t, fsmtest.GiB, c.state.App(beneficiary).Used.Memory)
	require.EqualValues(t, 2, c.state.App(victim).Counters.Preempted)
	require.Equal(t, master, c.state.App(victim).Master)
}

func TestMovingAppDoesNotRenewOverheadExemption(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default}, {name: other}]")
	for range 4 {
		move := &record.Move{App: uint64(c.submitOverheadMaster("u1")), Queue: "other"}
		c.mustExecute(&record.Command{Op: &record.Command_Move{Move: move}})
	}
	require.Zero(t, c.state.App(c.submitOverheadMaster("u1")).Master)
}
