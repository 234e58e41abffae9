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
)

// requestReplacements raises the total of each ask by its newly preempted containers, as a
// master would, and reports whether there were any.
func (c *testCluster) requestReplacements() (hasRequested bool) {
	for _, app := range slices.Collect(c.state.Apps()) {
		update, preemptedCounts := &spec.Update{}, map[*fsm.Ask]uint64{}
		for report := range app.ReportsAfter(0) {
			if update.Acknowledge = report.Seq; report.Outcome == spec.Outcome_OUTCOME_PREEMPTED {
				container, _ := c.state.Container(app, fsm.ContainerID(report.Container))
				ask := c.state.Ask(container.Ask)
				preemptedCounts[ask]++
				update.Asks = append(update.Asks, &spec.Ask{Key: ask.Spec.Key, Total: ask.Total + preemptedCounts[ask]})
			}
		}
		if update.Asks != nil {
			c.mustExecute(fsmtest.NewUpdateCommand(app, update))
			hasRequested = true
		}
	}
	return hasRequested
}

// requirePreemptionConverges calls submitWork repeatedly, and then keeps the demand steady:
// no task exits by itself, and masters request a replacement for each preempted container.
// It returns the number of containers preempted.
func requirePreemptionConverges(c *testCluster, submitWork func()) (reclaimCount int) {
	c.Helper()
	appsAwaitingGrant := set[fsm.AppID]{}
	c.beforeDecision = func(state *fsm.State, decision *record.Command) {
		if reclaim := decision.GetReclaim(); reclaim != nil {
			victim := state.App(fsm.AppID(reclaim.App))
			container, _ := state.Container(victim, fsm.ContainerID(reclaim.Container))
			for q := range state.QueueAndAncestors(victim.Queue) {
				require.False(c, q.Spec.Protected)
			}
			if state.Ask(container.Ask).Spec.Gang {
				for member := range state.ContainersAfter(victim, 0) {
					if member.Ask == container.Ask && !member.Ended && !member.Stopping() {
						require.Equal(c, container.Termination, member.Termination, "a gang was preempted in part")
					}
				}
			}
			appsAwaitingGrant.add(container.Termination.Beneficiary)
			reclaimCount++
		}
		if grant := decision.GetGrant(); grant != nil {
			delete(appsAwaitingGrant, state.Ask(fsm.AskID(grant.Ask)).App)
		}
	}
	for range 8 {
		submitWork()
		c.runUntil(c.state.Now+1000, c.requestReplacements)
	}
	c.runUntil(c.state.Now+120_000, c.requestReplacements)
	require.Empty(c, appsAwaitingGrant, "containers were preempted for apps that got no grant afterward")
	for _, decision := range c.runUntil(c.state.Now+60_000, c.requestReplacements) {
		// Waiting asks keep adding ordinary reservations, up to the reservation cap.
		require.True(c, decision.GetReview() != nil || decision.GetReserve() != nil && !decision.GetReserve().Preempting, "unexpected decision after convergence: %v", decision)
	}
	return reclaimCount
}

func TestPreemptionConvergesAndEveryVictimLeadsToGrant(t *testing.T) {
	const gangGrowsUnderMaxSeed, competingMastersSeed = 702984, 1478
	var reclaimCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		c.mustExecute(generator.RandomConfigure(c.state))
		for range 6 {
			c.mustExecute(generator.RandomRegister(c.state))
		}
		reclaimCount += requirePreemptionConverges(c, func() {
			c.mustExecute(generator.RandomSubmit(c.state))
			for range 3 {
				_, _ = c.execute(generator.RandomAsk(c.state))
			}
		})
	}, gangGrowsUnderMaxSeed, competingMastersSeed)
	require.Positive(t, reclaimCount)
}

// Every queue preempts, most have a guarantee, and the guarantees may exceed the cluster.
func TestPreemptionConvergesAmongGuarantees(t *testing.T) {
	const uncoveredAskInQueueSeed = 1356
	var reclaimCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		g := guaranteeGenerator{generator, c}
		capacity := g.addNodes(2 + g.IntN(4))
		queues, leaves := g.randomQueues("", capacity.Times(1+g.Int64N(2)))
		for _, q := range queues {
			q.PreemptAfterMs = new(1000 * g.Int64N(3))
		}
		g.configure(queues)
		reclaimCount += requirePreemptionConverges(c, func() {
			path := leaves[g.IntN(len(leaves))].path
			for range 1 + g.IntN(3) {
				g.submitRandomApp(path, []uint64{1, 1, 2, 3, 20}[g.IntN(5)])
			}
		})
	}, uncoveredAskInQueueSeed)
	require.Positive(t, reclaimCount)
}

