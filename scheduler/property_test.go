package scheduler

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/nodeindex"
)

// runRandomCommands executes the same random inputs on each of clusters, and calls plan
// after each batch. isMidEntry is set while a resource offer is open, when the state
// cannot be snapshotted.
func runRandomCommands(generator fsmtest.CommandGenerator, plan func(isMidEntry bool), clusters ...*testCluster) {
	primary := clusters[0]
	executeOnAll := func(command *record.Command) (err error) {
		for _, c := range clusters {
			_, err = c.execute(command)
		}
		return err
	}
	_ = executeOnAll(generator.RandomConfigure(primary.state))
	for range 150 {
		for range generator.IntN(4) {
			_ = executeOnAll(generator.RandomInput(primary.state))
		}
		for _, command := range fsmtest.NewStoppedExitCommands(primary.state) {
			if generator.OneIn(2) {
				_ = executeOnAll(command)
			}
		}
		if openOffer, closeOffer := generator.RandomOffer(primary.state); generator.OneIn(30) && executeOnAll(openOffer) == nil {
			plan(true)
			require.NoError(primary, executeOnAll(closeOffer))
		}
		plan(false)
		next := min(primary.scheduler.NextPlanTime(), primary.state.Now+generator.Int64N(3)*400)
		if primary.state.ClusterVersion >= fsm.Version2 && generator.OneIn(20) {
			next += []fsm.Time{stallTimeoutMs, maxOvertakenMs / 2}[generator.IntN(2)] // for the rules with long timeouts
		}
		for _, c := range clusters {
			c.state.Advance(next)
		}
	}
}

func TestGrantsRespectCapacityLimitsAndTotals(t *testing.T) {
	var grantCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t := c.T
		generator.HasTimeLimits = generator.OneIn(2)
		c.beforeDecision = func(state *fsm.State, decision *record.Command) {
			if grant := decision.GetGrant(); grant != nil {
				grantCount++
				requireGrantWithinLimits(t, state, grant)
			}
		}
		runRandomCommands(generator, func(bool) {
			c.plan()
			require.NoError(t, c.state.Check(), "a counter differs from its recount")
		}, c)
		c.follower.Advance(c.state.Now)
		require.Equal(t, c.state.Digest(), c.follower.Digest())
	})
	require.Positive(t, grantCount)
}

// requireGrantWithinLimits checks grant against the state and its configuration, without
// using any of the scheduler's code.
func requireGrantWithinLimits(t *testing.T, state *fsm.State, grant *record.Grant) {
	t.Helper()
	ask := state.Ask(fsm.AskID(grant.Ask))
	app, granted := state.App(ask.App), ask.Size.Times(int64(len(grant.Nodes)))
	require.LessOrEqual(t, ask.Granted+uint64(len(grant.Nodes)), ask.Total)
	require.True(t, !ask.Spec.Gang || int64(len(grant.Nodes)) == ask.Pending(), "the grant covers only part of a gang")

	grantedByNode := map[uint32]resource.Vector{}
	for _, id := range grant.Nodes {
		node := state.Node(fsm.NodeID(id))
		grantedByNode[id] = grantedByNode[id].Add(ask.Size)
		require.True(t, grantedByNode[id].FitsIn(node.Capacity().Sub(node.Used)), "%s is overcommitted", node.Spec.Name)
		require.NotContains(t, ask.Spec.Avoid, node.Spec.Name)
		for name, value := range ask.Spec.Require {
			require.Equal(t, value, node.Spec.Labels[name])
		}
	}

	effectiveMax := state.Capacity
	requireWithinQuota := func(quota *spec.Quota, used resource.Vector, quotaName string) resource.Vector {
		capped := effectiveMax
		for _, name := range []string{"cpu", "memory", "gpu"} {
			maxAmount, isLimited := quota.GetAmounts()[name]
			if quota.IsRelative() && quota.GetFraction() < spec.Million && effectiveMax.Get(name) > 0 {
				maxAmount, isLimited = effectiveMax.Get(name)*quota.GetFraction()/spec.Million, true
			}
			if isLimited {
				capped = capped.With(name, min(maxAmount, effectiveMax.Get(name)))
				require.True(t, granted.Get(name) == 0 || used.Get(name)+granted.Get(name) <= maxAmount, "%s is exceeded in %s", quotaName, name)
			}
		}
		return capped
	}
	var userMax *spec.Quota
	for _, q := range slices.Backward(slices.Collect(state.QueueAndAncestors(app.Queue))) {
		effectiveMax = requireWithinQuota(q.Spec.Max, q.Used, "the max of "+q.Path)
		if q.Spec.UserMax != nil {
			userMax = q.Spec.UserMax
		}
	}
	var userUsage resource.Vector
	for other := range state.Apps() {
		if other.Queue == app.Queue && other.User == app.User {
			userUsage = userUsage.Add(other.Used)
		}
	}
	requireWithinQuota(userMax, userUsage, "user_max")
}

