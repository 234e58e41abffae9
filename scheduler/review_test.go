package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestLocalityMissCountSurvivesFailover(t *testing.T) {
	c := newTwoNodeCluster(t, "{settings: {locality_wait: 5s}, queues: [{name: a}]}")
	app := c.submitAndPlan("u1", "a", &spec.Ask{Total: 5, Resources: newResources(1, 1), Prefer: []string{"n1"}})
	c.runUntil(2500, nil)
	c.simulateFailover()
	c.runUntil(20_000, nil)
	ask := c.state.AskByKey(c.state.App(app), "k")
	require.EqualValues(t, 5, ask.Granted)
	require.EqualValues(t, 5, ask.LocalityMissCount)
}

func TestUnchangingFullClusterNeedsNoReview(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a, preemptable: false}, {name: b, preempt_after: 2s}]")
	c.submitAndPlan("u1", "a", newSmallAsk(100))
	c.submitAndPlan("u1", "b", newSmallAsk(100))
	c.runUntil(5000, nil)
	require.Equal(t, fsm.Never, c.scheduler.nextReviewTime())
}
