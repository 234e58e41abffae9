package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Most jobs have a time limit, and many end before it. The only promises that may be
// withdrawn are those that a gang displaces, if it is in another queue or overdue.
func TestBackfillNeverMovesPromisedStartLater(t *testing.T) {
	var keptCount, backfillCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t, w := c.T, newJobWorkload(c, generator)
		promises, displacedAsks := map[fsm.AskID]fsm.Time{}, set[fsm.AskID]{}
		c.beforeDecision = func(state *fsm.State, decision *record.Command) {
			switch op := decision.Op.(type) {
			case *record.Command_PromiseStart:
				require.NotContains(t, promises, fsm.AskID(op.PromiseStart.Ask), "the promise was replaced")
				promises[fsm.AskID(op.PromiseStart.Ask)] = op.PromiseStart.LatestStartMs
			case *record.Command_Unreserve:
				displacedAsks.add(fsm.AskID(op.Unreserve.Ask))
			case *record.Command_Reserve:
				ask := state.Ask(fsm.AskID(op.Reserve.Ask))
				for id := range displacedAsks {
					isOverdue := state.Now >= ask.WaitingSince+maxOvertakenMs
					if ask.Spec.Gang && (isOverdue || state.App(ask.App).Queue != state.App(state.Ask(id).App).Queue) {
						delete(promises, id)
					}
				}
				clear(displacedAsks)
			case *record.Command_Grant:
				ask, node := state.Ask(fsm.AskID(op.Grant.Ask)), state.Node(fsm.NodeID(op.Grant.Nodes[0]))
				if len(ask.HeldReservations) == 0 && !ask.Size.FitsIn(node.Size.Sub(node.Used).Sub(node.Reserved)) {
					backfillCount++
				}
				if promises[ask.ID] != 0 {
					keptCount++
				}
				delete(promises, ask.ID)
			}
		}
		w.afterPlan = func([]*record.Command) {
			clear(displacedAsks)
			for id, latestStart := range promises {
				require.Less(t, c.state.Now, latestStart, "ask %d has not started", id)
			}
		}
		isEveryJobTimed := generator.OneIn(2)
		for range 40 {
			ask, runtime := w.newRandomAsk(), minuteMs<<generator.IntN(8)+generator.Int64N(1000)
			if isEveryJobTimed || !generator.OneIn(5) {
				ask.TimeLimitMs = runtime * (1 + generator.Int64N(3))
			}
			w.submitJob(w.getRandomLeafPath(), ask, runtime)
			w.runFor(generator.Int64N(10 * minuteMs))
			if generator.OneIn(10) {
				c.simulateFailover()
			}
		}
		w.runFor(30 * 24 * 60 * minuteMs)
	})
	require.Positive(t, keptCount)
	require.Positive(t, backfillCount)
}

func TestEveryFeasibleAskStartsWhenContainersEnd(t *testing.T) {
	var grantCount uint64
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t, w := c.T, newJobWorkload(c, generator)
		for range 30 {
			ask, runtime := w.newRandomAsk(), minuteMs<<generator.IntN(8)
			if generator.OneIn(2) {
				ask.TimeLimitMs = 2 * int64(runtime)
			}
			w.submitJob(w.getRandomLeafPath(), ask, fsm.Time(runtime))
			w.runFor(generator.Int64N(3) * minuteMs)
		}
		w.runFor(90 * 24 * 60 * minuteMs)
		require.Zero(t, c.state.Root().ContainerCount+c.state.Root().ReservationCount)
		grantCount += c.state.Root().Counters.Granted

		// An ask is feasible if it starts alone in the same cluster.
		for ask := range c.state.Asks() {
			if ask.Pending() == 0 {
				continue
			}
			alone := c.state.Clone()
			for app := range c.state.Apps() {
				_, err := alone.Execute(&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(app.ID), State: spec.AppState_APP_STATE_KILLED}}})
				require.NoError(t, err)
			}
			submitted, err := alone.Execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: c.state.App(ask.App).QueuePath}, User: "u"}}})
			require.NoError(t, err)
			_, err = alone.Execute(fsmtest.NewUpdateCommand(alone.App(fsm.AppID(submitted.ID)), &spec.Update{Asks: []*spec.Ask{ask.Spec}}))
			require.NoError(t, err)
			New(alone).Plan(1000)
			require.Zero(t, alone.Root().ContainerCount, "ask %d never started: %v", ask.ID, c.scheduler.ExplainPendingAsks(ask.App))
		}
	})
	require.Positive(t, grantCount)
}

