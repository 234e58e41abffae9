package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func (c *testCluster) submitAfter(dependencies ...uint64) fsm.AppID {
	return c.submitAppAs("u1", &spec.App{Queue: "default", After: dependencies})
}

func (c *testCluster) endAppIn(app fsm.AppID, state spec.AppState) {
	c.mustExecute(&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(app), State: state}}})
}

// planAcrossFailover plans in entries of a limited size, with a failover after the third.
func (c *testCluster) planAcrossFailover() {
	const budget = 1000
	entryCount := 0
	for hasMore := true; hasMore; entryCount++ {
		if entryCount == 3 {
			c.simulateFailover()
		}
		var decisions []*record.Command
		decisions, hasMore = c.scheduler.Plan(budget)
		require.LessOrEqual(c, len(decisions), budget)
		for _, decision := range decisions {
			c.replicateCommand(decision)
		}
	}
	require.Greater(c, entryCount, 3)
	require.NoError(c, c.state.Check())
	require.Equal(c, c.state.Digest(), c.follower.Digest())
}

func TestBlockedAppHoldsNoResourcesAndNoSlot(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default, max_apps: 2}]")
	first := c.submitAndPlan("u2", "default", newSmallAsk(1))
	blocked := c.submitAppAs("u1", &spec.App{Queue: "default", After: []uint64{uint64(first)}, Master: &spec.Master{Resources: newResources(1, 1), Task: sleepTask}})
	later := c.submitAndPlan("u1", "default", newSmallAsk(1))
	assert.Equal(t, 1, c.state.App(later).ContainerCount)
	assert.Zero(t, c.state.App(blocked).Usage)
	root := c.scheduler.DescribeQueues()[0]
	assert.Equal(t, 1, root.QueuedAppCount)
	assert.Zero(t, root.Pending)

	c.state.Advance(5000)
	c.endAppIn(first, spec.AppState_APP_STATE_SUCCEEDED)
	c.plan()
	require.True(t, c.state.App(blocked).Blocked(), "the dependency's task is still stopping")
	c.runUntil(c.state.Now, nil)
	assert.NotZero(t, c.state.App(blocked).Master)
	assert.EqualValues(t, 5000, c.state.App(blocked).EligibleSince())
	assert.EqualValues(t, 5000, c.state.AskByKey(c.state.App(blocked), spec.MasterKey).WaitingSince)
}

func TestTimeLimitOrderCountsFromRelease(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default}]")
	timedAsk := &spec.Ask{Key: "k", Total: 1, Resources: newResources(9, 1), TimeLimitMs: 60_000}
	dependency := c.submitApp("default")
	timed := c.submitAfter(uint64(dependency))
	c.setAsk(timed, timedAsk)
	otherDependency := c.submitApp("default")
	c.setAsk(c.submitAfter(uint64(otherDependency)), &spec.Ask{Key: "k", Total: 1, Resources: newResources(9, 1)})

	c.state.Advance(2 * maxOvertakenMs)
	c.endAppIn(dependency, spec.AppState_APP_STATE_SUCCEEDED)
	c.plan()
	require.EqualValues(t, 60_000, c.scheduler.apps.get(timed).timeLimitRank, "neither its age nor a blocked app with no limit puts it first")
	c.endAppIn(otherDependency, spec.AppState_APP_STATE_SUCCEEDED)
	c.plan()
	assert.Zero(t, c.scheduler.apps.get(timed).timeLimitRank)
}

