package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

const (
	queuedState  = spec.AppState_APP_STATE_QUEUED
	runningState = spec.AppState_APP_STATE_RUNNING
)

func (c *testCluster) submitManagedApp(queuePath string, masterSize *spec.Resources) fsm.AppID {
	return c.submitAppAs("u1", &spec.App{Queue: queuePath, Master: &spec.Master{Resources: masterSize, Task: sleepTask}})
}

func (c *testCluster) killApp(id fsm.AppID) {
	c.Helper()
	c.mustExecute(&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(id), State: spec.AppState_APP_STATE_KILLED}}})
}

func (c *testCluster) requireAppState(id fsm.AppID, state spec.AppState, containerCount int) {
	c.Helper()
	require.Equal(c, state, c.state.App(id).State)
	require.Equal(c, containerCount, c.state.App(id).ContainerCount)
}

func TestInfeasibleAppDoesNotCountTowardMaxApps(t *testing.T) {
	const queueFile = "queues: [{name: p, max_apps: 1, queues: [{name: a, max: {cpu: 3}, user_max: {memory: 6GiB}}, {name: b}]}]"
	for reason, ask := range map[string]*spec.Ask{
		"2 lack memory":               {Total: 1, Resources: newResources(1, 5)},
		"2 lack the label disk=ssd":   {Total: 1, Resources: newResources(1, 1), Require: map[string]string{"disk": "ssd"}},
		"is a gang of 9":              {Total: 9, Gang: true, Resources: newResources(0, 1)},
		"more than the maximum of 3":  {Total: 1, Resources: newResources(4, 1)},
		"more than the user_max of 6": {Total: 7, Gang: true, Resources: newResources(0, 1)},
	} {
		t.Run(reason, func(t *testing.T) {
			c := newTwoNodeCluster(t, queueFile)
			infeasibleApp := c.submitManagedApp("p.a", newResources(1, 1))
			feasibleApp := c.submitAndPlan("u2", "p.b", newSmallAsk(1))
			c.requireAppState(feasibleApp, queuedState, 0)

			ask.Key = "k"
			c.setAsk(infeasibleApp, ask)
			c.planAndCompareWithNewLeader()
			c.requireAppState(infeasibleApp, queuedState, 1)
			c.requireAppState(feasibleApp, runningState, 1)
			explanation := c.scheduler.ExplainPendingAsks(infeasibleApp)[0].Reason
			require.Contains(t, explanation, reason)
			require.Contains(t, explanation, "stays queued, outside max_apps")
			parent := c.scheduler.DescribeQueues()[1]
			require.Equal(t, []int{1, 1}, []int{parent.RunningAppCount, parent.QueuedAppCount})

			// A feasible ask does not bypass the limit.
			c.setAsk(infeasibleApp, &spec.Ask{Key: "corrected", Total: 1, Priority: 1, Resources: newResources(1, 1)})
			c.simulateFailover()
			c.plan()
			c.requireAppState(infeasibleApp, queuedState, 1)
			require.Equal(t, "the app is queued: root.p runs its max_apps of 1", c.scheduler.ExplainPendingAsks(infeasibleApp)[0].Reason)

			laterApp := c.submitAndPlan("u2", "p.b", newSmallAsk(1))
			c.killApp(feasibleApp)
			c.planAndCompareWithNewLeader()
			c.requireAppState(infeasibleApp, runningState, 2)
			c.requireAppState(laterApp, queuedState, 0)
		})
	}
}

func TestAppWithInfeasibleMasterIsNotAdmitted(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a, max_apps: 1}]")
	infeasibleApp := c.submitManagedApp("a", newResources(5, 1))
	c.setAsk(infeasibleApp, &spec.Ask{Key: "k", Total: 1, Resources: newResources(1, 1)})
	c.requireAppState(c.submitAndPlan("u1", "a", newSmallAsk(1)), runningState, 1)
	c.requireAppState(infeasibleApp, queuedState, 0)
	pending := c.scheduler.ExplainPendingAsks(infeasibleApp)
	require.Contains(t, pending[0].Reason, "even if empty: 2 lack cpu")
	require.Equal(t, "the app's master is not running yet", pending[1].Reason)
}

func TestAppThatRunsTasksCountsDespiteInfeasibleAsk(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a, max_apps: 1}, {name: b}]")
	app := c.submitAndPlan("u1", "a", newSmallAsk(1))
	c.setAsk(app, &spec.Ask{Key: "large", Total: 1, Resources: newResources(5, 1)})
	otherApp := c.submitAndPlan("u1", "b", &spec.Ask{Total: 1, Resources: newResources(5, 1)})
	c.requireAppState(otherApp, runningState, 0) // no max_apps applies to it
	require.ErrorContains(t, admission.CheckMove(c.state, c.state.App(otherApp), c.state.QueueByPath("a")), "max_apps")

	c.endTaskOn("n0")
	c.planAndCompareWithNewLeader()
	c.requireAppState(app, queuedState, 0)
	require.NoError(t, admission.CheckMove(c.state, c.state.App(otherApp), c.state.QueueByPath("a")))
}

func TestMaxAppsHoldsWhenNodesRegisterAfterApps(t *testing.T) {
	for _, version := range []fsm.Version{fsm.Version1, fsm.Version2} {
		c := newTestClusterAtVersion(t, version)
		c.configureQueues(&spec.Queue{Name: "q", MaxApps: new(uint32(2))})
		var apps []fsm.AppID
		for range 20 {
			app := c.submitApp("q")
			c.plan()
			c.setAsk(app, &spec.Ask{Key: "k", Total: 1, Resources: newResources(1, 1)})
			c.plan()
			apps = append(apps, app)
		}
		c.addNode("n0", 32, 32)
		c.planAndCompareWithNewLeader()
		require.Equal(t, 2, c.state.Root().ContainerCount)
		c.requireAppState(apps[0], runningState, 1)
		c.requireAppState(apps[1], runningState, 1)
	}
}

func TestInfeasibleAppIsRequeuedOnceClusterVersionAllowsIt(t *testing.T) {
	c := newTestClusterAtVersion(t, fsm.Version1)
	c.configureQueues(&spec.Queue{Name: "q", MaxApps: new(uint32(1))})
	c.addNode("n0", 4, 4)
	infeasibleApp := c.submitApp("q")
	c.plan()
	c.setAsk(infeasibleApp, &spec.Ask{Key: "k", Total: 1, Resources: newResources(5, 1)})
	feasibleApp := c.submitAndPlan("u1", "q", newSmallAsk(1))
	c.requireAppState(feasibleApp, queuedState, 0)

	c.mustExecute(&record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}})
	c.planAndCompareWithNewLeader()
	c.requireAppState(feasibleApp, runningState, 1)
}

func TestAdmissionsRespectMaxAppsAndQueuedAppsRunNoTasks(t *testing.T) {
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		c.beforeDecision = func(state *fsm.State, decision *record.Command) {
			if admit := decision.GetAdmit(); admit != nil {
				for q := range state.QueueAndAncestors(state.App(fsm.AppID(admit.App)).Queue) {
					require.True(c, q.Spec.MaxApps == nil || q.RunningAppCount < int(*q.Spec.MaxApps))
				}
			}
		}
		runRandomCommands(generator, func(bool) {
			c.plan()
			for app := range c.state.Apps() {
				require.False(c, app.State == queuedState && app.HasTaskAllocation())
			}
		}, c)
	})
}
