package scheduler

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A churnCluster is a full cluster whose containers are continually replaced, as in
// `bobbin bench`. The apps' demand is 1.5 times the capacity. A node ends its oldest
// tasks until the largest container size fits, and apps request a replacement for each.
type churnCluster struct {
	testing.TB
	churnWorkload
	state  *fsm.State
	random *rand.Rand
	plan   func() (decisions []*record.Command, hasMore bool)

	lastFillID      fsm.ContainerID       // the last container that fillCluster granted
	grantedNodes    []fsm.NodeID          // nodes that got a container, and have yet to end tasks
	endedContainers []fsm.ContainerRecord // whose replacements have not been requested yet
	mixed           mixedChurn
}

// A churnWorkload is the size of a churnCluster, and the features that it uses.
type churnWorkload struct {
	nodeCount     int
	hasLimits     bool // queues have a max and a user_share, and some reach them
	hasPreemption bool // queues differ in weight, and preempt after 1 s
	hasPlacement  bool // asks require labels, and the smaller ones prefer nodes
	isMixed       bool // asks have time limits, and some are gangs or need GPUs; see churn_mixed_test.go
}

// planBudget is the budget that the leader passes to Plan.
const planBudget = 8192

func newChurnCluster(tb testing.TB, w churnWorkload) *churnCluster {
	tb.Helper()
	c := &churnCluster{TB: tb, churnWorkload: w, state: fsm.New(), random: rand.New(rand.NewPCG(1, 1))}
	leafPaths := c.configureQueues(w.nodeCount / 50)
	for i := range w.nodeCount {
		c.addNode(i)
	}
	for i := range w.nodeCount / 5 {
		c.submitApp(leafPaths[i%len(leafPaths)], fmt.Sprint("u", min(3, i/len(leafPaths)%5)))
	}
	return c
}

func (c *churnCluster) mustExecute(command *record.Command) uint64 {
	result, err := c.state.Execute(command)
	if err != nil {
		require.NoError(c, err)
	}
	return result.ID
}

func (c *churnCluster) configureQueues(leafCount int) (leafPaths []string) {
	config := &spec.Config{Settings: spec.DefaultConfig().Settings}
	config.Settings.LocalityWaitMs, config.Settings.PreemptionGraceMs = 250, 250
	parentCount := int(math.Sqrt(float64(leafCount)))
	for i := range parentCount {
		config.Queues = append(config.Queues, &spec.Queue{Name: fmt.Sprint("p", i)})
	}
	for i := range leafCount {
		parent, leaf := config.Queues[i%parentCount], &spec.Queue{Name: fmt.Sprint("q", i)}
		if c.hasLimits {
			// The max ranges from 0.8 to 2 times an equal split of the cluster.
			leaf.Max, leaf.UserShare = &spec.Quota{Fraction: new(spec.Million * int64(4+i%7) / int64(5*leafCount))}, new(int64(spec.Million/4))
		}
		if c.hasPreemption {
			leaf.Weight, leaf.PreemptAfterMs = new(int64(1+i%3)*spec.WeightUnit), new(int64(1000))
		}
		parent.Queues, leafPaths = append(parent.Queues, leaf), append(leafPaths, parent.Name+"."+leaf.Name)
	}
	c.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	return leafPaths
}

func (c *churnCluster) addNode(i int) {
	labels := map[string]string{"pool": "batch", "disk": []string{"hdd", "ssd"}[i%2]}
	node := &spec.Node{Name: fmt.Sprint("n", i), Rack: fmt.Sprint("r", i/40), Labels: labels, Capacity: newResources(32, 128)}
	if c.isMixed && i%4 == 0 {
		node.Capacity = newGPUResources(32, 128, 8)
	}
	c.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
}

func (c *churnCluster) submitApp(queuePath, user string) {
	id := c.mustExecute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: queuePath}, User: user}}})
	update := &spec.Update{}
	for i, resources := range []*spec.Resources{newResources(1, 1), newResources(1, 4), newResources(2, 8), newResources(4, 16)} {
		update.Asks = append(update.Asks, &spec.Ask{Key: fmt.Sprint(i), Total: 30, Resources: resources, Task: sleepTask})
	}
	if c.hasPlacement {
		for _, ask := range update.Asks {
			ask.Require = map[string]string{"pool": "batch"}
		}
		update.Asks[2].Require["disk"] = "ssd"
		for range 3 {
			update.Asks[0].Prefer = append(update.Asks[0].Prefer, fmt.Sprint("n", c.random.IntN(c.nodeCount)))
		}
		update.Asks[1].Prefer = update.Asks[0].Prefer
	}
	if c.isMixed {
		update.Asks = c.addMixedAsks(fsm.AppID(id), update.Asks)
	}
	c.mustExecute(fsmtest.NewUpdateCommand(c.state.App(fsm.AppID(id)), update))
}

