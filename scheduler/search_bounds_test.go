package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A new leader uses the same bounds as the old one, so the failover tests would not detect a
// bound that is too low. This test compares them with a scan of all nodes.
func TestSearchBoundsMatchLinearScan(t *testing.T) {
	t.Parallel()
	var admittedCount, rejectedGangCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		w := newJobWorkload(c, generator)
		w.afterPlan = func([]*record.Command) {
			if s := c.scheduler; s.index != nil {
				for a := range s.asks.all() {
					if a.isWaiting {
						admittedCount += requireCandidateNodesComplete(c.T, s, a)
						rejectedGangCount += requireSlotBoundNotTooLow(c.T, s, a)
					}
				}
			}
		}
		for range 25 {
			ask, runtime := w.newRandomAsk(), fsm.Time(minuteMs<<generator.IntN(8))
			if !generator.OneIn(5) {
				ask.TimeLimitMs = 2 * runtime
			}
			w.submitJob(w.getRandomLeafPath(), ask, runtime)
			w.runFor(generator.Int64N(5 * minuteMs))
		}
	})
	require.Positive(t, admittedCount)
	require.Positive(t, rejectedGangCount)
}

// requireCandidateNodesComplete returns the number of reserved nodes that have a slot for the ask.
func requireCandidateNodesComplete(t *testing.T, s *Scheduler, a *ask) (nodeCount int) {
	t.Helper()
	s.updateForecasts()
	s.updateBackfillIndex()
	search := &backfillSearch{Scheduler: s, holders: s.forecasts.passableHolders}
	candidates := slices.Collect(search.candidateNodes(a))
	for _, n := range s.nodes.all.nodes {
		if s.isReservedByAny(n, search.holders) && !s.isReservedByAny(n, set[*ask]{a: {}}) && search.countSlots(a, n) > 0 {
			require.True(t, slices.Contains(candidates, n), "ask %d has a slot on node %d", a.id, n.ID)
			nodeCount++
		}
	}
	return nodeCount
}

// requireSlotBoundNotTooLow returns 1 if the bound rejects the ask, and otherwise 0.
func requireSlotBoundNotTooLow(t *testing.T, s *Scheduler, a *ask) int {
	t.Helper()
	var slotCount int64
	for _, n := range a.pool.nodes {
		if n.isSchedulable {
			slotCount += s.countReservableSlots(a, n, func(r fsm.Reservation) bool { return s.canDisplace(a, r) })
		}
	}
	s.recordSlotBound(a)
	require.False(t, s.exceedsSlotBound(a, slotCount), "ask %d can reserve %d slots", a.id, slotCount)
	if s.exceedsSlotBound(a, a.containersPerGrant) {
		return 1
	}
	return 0
}

func TestBackfillSearchCountsTowardBudget(t *testing.T) {
	const nodeCount, budget = 20, 10
	c := newBacklogCluster(t, nodeCount, &spec.Queue{})
	c.submitJobs(backlogJob{appCount: nodeCount, total: 1, cpu: 24, timeLimit: time.Hour})
	c.submitJobs(backlogJob{appCount: nodeCount, total: 1, cpu: 32, timeLimit: time.Hour})
	// Each search rejects these before it reaches the ask of lower priority.
	c.submitJobs(backlogJob{appCount: budget * stepsPerDecision * visitsPerStep, total: 1, cpu: 1, timeLimit: 24 * time.Hour})
	app := c.mustExecute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "q", Priority: -1}}}})
	ask := &spec.Ask{Key: "k", Total: 100, Resources: newResources(1, 1), Task: sleepTask, TimeLimitMs: minuteMs}
	c.mustExecute(fsmtest.NewUpdateCommand(c.state.App(fsm.AppID(app)), &spec.Update{Asks: []*spec.Ask{ask}}))

	_, hasMore := c.scheduler.Plan(budget)
	require.True(t, hasMore)
	require.Equal(t, 1, c.state.App(fsm.AppID(app)).ContainerCount)
}