// A stream of small tasks saturates a max or a user_max, and with some seeds the nodes too.
// The tasks may run for longer than the stall timeout.
func TestLargeAskIsNotStarvedUnderMaximum(t *testing.T) {
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t := c.T
		w := &jobWorkload{testCluster: c, generator: generator, runtimes: map[fsm.AppID]fsm.Time{}, afterPlan: func([]*record.Command) {}}
		maxCPU := 4 + generator.Int64N(5)
		limit, parent := &spec.Quota{Amounts: map[string]int64{"cpu": 1000 * maxCPU}}, &spec.Queue{Name: "p", Queues: []*spec.Queue{{Name: "a"}, {Name: "b"}}}
		streamPath := "p.a"
		switch generator.IntN(3) {
		case 0:
			parent.Max, streamPath = limit, "p.b"
		case 1:
			parent.Queues[0].Max = limit
		default:
			parent.UserMax = limit
		}
		c.configureQueues(parent)
		for i := range 2 + generator.IntN(2) {
			c.addNode(string(rune('m'+i)), 4, 8)
		}
		submit := func(queuePath string, ask *spec.Ask, runtime fsm.Time) fsm.AppID {
			app := c.submitApp(queuePath)
			ask.Key, w.runtimes[app] = "k", runtime
			c.setAsk(app, ask)
			return app
		}
		runtime := fsm.Time(minuteMs << generator.IntN(7))
		stream := submit(streamPath, newSmallAsk(1), runtime)
		for total := range uint64(maxCPU) {
			w.runFor(runtime / (maxCPU + 1))
			c.setAsk(stream, &spec.Ask{Key: "k", Total: total + 2})
		}
		c.setAsk(stream, &spec.Ask{Key: "k", Total: 10_000})
		w.runFor(1)

		large := &spec.Ask{Total: 1, Resources: newResources(4, 1)}
		if generator.OneIn(2) {
			large = &spec.Ask{Total: uint64(maxCPU), Resources: newResources(1, 1), Gang: true}
		}
		largeApp := submit("p.a", large, runtime)
		w.runFor(3 * runtime)
		require.Positive(t, c.state.App(largeApp).Counters.Granted, "%v", c.scheduler.ExplainPendingAsks(largeApp))
	})
}

func TestExplainGivesEstimatedAndLatestStart(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a}]")
	submit := func(total uint64, cpu, limitMinutes int64) fsm.AppID {
		return c.submitAndPlan("u1", "a", &spec.Ask{Total: total, Gang: true, Resources: newResources(cpu, 1), TimeLimitMs: limitMinutes * minuteMs})
	}
	submit(1, 4, 60)
	wide := c.scheduler.ExplainPendingAsks(submit(2, 4, 120))[0]
	require.EqualValues(t, 60*minuteMs, wide.EstimatedStart)
	require.EqualValues(t, 120*minuteMs, wide.LatestStart)
	require.Contains(t, wide.Reason, "estimated start in 1h, or at the latest in 2h")

	// In a full cluster nothing is reserved.
	c = newTwoNodeCluster(t, "queues: [{name: a}]")
	submit(1, 4, 60)
	submit(1, 4, 5)
	waiting := c.scheduler.ExplainPendingAsks(submit(1, 1, 1))[0]
	require.Contains(t, waiting.Reason, "estimated start in 300 s, unless another ask goes first")
	require.Equal(t, fsm.Never, waiting.LatestStart)
}
