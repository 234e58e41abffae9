package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func (c *testCluster) addNodeInRack(rack string, capacity *spec.Resources) {
	node := &spec.Node{Name: fmt.Sprint("n", c.state.LiveNodeCount), Rack: rack, Capacity: capacity}
	c.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
}

// countContainersByNode returns the number of containers of app on each node, in ID order.
func (c *testCluster) countContainersByNode(app fsm.AppID) (counts []int) {
	for n := range c.state.Nodes() {
		counts = append(counts, len(slices.DeleteFunc(slices.Clone(n.Slots), func(slot fsm.Slot) bool { return slot.App != app })))
	}
	return counts
}

func newNamedResources(cpu int64, name string, amount int64) *spec.Resources {
	resources := newResources(cpu, cpu)
	resources.Named = map[string]int64{name: amount}
	return resources
}

func TestPlacement(t *testing.T) {
	type resources = *spec.Resources
	cpu := func(count int64) resources { return newResources(count, count) }
	gpu := func(cpuCount, gpuCount int64) resources { return newNamedResources(cpuCount, "gpu", gpuCount) }
	fpga, disk, license := newNamedResources(8, "fpga", 4), newNamedResources(8, "disk", 500), newNamedResources(8, "license", 2)
	on := func(node string, size resources) *spec.Ask {
		return &spec.Ask{Total: 1, Resources: size, Prefer: []string{node}}
	}
	newAsk := func(total uint64, size resources) *spec.Ask { return &spec.Ask{Total: total, Resources: size} }
	newGang := func(total uint64, size resources) *spec.Ask {
		return &spec.Ask{Total: total, Resources: size, Gang: true}
	}
	withPreference := func(ask *spec.Ask, nodes ...string) *spec.Ask { ask.Prefer = nodes; return ask }

	for name, test := range map[string]struct {
		nodes    []resources
		running  []*spec.Ask
		ask      *spec.Ask
		expected []int
	}{
		"cpu work spreads over the nodes without devices": {
			nodes: []resources{gpu(64, 8), fpga, cpu(8), cpu(8)}, ask: newAsk(4, cpu(2)), expected: []int{0, 0, 2, 2}},
		"cpu work overflows to GPU nodes last": {
			nodes: []resources{gpu(64, 8), fpga, cpu(8)}, ask: newAsk(5, cpu(4)), expected: []int{1, 2, 2}},
		"cpu work leaves whole GPU nodes free": {
			nodes: []resources{gpu(32, 8), gpu(32, 8), gpu(32, 8)}, ask: newAsk(8, cpu(4)), expected: []int{8, 0, 0}},
		"cpu work takes the cpu that no GPU needs": {
			nodes: []resources{gpu(16, 4), gpu(64, 4)}, ask: newAsk(2, cpu(8)), expected: []int{0, 2}},
		"cpu work prefers a node whose GPUs are in use": {
			nodes: []resources{gpu(32, 8), gpu(32, 8)}, running: []*spec.Ask{on("n1", gpu(24, 8))}, ask: newAsk(2, cpu(4)), expected: []int{0, 2}},
		"GPU work packs when cpu runs out first": {
			nodes: []resources{gpu(32, 8), gpu(32, 8), gpu(32, 8)}, ask: newAsk(12, gpu(5, 1)), expected: []int{6, 6, 0}},
		"GPU work fills small nodes first": {
			nodes: []resources{gpu(32, 8), gpu(8, 2), gpu(16, 4)}, ask: newAsk(6, gpu(2, 1)), expected: []int{0, 2, 4}},
		"GPU work does not take the last cpu of a node with free GPUs": {
			nodes: []resources{gpu(16, 4), gpu(64, 8)}, running: []*spec.Ask{on("n0", gpu(4, 1))}, ask: newAsk(1, gpu(12, 1)), expected: []int{0, 1}},
		"a preferred GPU node comes first": {
			nodes: []resources{cpu(8), gpu(8, 8)}, ask: withPreference(newAsk(2, cpu(4)), "n1"), expected: []int{0, 2}},
		"preferred nodes are packed": {
			nodes: []resources{gpu(8, 2), gpu(32, 8), gpu(32, 8)}, ask: withPreference(newAsk(4, gpu(2, 1)), "n1", "n2"), expected: []int{0, 4, 0}},
		"the users of another device are packed": {
			nodes: []resources{fpga, fpga}, ask: newAsk(4, newNamedResources(1, "fpga", 1)), expected: []int{4, 0}},
		"other work spreads when every node has a license": {
			nodes: []resources{license, license}, ask: newAsk(4, cpu(1)), expected: []int{2, 2}},
		"the users of a bulk resource spread": {
			nodes: []resources{disk, disk}, ask: newAsk(4, newNamedResources(1, "disk", 10)), expected: []int{2, 2}},

		"a gang takes the smallest node that holds it": {
			nodes: []resources{cpu(8), cpu(2), cpu(5), cpu(2)}, ask: newGang(4, cpu(1)), expected: []int{0, 0, 4, 0}},
		"a gang's remainder goes to the best fit": {
			nodes: []resources{cpu(8), cpu(8), cpu(5), cpu(2)}, ask: newGang(10, cpu(1)), expected: []int{8, 0, 0, 2}},
		"a gang leaves whole nodes free": {
			nodes: []resources{cpu(8), cpu(8), cpu(8), cpu(8)}, running: []*spec.Ask{on("n2", cpu(2)), on("n3", cpu(2))},
			ask: newGang(12, cpu(1)), expected: []int{0, 0, 6, 6}},
		"a gang takes part of a used node before part of an empty one": {
			nodes: []resources{cpu(4), cpu(8)}, running: []*spec.Ask{on("n1", cpu(1))}, ask: newGang(3, cpu(1)), expected: []int{0, 3}},
		"a cpu gang stays off GPU nodes": {
			nodes: []resources{gpu(32, 8), cpu(4), cpu(4)}, ask: newGang(8, cpu(1)), expected: []int{0, 4, 4}},
		"a cpu gang overflows to the fewest free GPUs": {
			nodes: []resources{gpu(32, 8), gpu(8, 1), cpu(4)}, ask: newGang(8, cpu(1)), expected: []int{0, 4, 4}},
		"a gang fills its preferred node first": {
			nodes: []resources{cpu(8), cpu(2)}, ask: withPreference(&spec.Ask{Total: 4, Resources: cpu(1), Gang: true, LocalityWaitMs: new(int64(0))}, "n1"),
			expected: []int{2, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTestCluster(t)
			for _, capacity := range test.nodes {
				c.addNodeInRack("", capacity)
			}
			for _, ask := range test.running {
				c.submitAndPlan("u1", "default", ask)
			}
			assert.Equal(t, test.expected, c.countContainersByNode(c.submitAndPlan("u1", "default", test.ask)))
		})
	}
}

