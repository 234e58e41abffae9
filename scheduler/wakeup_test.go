package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// maxExpectedSteps is enough for one or two decisions, and far below the 200 asks that
// wait in these tests.
const maxExpectedSteps = 20

// addBusyNode adds a node of 4 cpu, and an ask of app for taskCount tasks of 1 cpu on it.
func (c *testCluster) addBusyNode(name string, app fsm.AppID, taskCount uint64) {
	c.Helper()
	c.addNode(name, 4, 4)
	c.setAsk(app, &spec.Ask{Key: name, Total: taskCount, Resources: newResources(1, 1), Require: map[string]string{"name": name}})
}

func (c *testCluster) endTaskOn(name string) {
	c.Helper()
	node := c.state.NodeByName(name)
	c.mustExecute(fsmtest.NewExitCommand(node, node.Slots[0], &spec.Exit{}))
}

// planAndCompareWithNewLeader plans, and requires the same decisions from a scheduler
// with a new index.
func (c *testCluster) planAndCompareWithNewLeader() []*record.Command {
	c.Helper()
	expected, _ := New(c.state.Clone()).Plan(100_000)
	actual := c.plan()
	require.Equal(c, fmt.Sprint(expected), fmt.Sprint(actual))
	return actual
}

// newClusterWithHolders returns a cluster in which 200 apps each need 2 cpu, and have
// reserved a node with 1 cpu free. They have waited long enough to be allowed extra
// reservations. The node "full" has no free resources.
func newClusterWithHolders(t *testing.T, queue *spec.Queue) *testCluster {
	t.Helper()
	c := newTestCluster(t)
	c.configureQueues(queue)
	serviceApp := c.submitApp("default")
	c.addBusyNode("full", serviceApp, 4)
	for i := range 200 {
		c.addBusyNode(fmt.Sprint("n", i), serviceApp, 3)
	}
	c.plan()
	for range 200 {
		c.setAsk(c.submitApp(queue.Name), &spec.Ask{Key: "k", Total: 1, Resources: newResources(2, 2)})
	}
	c.runUntil(10_500, nil)
	require.Equal(t, 200, c.state.Root().ReservationCount)
	return c
}

func TestFreedResourcesWakeOnlyHoldersThatCanUseThem(t *testing.T) {
	for name, queue := range map[string]*spec.Queue{
		"no limit":           {Name: "q"},
		"limits not reached": {Name: "q", Max: &spec.Quota{Fraction: new(int64(900_000))}, UserMax: &spec.Quota{Fraction: new(int64(900_000))}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusterWithHolders(t, queue)
			c.endTaskOn("full")
			c.endTaskOn("full")
			require.NotNil(t, c.planAndCompareWithNewLeader()[0].GetGrant())
			require.Less(t, c.scheduler.stepCount, maxExpectedSteps)

			c.state.Advance(c.state.Now + 1)
			c.endTaskOn("full")
			require.NotNil(t, c.planAndCompareWithNewLeader()[0].GetReserve())
			require.Less(t, c.scheduler.stepCount, maxExpectedSteps)
		})
	}
}

func TestWaitingHoldersCauseNoDecisionsAndNoWork(t *testing.T) {
	c := newClusterWithHolders(t, &spec.Queue{Name: "q"})
	require.EqualValues(t, stallTimeoutMs, c.scheduler.NextPlanTime())
	c.state.Advance(11_000)
	require.Empty(t, c.planAndCompareWithNewLeader())
	require.Less(t, c.scheduler.stepCount, maxExpectedSteps)
}

func TestAddingOrLosingNodeWakesFewAsks(t *testing.T) {
	c := newClusterWithHolders(t, &spec.Queue{Name: "q"})
	index := c.scheduler.index
	c.addNode("new", 2, 2)
	require.NotNil(t, c.planAndCompareWithNewLeader()[0].GetGrant())
	require.Less(t, c.scheduler.stepCount, maxExpectedSteps)

	lost := &record.SetNodeState{Node: uint32(c.state.NodeByName("n7").ID), State: spec.NodeState_NODE_STATE_LOST}
	c.mustExecute(&record.Command{Op: &record.Command_SetNodeState{SetNodeState: lost}})
	c.planAndCompareWithNewLeader()
	require.Less(t, c.scheduler.stepCount, maxExpectedSteps)
	require.Same(t, index, c.scheduler.index)
}

// newClusterWithBlockedAsks returns a cluster that has free resources, but none on the
// node that 200 apps require.
func newClusterWithBlockedAsks(t *testing.T) *testCluster {
	t.Helper()
	c := newTestCluster(t)
	c.addNode("idle", 4, 4)
	c.addBusyNode("required", c.submitApp("default"), 4)
	c.plan()
	for range 200 {
		c.setAsk(c.submitApp("default"), &spec.Ask{Key: "k", Total: 9, Resources: newResources(1, 1), Require: map[string]string{"name": "required"}})
	}
	return c
}

func TestFreedResourcesWakeOnlyFirstAsksInSchedulingOrder(t *testing.T) {
	c := newClusterWithBlockedAsks(t)
	c.plan()
	for range 10 {
		c.endTaskOn("required")
		require.Len(t, c.planAndCompareWithNewLeader(), 1)
		require.Less(t, c.scheduler.stepCount, maxExpectedSteps)
	}
}

func TestPlanStopsAtStepLimitAndRaisesItForNextCall(t *testing.T) {
	c := newClusterWithBlockedAsks(t)
	c.plan()
	for planCount := 1; ; planCount++ {
		c.scheduler.index = nil // forces a rebuild, which wakes every ask
		decisions, hasMore := c.scheduler.Plan(1)
		require.Empty(t, decisions)
		if !hasMore {
			require.Greater(t, planCount, 1)
			return
		}
		require.Less(t, planCount, 10)
	}
}

// A holder is allowed an extra reservation, but an ask that precedes it reaches the cap
// or a limit first. The holder must then move its reservation within the same Plan.
func TestHolderMovesReservationOnceAnotherIsBlocked(t *testing.T) {
	eightCPU := &spec.Quota{Amounts: map[string]int64{"cpu": 8000}}
	for name, test := range map[string]struct {
		queue *spec.Queue
		user  string // of the preceding ask, or "" if it is in the holder's app
		cpu   int64  // of the preceding ask
	}{
		"by the reservation cap": {&spec.Queue{}, "", 4},
		"by max":                 {&spec.Queue{Max: eightCPU}, "u2", 1},
		"by user_max":            {&spec.Queue{UserMax: eightCPU}, "u1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t)
			test.queue.Name = "q"
			c.configureQueues(test.queue)
			serviceApp, holderApp := c.submitApp("default"), c.submitApp("q")
			for i, taskCount := range []uint64{3, 4, 4} {
				c.addBusyNode(fmt.Sprint("n", i), serviceApp, taskCount)
			}
			c.plan()
			c.setAsk(holderApp, &spec.Ask{Key: "k", Total: 1, Resources: newResources(4, 4)})
			c.runUntil(10_500, nil)

			precedingApp := holderApp
			if test.user != "" {
				precedingApp = c.submitAppAs(test.user, &spec.App{Queue: "q", Priority: 1})
			}
			c.setAsk(precedingApp, &spec.Ask{Key: "preceding", Total: 1, Priority: 1, Resources: newResources(test.cpu, 1)})
			c.endTaskOn("n1")
			c.endTaskOn("n2")
			require.True(t, slices.ContainsFunc(c.planAndCompareWithNewLeader(), func(d *record.Command) bool { return d.GetReserve().GetMoved() }))
		})
	}
}