func TestFailoverDoesNotChangeDecisions(t *testing.T) {
	decisionKinds := map[string]bool{}
	runWithSeeds(t, func(longLived *testCluster, generator fsmtest.CommandGenerator) {
		t, restarted := longLived.T, newTestCluster(longLived.T)
		generator.HasTimeLimits = generator.OneIn(2)
		runRandomCommands(generator, func(isMidEntry bool) {
			if generator.OneIn(2) {
				restarted.scheduler = New(restarted.state)
			}
			expected, actual := longLived.plan(), restarted.plan()
			require.Equal(t, fmt.Sprint(expected), fmt.Sprint(actual), "at %d ms", longLived.state.Now)
			require.Equal(t, longLived.scheduler.NextPlanTime(), restarted.scheduler.NextPlanTime())
			for _, decision := range expected {
				decisionKinds[fmt.Sprintf("%T", decision.Op)] = true
			}
			if !isMidEntry && generator.OneIn(5) {
				restarted.simulateFailover()
			}
		}, longLived, restarted)
		require.Equal(t, longLived.state.Digest(), restarted.state.Digest())
	})
	require.Len(t, decisionKinds, 14, "the seeds must produce every kind of decision")
}

// The clusters of runRandomCommands are too small for long capacity wait queues or long
// preemption passes.
func TestFailoverDoesNotChangeDecisionsUnderChurn(t *testing.T) {
	workloads := []churnWorkload{
		{nodeCount: 200, isMixed: true},
		{nodeCount: 200, isMixed: true, hasLimits: true, hasPreemption: true, hasPlacement: true},
	}
	for featureBits := range 8 {
		workloads = append(workloads, churnWorkload{nodeCount: 200, hasLimits: featureBits&1 != 0, hasPreemption: featureBits&2 != 0, hasPlacement: featureBits&4 != 0})
	}
	for _, w := range workloads {
		t.Run(fmt.Sprintf("%+v", w), func(t *testing.T) {
			c := newChurnCluster(t, w)
			longLived := New(c.state)
			c.plan = func() ([]*record.Command, bool) {
				expected, _ := New(c.state.Clone()).Plan(planBudget)
				actual, hasMore := longLived.Plan(planBudget)
				require.True(t, slices.EqualFunc(expected, actual, (*record.Command).EqualVT), "at %d ms", c.state.Now)
				return actual, hasMore
			}
			c.fillCluster()
			for step := range 100 {
				c.state.Advance(c.state.Now + c.random.Int64N(300))
				if step%25 == 0 {
					c.addNode(w.nodeCount + step)
				}
				c.runStep(1 << c.random.IntN(8))
			}
		})
	}
}