func TestReservationStrandsFewestGPUs(t *testing.T) {
	for expected, otherCapacity := range map[string]*spec.Resources{"without GPUs": newResources(8, 8), "with one GPU": newGPUResources(8, 8, 1)} {
		c := newTestCluster(t)
		c.addNodeInRack("", newGPUResources(8, 8, 8))
		c.addNodeInRack("", otherCapacity)
		c.submitAndPlan("u1", "default", &spec.Ask{Total: 1, Resources: newResources(2, 2), Prefer: []string{"n0"}})
		c.submitAndPlan("u1", "default", &spec.Ask{Total: 1, Resources: newResources(4, 4), Prefer: []string{"n1"}})
		c.submitAndPlan("u1", "default", &spec.Ask{Total: 1, Resources: newResources(7, 7)})
		assert.Equal(t, 1, c.state.NodeByName("n1").ReservationCount, "the node %s", expected)
	}
}

// The cluster has more nodes than are candidates for any gang, and its racks are
// interleaved, so that neighboring IDs do not help.
func TestGangTakesFewestNodesAndFewRacksInLargeCluster(t *testing.T) {
	const nodeCount, rackCount = 600, 30
	for _, name := range []string{"gpu", "fpga", "disk"} {
		random, c, unit := rand.New(rand.NewPCG(1, 1)), newTestCluster(t), int64(1)
		if name == "disk" {
			unit = 100
		}
		for i := range nodeCount {
			slotCount := []int64{1, 2, 3, 4, 4, 8}[random.IntN(6)]
			c.addNodeInRack(fmt.Sprint("r", i%rackCount), newNamedResources(slotCount, name, unit*slotCount))
		}
		for gangIndex := 0; ; gangIndex++ {
			ask := &spec.Ask{Total: 1 + random.Uint64N(60), Gang: true, Resources: newNamedResources(1, name, unit)}
			if gangIndex == 0 {
				ask.Total = 24
			}
			var freeSlots []int64
			for n := range c.state.Nodes() {
				freeSlots = append(freeSlots, ask.Resources.Vector().CountIn(n.Size.Sub(n.Used)))
			}
			slices.Sort(freeSlots)
			expectedNodeCount, missingCount := 0, int64(ask.Total)
			for ; missingCount > 0 && expectedNodeCount < nodeCount; expectedNodeCount++ {
				missingCount -= freeSlots[nodeCount-1-expectedNodeCount]
			}
			nodes, racks := set[int]{}, set[int]{}
			for i, count := range c.countContainersByNode(c.submitAndPlan("u1", "default", ask)) {
				if count > 0 {
					nodes.add(i)
					racks.add(i % rackCount)
				}
			}
			if missingCount > 0 {
				require.Empty(t, nodes)
				break
			}
			require.Len(t, nodes, expectedNodeCount, "%s gang %d", name, gangIndex)
			if gangIndex == 0 {
				require.Len(t, racks, 1, name)
			}
		}
	}
}

func TestGangCandidatesDoNotGrowWithCluster(t *testing.T) {
	c := newTestCluster(t)
	for i := range 3000 {
		c.addNodeInRack(fmt.Sprint("r", i/40), newResources(8, 8))
	}
	app := c.submitAndPlan("u1", "default", &spec.Ask{Total: 32, Gang: true, Resources: newResources(1, 1)})
	require.Equal(t, 32, c.state.App(app).ContainerCount)
	require.Less(t, len(c.scheduler.nodes.gangCandidates.slots), 300)
}