func TestAskWithinGuaranteeIsServedIfLegalVictimsExist(t *testing.T) {
	var servedCount int
	runWithSeeds(t, func(c *testCluster, generator fsmtest.CommandGenerator) {
		// Few random cases have a legal set that is not empty.
		for range 5 {
			if requireGuaranteeHolds(guaranteeGenerator{generator, newTestCluster(c.T)}) {
				servedCount++
			}
		}
	})
	require.Positive(t, servedCount)
	t.Logf("%d asks were served by preemption", servedCount)
}

// requireGuaranteeHolds fills a small cluster, and adds one ask in the only leaf that
// preempts. It reports whether the oracle required that ask to be served by preemption.
func requireGuaranteeHolds(g guaranteeGenerator) bool {
	c := g.cluster
	queues, leaves := g.randomQueues("", g.addNodes(1+g.IntN(3)))
	askLeaf := leaves[g.IntN(len(leaves))]
	askLeaf.spec.PreemptAfterMs = new(int64(1000))
	g.configure(queues)
	for range 10 {
		if leaf := leaves[g.IntN(len(leaves))]; leaf != askLeaf {
			g.submitRandomApp(leaf.path, 1+g.Uint64N(3))
			c.plan()
		}
	}
	app := c.submitApp(askLeaf.path)
	askSpec := g.randomAsk(1)
	if askSpec.Gang {
		askSpec.Total += g.Uint64N(3)
	}
	c.setAsk(app, askSpec)
	c.plan()
	if c.state.App(app).ContainerCount > 0 {
		return false
	}
	oracle := newGuaranteeOracle(c.state, c.state.AskByKey(c.state.App(app), askSpec.Key))
	isRequired := oracle.hasLegalSet()
	c.runUntil(c.state.Now+10_000, nil)
	if isRequired {
		require.Equal(c, int(askSpec.Total), c.state.App(app).ContainerCount, "%v", c.scheduler.ExplainPendingAsks(app))
	}
	if c.state.App(app).ContainerCount == 0 {
		require.Zero(c, c.state.Root().Counters.Preempted, "containers were preempted in vain")
	}
	return isRequired
}

// A guaranteeGenerator builds small clusters whose queues have absolute guarantees.
type guaranteeGenerator struct {
	fsmtest.CommandGenerator
	cluster *testCluster
}

type generatedLeaf struct {
	path string
	spec *spec.Queue
}

func (g guaranteeGenerator) addNodes(count int) resource.Vector {
	for i := range count {
		node := &spec.Node{Name: fmt.Sprint("n", i), Labels: map[string]string{"parity": fmt.Sprint(i % 2)}, Capacity: newResources(4+g.Int64N(5), 4+g.Int64N(5))}
		if g.OneIn(3) {
			node.Capacity.Named = map[string]int64{"gpu": 2}
		}
		g.cluster.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
	}
	return g.cluster.state.Capacity
}

// randomQueues returns sibling queues, whose guarantees total at most available, and all their leaves.
func (g guaranteeGenerator) randomQueues(pathPrefix string, available resource.Vector) (queues []*spec.Queue, leaves []generatedLeaf) {
	for i := range 2 + g.IntN(2) {
		q := &spec.Queue{Name: fmt.Sprint("q", i), Weight: new([]int64{0, 1000, 1000, 5000}[g.IntN(4)]), Protected: g.OneIn(15)}
		if g.OneIn(4) {
			q.Order = new(spec.Queue_ORDER_FIFO)
		}
		portion := available.Scale(1+g.Int64N(3), 4)
		available = available.Sub(portion)
		if !g.OneIn(4) {
			q.Guaranteed = &spec.Quota{Amounts: map[string]int64{}}
			for name, amount := range portion.All() {
				if !g.OneIn(4) {
					q.Guaranteed.Amounts[name] = amount
				}
			}
			if len(q.Guaranteed.Amounts) == 0 {
				q.Guaranteed = nil
			}
		}
		if g.OneIn(4) {
			q.Max = &spec.Quota{Amounts: map[string]int64{"cpu": portion.CPU + 1000*g.Int64N(3)}}
		}
		if queues = append(queues, q); pathPrefix == "" && g.OneIn(3) {
			var nestedLeaves []generatedLeaf
			q.Queues, nestedLeaves = g.randomQueues(q.Name+".", portion)
			leaves = append(leaves, nestedLeaves...)
		} else {
			leaves = append(leaves, generatedLeaf{pathPrefix + q.Name, q})
		}
	}
	return queues, leaves
}

func (g guaranteeGenerator) configure(queues []*spec.Queue) {
	config := spec.DefaultConfig()
	config.Queues, config.Settings.PreemptionGraceMs = queues, []int64{0, 1500, 2000}[g.IntN(3)]
	g.cluster.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
}