func TestNodeSearchMatchesLinearScan(t *testing.T) {
	var foundCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t := c.T
		runRandomCommands(generator, func(bool) {
			c.plan()
			s := c.scheduler
			if s.index == nil {
				return
			}
			required, disk := generator.RandomSize().Vector(), []string{"", "ssd"}[generator.IntN(2)]
			if generator.OneIn(2) {
				required = clampToOneUnit(required)
			}
			pool := s.nodes.all
			if disk != "" {
				pool = s.nodes.getPool(poolKey{"disk", disk})
			}
			var expected fsm.NodeID
			var bestRank []int64
			for n := range c.state.Nodes() {
				free := n.Capacity().Sub(n.Used).Sub(n.Reserved)
				rank := []int64{1, nodeindex.NewEntry(free, n.Capacity(), uint32(n.ID)).Score}
				if freeGPUs := max(0, free.Get(resource.GPU)); n.Size.Get(resource.GPU) > 0 {
					if required.Get(resource.GPU) == 0 {
						freeGPUs = -freeGPUs
					}
					rank = []int64{0, freeGPUs, max(0, free.CPU), max(0, free.Memory), int64(n.ID)}
				}
				if n.Schedulable() && required.FitsIn(free) && (disk == "" || n.Spec.Labels["disk"] == disk) && slices.Compare(rank, bestRank) > 0 {
					expected, bestRank = n.ID, rank
				}
			}
			var actual fsm.NodeID
			if n := pool.findBest(required, nil); n != nil {
				actual = n.ID
				foundCount++
			}
			require.Equal(t, expected, actual)
		}, c)
	})
	require.Positive(t, foundCount)
}

func TestPlanLeavesNoGrantableAsk(t *testing.T) {
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t := c.T
		runRandomCommands(generator, func(bool) {
			c.plan()
			newLeader := New(c.state.Clone())
			for app := range c.state.Apps() {
				for _, pending := range newLeader.ExplainPendingAsks(app.ID) {
					require.NotEmpty(t, pending.Reason)
					require.NotContains(t, pending.Reason, "about to")
				}
			}
		}, c)
	})
}

// An ask for a whole node is first in scheduling order. Services occupy part of most
// nodes permanently, and without reservations a stream of short tasks would take all
// other resources as they are freed.
func TestLargeAskIsNotStarvedByShortTasks(t *testing.T) {
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		t := c.T
		nodeCount, maxTaskDurationMs := 2+generator.IntN(10), 1000*(2+generator.Int64N(20))
		serviceApp, shortTaskApp := c.submitApp("default"), c.submitApp("default")
		serviceFreeIndex := generator.IntN(nodeCount)
		for i := range nodeCount {
			name := fmt.Sprint("n", i)
			c.addNode(name, 8, 8)
			if i != serviceFreeIndex && !generator.OneIn(4) {
				c.setAsk(serviceApp, &spec.Ask{Key: name, Total: 1, Resources: newResources(1, 1+generator.Int64N(7)), Require: map[string]string{"name": name}})
			}
		}
		c.plan()
		c.setAsk(shortTaskApp, &spec.Ask{Key: "k", Total: 1_000_000, Resources: newResources(1, 1)})

		endTimes := map[fsm.ContainerID]fsm.Time{}
		runStep := func() {
			c.runUntil(c.state.Now+500, nil)
			for _, node := range slices.Collect(c.state.Nodes()) {
				for _, slot := range slices.Clone(node.Slots) {
					if end, isKnown := endTimes[slot.Container]; !isKnown {
						endTimes[slot.Container] = c.state.Now + 1 + generator.Int64N(maxTaskDurationMs)
					} else if slot.App == shortTaskApp && end <= c.state.Now {
						c.mustExecute(fsmtest.NewExitCommand(node, slot, &spec.Exit{}))
					}
				}
			}
		}
		for range 10 {
			runStep()
		}
		largeApp := c.submitApp("default")
		c.setAsk(largeApp, &spec.Ask{Key: "k", Total: 1, Resources: newResources(1, 8)})
		for deadline := c.state.Now + 60_000 + 8*maxTaskDurationMs; c.state.App(largeApp).ContainerCount == 0; runStep() {
			require.Less(t, c.state.Now, deadline, "the large ask is still pending: %v", New(c.state.Clone()).ExplainPendingAsks(largeApp))
			require.LessOrEqual(t, c.state.App(largeApp).ReservationCount, 2)
		}
	})
}