func TestLargeDependencyGraphsResolveInBoundedEntries(t *testing.T) {
	t.Parallel()
	// More than are retained, so the cause is evicted before its last dependent is cancelled.
	const appCount = spec.RetainedApps + 2
	submitApps := func(c *testCluster, getDependency func(previous fsm.AppID) fsm.AppID) (last fsm.AppID) {
		last = c.submitApp("default")
		for range appCount {
			last = c.submitAfter(uint64(getDependency(last)))
		}
		return last
	}
	getFirst := func(fsm.AppID) fsm.AppID { return 1 }

	t.Run("chain", func(t *testing.T) {
		c := newTestCluster(t)
		last := submitApps(c, func(previous fsm.AppID) fsm.AppID { return previous })
		c.endAppIn(1, spec.AppState_APP_STATE_FAILED)
		c.planAcrossFailover()
		assert.Zero(t, c.state.Root().AppCount)
		assert.Equal(t, fmt.Sprintf("cancelled because its dependency %s was cancelled after app-1 failed", last-1), c.state.App(last).Message)
	})
	t.Run("fan-out is cancelled", func(t *testing.T) {
		c := newTestCluster(t)
		last := submitApps(c, getFirst)
		c.endAppIn(1, spec.AppState_APP_STATE_KILLED)
		c.planAcrossFailover()
		assert.Nil(t, c.state.App(1))
		assert.Zero(t, c.state.Root().AppCount)
		assert.Equal(t, "cancelled because its dependency app-1 was killed", c.state.App(last).Message)
	})
	t.Run("fan-out is released into a fan-in", func(t *testing.T) {
		c := newTestCluster(t)
		last := submitApps(c, getFirst)
		var dependencies []uint64
		for id := range uint64(spec.MaxDependencies) {
			dependencies = append(dependencies, id+2)
		}
		sink := c.submitAfter(dependencies...)
		c.endAppIn(1, spec.AppState_APP_STATE_SUCCEEDED)
		c.planAcrossFailover()
		require.Equal(t, appCount, c.state.Root().RunningAppCount)

		for id := fsm.AppID(2); id <= last; id++ {
			c.endAppIn(id, spec.AppState_APP_STATE_SUCCEEDED)
		}
		c.planAcrossFailover()
		assert.Equal(t, spec.AppState_APP_STATE_RUNNING, c.state.App(sink).State)
	})
}

func TestLargeCancellationDoesNotDelayGrants(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: default}]")
	first := c.submitApp("default")
	for range 2 * maxResolutionsPerPlan {
		c.submitAfter(uint64(first))
	}
	c.endAppIn(first, spec.AppState_APP_STATE_FAILED)
	other := c.submitApp("default")
	c.setAsk(other, &spec.Ask{Key: "k", Total: 1, Resources: newResources(1, 1)})
	_, hasMore := c.scheduler.Plan(100_000)
	assert.True(t, hasMore)
	assert.Equal(t, 1, c.state.App(other).ContainerCount)
}

func TestRandomDependenciesAreHonoredAcrossFailovers(t *testing.T) {
	t.Parallel()
	var releasedCount, cancelledCount int
	for seed := range *seedCountFlag / 6 {
		longLived, restarted, generator := newTestCluster(t), newTestCluster(t), fsmtest.New(seed)
		generator.HasDependencies, generator.HasTimeLimits = true, true
		longLived.beforeDecision = func(state *fsm.State, decision *record.Command) {
			if admit := decision.GetAdmit(); admit != nil {
				for id, requiresSuccess := range state.App(fsm.AppID(admit.App)).Spec.Dependencies() {
					dependency := state.App(fsm.AppID(id))
					require.True(t, dependency.Done() && (!requiresSuccess || dependency.State == spec.AppState_APP_STATE_SUCCEEDED), "seed %d", seed)
					releasedCount++
				}
			}
		}
		runRandomCommands(generator, func(isMidEntry bool) {
			require.Equal(t, fmt.Sprint(longLived.plan()), fmt.Sprint(restarted.plan()), "seed %d", seed)
			_, isResolvable := longLived.state.FindResolvableEdge()
			require.False(t, isResolvable)
			if !isMidEntry && generator.OneIn(10) {
				restarted.simulateFailover() // which also checks the invariants
			}
		}, longLived, restarted)
		require.Equal(t, longLived.state.Digest(), restarted.state.Digest())
		cancelledCount += len(slices.DeleteFunc(slices.Collect(longLived.state.Apps()), func(app *fsm.App) bool { return app.CancelCause == nil }))
	}
	assert.Positive(t, releasedCount)
	assert.Positive(t, cancelledCount)
}
