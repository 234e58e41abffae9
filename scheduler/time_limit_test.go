package scheduler

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestTimeLimitsAreEnforcedInBatchesBeforeAnyOtherDecision(t *testing.T) {
	const containerCount = timeLimitBatchSize + 1
	c := newTestCluster(t)
	c.addNode("n", containerCount, containerCount)
	ask := newSmallAsk(10 * containerCount)
	ask.TimeLimitMs = 60_000
	app := c.submitAndPlan("u1", spec.DefaultQueue, ask)
	c.runUntil(30_000, nil)
	c.simulateFailover()
	c.runUntil(59_999, nil)
	require.Equal(t, containerCount, c.state.App(app).UnacknowledgedReportCount(), "each has had its notice")
	require.Empty(t, fsmtest.NewStoppedExitCommands(c.state))

	c.addNode("other", containerCount, containerCount) // so that the scheduler is not idle
	c.state.Advance(60_000)
	for _, expectedCount := range []int{timeLimitBatchSize, 1} {
		decisions, hasMore := c.scheduler.Plan(1)
		require.Len(t, decisions, 1)
		assert.Len(t, decisions[0].GetEnforceTimeLimits().GetContainers(), expectedCount)
		assert.True(t, hasMore)
	}
	assert.Len(t, fsmtest.NewStoppedExitCommands(c.state), containerCount)
}

func TestTimeLimitsAreEnforcedOnTimeAcrossFailovers(t *testing.T) {
	t.Parallel()
	const holdOutlivesLimitSeed = 512
	var expiredCount uint64
	runWithSeeds(t, func(longLived *testCluster, generator fsmtest.CommandGenerator) {
		t, restarted := longLived.T, newTestCluster(longLived.T)
		generator.HasTimeLimits = true
		runRandomCommands(generator, func(isMidEntry bool) {
			require.Equal(t, fmt.Sprint(longLived.plan()), fmt.Sprint(restarted.plan()), "at %d ms", longLived.state.Now)
			for node := range longLived.state.Nodes() {
				for _, slot := range node.Slots {
					container, _ := longLived.state.Container(longLived.state.App(slot.App), slot.Container)
					require.True(t, slot.Stopping || longLived.scheduler.NextPlanTime() <= container.Deadline, "container %d", slot.Container)
					require.True(t, container.Deadline == fsm.Never || longLived.state.HasDeadlines())
				}
			}
			if !isMidEntry && generator.OneIn(10) {
				restarted.simulateFailover() // which also checks the invariants
			}
		}, longLived, restarted)
		require.Equal(t, longLived.state.Digest(), restarted.state.Digest())
		longLived.follower.Advance(longLived.state.Now)
		require.Equal(t, longLived.state.Digest(), longLived.follower.Digest())
		expiredCount += longLived.state.Root().Counters.Expired
	}, holdOutlivesLimitSeed)
	require.NotZero(t, expiredCount)
}
