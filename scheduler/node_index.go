package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A nodeIndex is the index of nodes, and of the pools in which they are searched.
// A lost node only becomes unschedulable. Removing a node rebuilds the index.
type nodeIndex struct {
	state *fsm.State
	byID  []*node // nil for an ID that is not in use
	// unused is Size - Used of each node, by ID. Preemption scans it for every node, so
	// it is a contiguous array instead of a field of node.
	unused []resource.Vector

	all   *nodePool
	pools map[poolKey]*nodePool // nil until an ask needs a label, a capability or a rack

	gpuDemand      gpuDemand // of the live containers
	gangCandidates gangCandidates
	visitSeq       uint64 // identifies the current search for a gang; see node.visitedAtSeq

	justFreed       instantList[*node] // nodes on which a container has just ended
	justFreedPool   *nodePool          // a prefix of justFreed; see getJustFreedPool
	withTerminating set[*node]         // nodes with containers that have a notice or are stopping
}

// A poolKey names the pool of the nodes that have a label with the given value. If
// labelName is empty, value is a rack.
type poolKey struct{ labelName, value string }

// newCapabilityKey returns the key of the nodes that have capability. It is treated as a
// label whose name no node can set, because a label cannot contain a control character.
func newCapabilityKey(capability string) poolKey { return poolKey{"\x00", capability} }

// init adds every node in state. The caller must then refresh each one.
func (x *nodeIndex) init(state *fsm.State) {
	*x = nodeIndex{state: state, all: x.newPool(), justFreedPool: x.newPool(), withTerminating: set[*node]{}}
	for stored := range state.Nodes() {
		x.addNode(stored)
	}
}

// addNode adds a node whose ID is higher than all others. It has no free resources
// until refreshNode is called.
func (x *nodeIndex) addNode(stored *fsm.Node) {
	n := &node{
		Node: stored, indexedSpec: stored.Spec, indexedCapabilities: stored.Capabilities, lastFreedAt: -1,
		capacity: stored.Capacity(), countsTowardCapacity: stored.CountsTowardCapacity(),
	}
	n.device = findDevice(stored.Size)
	n.class, n.memberships = classifyDevice(n.device), n.membershipBuffer[:0]
	x.byID = append(x.byID, make([]*node, int(stored.ID)+1-len(x.byID))...)
	x.unused = append(x.unused, make([]resource.Vector, len(x.byID)-len(x.unused))...)
	x.byID[stored.ID] = n
	x.all.addNode(n)
	if x.pools != nil {
		x.addToLabelPools(n)
	}
}

// markVisited records that the current search has visited n, and reports whether it had not yet.
func (x *nodeIndex) markVisited(n *node) (isFirstVisit bool) {
	isFirstVisit, n.visitedAtSeq = n.visitedAtSeq != x.visitSeq, x.visitSeq
	return isFirstVisit
}

func (x *nodeIndex) newPool() *nodePool { return &nodePool{nodesByID: &x.byID} }

// getPool returns the pool for key, which may be empty. The first call sorts all nodes
// into pools, so a cluster whose asks use no labels or racks does not maintain them.
func (x *nodeIndex) getPool(key poolKey) *nodePool {
	if x.pools == nil {
		x.pools = map[poolKey]*nodePool{}
		for _, n := range x.all.nodes {
			x.addToLabelPools(n)
		}
	}
	if x.pools[key] == nil {
		x.pools[key] = x.newPool()
	}
	return x.pools[key]
}

// addToLabelPools adds n to the pools of its rack, its labels and its capabilities.
func (x *nodeIndex) addToLabelPools(n *node) {
	n.memberships = slices.Grow(n.memberships, 1+len(n.indexedSpec.Labels)+len(n.indexedCapabilities))
	x.getPool(poolKey{value: n.indexedSpec.Rack}).addNode(n)
	for name, value := range n.indexedSpec.Labels {
		x.getPool(poolKey{name, value}).addNode(n)
	}
	for _, capability := range n.indexedCapabilities {
		x.getPool(newCapabilityKey(capability)).addNode(n)
	}
}

// findSmallestPool returns the pool with the fewest nodes, preferring the last on a
// tie. If pools is empty, it returns the pool of all nodes.
func (x *nodeIndex) findSmallestPool(pools []*nodePool) *nodePool {
	smallest := x.all
	for _, pool := range pools {
		if len(pool.nodes) <= len(smallest.nodes) {
			smallest = pool
		}
	}
	return smallest
}

// getJustFreedPool returns the nodes on which a container has ended at the current
// time. The pool is filled on demand, because only moveReservation searches it.
func (x *nodeIndex) getJustFreedPool() *nodePool {
	for _, n := range x.justFreed.itemsAt(x.state.Now)[len(x.justFreedPool.nodes):] {
		x.justFreedPool.addNode(n)
	}
	return x.justFreedPool
}

// expireFreedNodes empties justFreed and its pool if the clock has advanced.
func (x *nodeIndex) expireFreedNodes() {
	if x.justFreed.takeExpired(x.state.Now) != nil {
		x.justFreedPool.clear()
	}
}

// A nodeCapacityChange summarizes the changes to nodes other than their usage.
type nodeCapacityChange struct {
	hasNewNodes       bool
	hasGrown          bool // a node has more of some resource, or has started to count toward capacity
	hasShrunk         bool // a node has less of some resource, or has stopped counting toward capacity
	hasNewLargestNode bool // maxNodeCapacity of all nodes has changed
	needsRebuild      bool // a node was removed, has rejoined since, or may belong to different pools or groups
}

// syncCapacities adds the new nodes among changedIDs, which must be sorted, and updates
// the capacities of the others and of their pools. If the result has needsRebuild set,
// the update is incomplete.
func (x *nodeIndex) syncCapacities(changedIDs []fsm.NodeID) (change nodeCapacityChange) {
	previousMax := x.all.maxNodeCapacity
	var changedPools set[*nodePool]
	for _, id := range changedIDs {
		stored := x.state.Node(id)
		if stored == nil || stored.Removed() || int(id) < len(x.byID) && x.byID[id] == nil {
			return nodeCapacityChange{needsRebuild: true}
		}
		if int(id) >= len(x.byID) {
			x.addNode(stored)
			change.hasNewNodes, change.hasGrown = true, true
			continue
		}
		n := x.byID[id]
		if n.indexedSpec != stored.Spec && !n.indexedSpec.EqualVT(stored.Spec) || n.device != findDevice(stored.Size) {
			return nodeCapacityChange{needsRebuild: true}
		}
		if x.pools != nil && !slices.Equal(n.indexedCapabilities, stored.Capabilities) {
			return nodeCapacityChange{needsRebuild: true}
		}
		n.indexedSpec, n.indexedCapabilities = stored.Spec, stored.Capabilities
		capacity, counts := stored.Capacity(), stored.CountsTowardCapacity()
		if counts == n.countsTowardCapacity && capacity.Equal(n.capacity) {
			continue
		}
		change.hasGrown = change.hasGrown || counts && (!n.countsTowardCapacity || !capacity.FitsIn(n.capacity))
		change.hasShrunk = change.hasShrunk || !counts || !n.capacity.FitsIn(capacity)
		n.capacity, n.countsTowardCapacity, n.wasResized = capacity, counts, true
		if changedPools == nil {
			changedPools = set[*nodePool]{}
		}
		for _, membership := range n.memberships {
			changedPools.add(membership.pool)
		}
	}
	for pool := range changedPools {
		pool.recomputeCapacity()
	}
	change.hasNewLargestNode = !previousMax.Equal(x.all.maxNodeCapacity)
	return change
}
