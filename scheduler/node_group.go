package scheduler

import (
	"math"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/nodeindex"
)

// A nodeClass ranks nodes by what they have besides cpu and memory. A container goes to
// the lowest class in which it fits, so that it does not take the cpu and memory that
// the users of a device need.
type nodeClass int

const (
	plainNode  nodeClass = iota
	deviceNode           // it has a device other than a GPU, such as an FPGA or a license
	gpuNode
	nodeClassCount
)

// maxDeviceCount is the largest amount of a named resource that counts as devices. A larger
// one is a bulk quantity such as disk space, whose users gain nothing from being packed.
const maxDeviceCount = 64

// findDevice returns the named resource by which a node or container of the given size
// is packed: gpu, or else the one of which it has the fewest units. It returns "" if
// there is none.
func findDevice(size resource.Vector) (device string) {
	fewest := int64(maxDeviceCount + 1)
	for name, amount := range size.Named() {
		if name == resource.GPU {
			return name
		}
		if amount < fewest {
			device, fewest = name, amount
		}
	}
	return device
}

func classifyDevice(device string) nodeClass {
	switch device {
	case "":
		return plainNode
	case resource.GPU:
		return gpuNode
	}
	return deviceNode
}

// newSortKey returns the amounts in v by which a nodeindex.SortedTree orders nodes.
func newSortKey(v resource.Vector, device string) nodeindex.Key {
	return nodeindex.Key{Devices: max(0, v.Get(device)), CPU: max(0, v.CPU), Memory: max(0, v.Memory)}
}

// A nodeGroup is the nodes of one class in one pool. Each of its trees is built by the
// first search that needs it.
type nodeGroup struct {
	nodes       []*node // indexed by leaf number in the trees
	poolIndexes []int   // the index of each in nodePool.nodes
	byScore     nodeindex.Tree
	byFree      nodeindex.SortedTree
}

func (g *nodeGroup) addNode(n *node, poolIndex int) (leaf int) {
	leaf = len(g.nodes)
	g.nodes, g.poolIndexes = append(g.nodes, n), append(g.poolIndexes, poolIndex)
	if leaf == g.byScore.LeafCapacity() {
		g.byScore = nodeindex.Tree{} // it is full; the next search builds a larger one
	}
	g.updateLeaf(leaf, n.Entry)
	return leaf
}

func (g *nodeGroup) updateLeaf(leaf int, entry nodeindex.Entry) {
	g.byScore.Update(leaf, entry)
	g.byFree.Invalidate(leaf)
}

// searchByScore is nodeindex.Tree.Search. visit gets an index into g.nodes.
func (g *nodeGroup) searchByScore(required resource.Vector, visit func(leaf int) (threshold int64)) {
	if !g.byScore.IsBuilt() {
		g.byScore = nodeindex.Build(len(g.nodes), func(leaf int) nodeindex.Entry { return g.nodes[leaf].Entry })
	}
	g.byScore.Search(required, visit)
}

// findByFree returns the first node in the given direction that passes filter, among
// those whose sort key has at least every amount in minimum and at most maxDevices.
func (g *nodeGroup) findByFree(minimum nodeindex.Key, maxDevices int64, direction nodeindex.Direction, filter func(*node) bool) (found *node) {
	g.byFree.Sync(len(g.nodes), func(leaf int) (nodeindex.Key, bool) {
		n := g.nodes[leaf]
		return newSortKey(n.Free, n.device), n.Score > 0
	})
	g.byFree.Search(minimum, maxDevices, direction, func(leaf int) bool {
		if filter(g.nodes[leaf]) {
			found = g.nodes[leaf]
		}
		return found == nil
	})
	return found
}

// findBestFit returns the node with the fewest free devices, and then the least free cpu
// and memory, among those that have minimum and pass filter.
func (g *nodeGroup) findBestFit(minimum nodeindex.Key, filter func(*node) bool) *node {
	return g.findByFree(minimum, math.MaxInt64, nodeindex.Ascending, filter)
}

// shouldSearchByFree reports whether byFree finds the nodes on which required fits
// faster than byScore. The latter cannot skip a subtree in which some nodes have only
// GPUs free and others only cpu, and the former ignores all other named resources.
func (g *nodeGroup) shouldSearchByFree(required resource.Vector) bool {
	if g.nodes[0].class != gpuNode {
		return false
	}
	for name := range required.Named() {
		if name != resource.GPU {
			return false
		}
	}
	return true
}

// visitFitting calls visit for the nodes on which required fits, until it returns false.
func (g *nodeGroup) visitFitting(required resource.Vector, visit func(*node) bool) {
	if g.shouldSearchByFree(required) {
		g.findBestFit(newSortKey(required, resource.GPU), func(n *node) bool { return !visit(n) })
		return
	}
	g.searchByScore(required, func(leaf int) int64 {
		if visit(g.nodes[leaf]) {
			return 0
		}
		return math.MaxInt64
	})
}

// findLeastAllocated returns the node with the highest score among those on which
// required fits and that pass filter, or nil. GPU nodes are instead compared by free
// GPUs, and then by free cpu: the most GPUs win if required has any, and otherwise the
// fewest, since they would be stranded.
func (g *nodeGroup) findLeastAllocated(required resource.Vector, filter func(*node) bool, nodesByID []*node) (best *node) {
	if g.shouldSearchByFree(required) {
		minimum, maxGPUs := newSortKey(required, resource.GPU), int64(math.MaxInt64)
		if minimum.Devices == 0 {
			if best = g.findBestFit(minimum, filter); best == nil {
				return nil
			}
			maxGPUs = best.countFreeDevices()
		}
		return g.findByFree(minimum, maxGPUs, nodeindex.Descending, filter)
	}
	// Fast path: the node with the highest score in the group usually qualifies.
	if g.byScore.IsBuilt() {
		if root := g.byScore.Root(); root.Score > 0 && required.FitsIn(root.Free) {
			if n := nodesByID[root.BestNodeID()]; required.FitsIn(n.Free) && filter(n) {
				return n
			}
		}
	}
	g.searchByScore(required, func(leaf int) int64 {
		if !filter(g.nodes[leaf]) {
			return 0
		}
		best = g.nodes[leaf]
		return best.Score
	})
	return best
}