// fillCluster plans until the cluster is full.
func (c *churnCluster) fillCluster() {
	for hasMore := true; hasMore; {
		_, hasMore = c.plan()
		hasMore = c.requestGangs() || hasMore
	}
	c.lastFillID = fsm.ContainerID(c.state.Root().Counters.Granted)
	for _, i := range c.random.Perm(c.nodeCount) {
		c.grantedNodes = append(c.grantedNodes, fsm.NodeID(1+i))
	}
}

// runStep simulates one log entry: the replacement requests for the previous step's
// exits, about exitCount more exits, and a plan. It advances the clock at a rate of
// 50,000 exits per second.
func (c *churnCluster) runStep(exitCount int) {
	c.state.Advance(c.state.Now + 1 + int64(exitCount)/50)
	c.requestReplacements()
	c.requestGangs()
	if c.isMixed {
		c.drainReservedNodes(exitCount)
	}
	for len(c.endedContainers) < exitCount && len(c.grantedNodes) > 0 {
		c.endTasksOn(c.grantedNodes[0])
		c.grantedNodes = c.grantedNodes[1:]
	}
	decisions, _ := c.plan()
	for _, decision := range decisions {
		for _, node := range decision.GetGrant().GetNodes() {
			c.grantedNodes = append(c.grantedNodes, fsm.NodeID(node))
		}
	}
	for _, decision := range decisions {
		if reclaim := decision.GetReclaim(); reclaim != nil {
			victim, _ := c.state.Container(c.state.App(fsm.AppID(reclaim.App)), fsm.ContainerID(reclaim.Container))
			c.endTask(c.state.Node(victim.Node), fsm.Slot{App: fsm.AppID(reclaim.App), Container: victim.ID, TaskNumber: 1}, spec.Exit_CAUSE_STOPPED)
		}
	}
}

// endTasksOn ends tasks on a node until 4 cpu, and 2 of any GPUs, are unused, oldest first.
// The containers from fillCluster were granted in order of size, so those end in random
// order instead.
func (c *churnCluster) endTasksOn(id fsm.NodeID) {
	for node := c.state.Node(id); node.Size.CPU-node.Used.CPU < 4000 || node.Used.Get(resource.GPU) > max(0, node.Size.Get(resource.GPU)-2); node = c.state.Node(id) {
		slot := node.Slots[0]
		if other := node.Slots[c.random.IntN(len(node.Slots))]; other.Container <= c.lastFillID {
			slot = other
		}
		c.endTask(node, slot, 0)
	}
}

func (c *churnCluster) endTask(node *fsm.Node, slot fsm.Slot, cause spec.Exit_Cause) {
	container, _ := c.state.Container(c.state.App(slot.App), slot.Container)
	c.endedContainers = append(c.endedContainers, fsm.ContainerRecord{App: slot.App, Key: c.state.Ask(container.Ask).Spec.Key})
	c.mustExecute(fsmtest.NewExitCommand(node, slot, &spec.Exit{Cause: cause}))
}

func (c *churnCluster) requestReplacements() {
	updates := map[fsm.AppID]*spec.Update{}
	for _, ended := range c.endedContainers {
		if updates[ended.App] == nil {
			updates[ended.App] = &spec.Update{Acknowledge: math.MaxUint64}
		}
		if gang := c.mixed.gangsByKey[gangKey{ended.App, ended.Key}]; gang != nil {
			gang.unrequestedCount++
			continue
		}
		update := updates[ended.App]
		i := slices.IndexFunc(update.Asks, func(ask *spec.Ask) bool { return ask.Key == ended.Key })
		if i < 0 {
			total := c.state.AskByKey(c.state.App(ended.App), ended.Key).Total
			i, update.Asks = len(update.Asks), append(update.Asks, &spec.Ask{Key: ended.Key, Total: total})
		}
		update.Asks[i].Total++
	}
	for _, id := range slices.Sorted(maps.Keys(updates)) {
		c.mustExecute(fsmtest.NewUpdateCommand(c.state.App(id), updates[id]))
	}
	c.endedContainers = c.endedContainers[:0]
}