func (g guaranteeGenerator) randomAsk(total uint64) *spec.Ask {
	ask := &spec.Ask{Key: "k", Total: total, Resources: newResources(1+g.Int64N(3), 1+g.Int64N(3)), Gang: total < 5 && g.OneIn(3)}
	if g.OneIn(8) {
		ask.Resources.Named = map[string]int64{"gpu": 1}
	}
	if g.OneIn(8) {
		ask.Resources.Cpu = 0
	}
	if g.OneIn(6) {
		ask.Require = map[string]string{"parity": "0"}
	}
	return ask
}

func (g guaranteeGenerator) submitRandomApp(path string, total uint64) {
	app := &spec.App{Queue: path, Priority: int32(g.IntN(5) / 4)}
	if g.OneIn(8) {
		app.Master = &spec.Master{Resources: newResources(1, 1), Task: sleepTask}
	}
	g.cluster.setAsk(g.cluster.submitAppAs("u1", app), g.randomAsk(total))
}

// A guaranteeOracle decides by brute force whether an ask must be served. It uses none of
// the scheduler's code, and supports only absolute quotas.
type guaranteeOracle struct {
	state *fsm.State
	ask   *fsm.Ask
	path  []*fsm.Queue      // from the ask's leaf to the root
	units [][]fsm.Container // each is one container, or one gang
}

func newGuaranteeOracle(state *fsm.State, ask *fsm.Ask) *guaranteeOracle {
	o := &guaranteeOracle{state: state, ask: ask, path: slices.Collect(state.QueueAndAncestors(state.App(ask.App).Queue))}
	for app := range state.Apps() {
		var gang []fsm.Container
		for c := range state.ContainersAfter(app, 0) {
			if state.Ask(c.Ask).Spec.Gang {
				gang = append(gang, c)
			} else {
				o.units = append(o.units, []fsm.Container{c})
			}
		}
		if gang != nil {
			o.units = append(o.units, gang)
		}
	}
	return o
}

// hasLegalSet reports whether the ask is within a guarantee, and fits without some legal set of units.
func (o *guaranteeOracle) hasLegalSet() bool {
	for _, guaranteed := range o.path {
		if !o.isWithinGuarantee(guaranteed) {
			continue
		}
		for mask := range 1 << len(o.units) {
			var victims []fsm.Container
			for i, unit := range o.units {
				if mask&(1<<i) != 0 {
					victims = append(victims, unit...)
				}
			}
			if o.fitsWithout(victims) && o.isLegal(victims, guaranteed) {
				return true
			}
		}
	}
	return false
}

func (o *guaranteeOracle) isWithinGuarantee(q *fsm.Queue) (isCovered bool) {
	for name, amount := range q.Spec.GetGuaranteed().GetAmounts() {
		if requested := o.ask.Size.Get(name) * o.ask.Pending(); requested > 0 {
			if isCovered = true; q.Used.Get(name)+requested > amount {
				return false
			}
		}
	}
	return isCovered
}

func (o *guaranteeOracle) computeUsageWithout(q *fsm.Queue, victims []fsm.Container) resource.Vector {
	usage := q.Used
	for _, victim := range victims {
		for ancestor := range o.state.QueueAndAncestors(o.state.App(victim.App).Queue) {
			if ancestor == q {
				usage = usage.Sub(victim.Size)
			}
		}
	}
	return usage
}

func (o *guaranteeOracle) fitsWithout(victims []fsm.Container) bool {
	var slotCount int64
	for n := range o.state.Nodes() {
		available := n.Size.Sub(n.Used)
		for _, victim := range victims {
			if victim.Node == n.ID {
				available = available.Add(victim.Size)
			}
		}
		if parity, isRequired := o.ask.Spec.Require["parity"]; !isRequired || parity == n.Spec.Labels["parity"] {
			slotCount += o.ask.Size.CountIn(available)
		}
	}
	return slotCount >= o.ask.Pending() && !slices.ContainsFunc(o.path, func(q *fsm.Queue) bool {
		maxCPU, isLimited := q.Spec.GetMax().GetAmounts()["cpu"]
		return isLimited && o.computeUsageWithout(q, victims).CPU+o.ask.Size.CPU*o.ask.Pending() > maxCPU
	})
}

func (o *guaranteeOracle) isLegal(victims []fsm.Container, guaranteed *fsm.Queue) bool {
	for _, victim := range victims {
		for q := range o.state.QueueAndAncestors(o.state.App(victim.App).Queue) {
			if q == guaranteed || q.Spec.GetProtected() {
				return false
			}
			remaining, isCovered, isKept := o.computeUsageWithout(q, victims), false, false
			for name, amount := range q.Spec.GetGuaranteed().GetAmounts() {
				if victim.Size.Get(name) > 0 {
					isCovered, isKept = true, isKept || remaining.Get(name) >= amount
				}
			}
			if isCovered && !isKept && !slices.Contains(o.path, q) {
				return false
			}
		}
	}
	return true
}
