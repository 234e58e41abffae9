package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A nodePool is a set of nodes that can be searched by free resources: all nodes, or
// those with one label, or those in one rack.
type nodePool struct {
	nodes           []*node
	groups          [nodeClassCount]nodeGroup // a partition of nodes
	maxNodeCapacity resource.Vector           // the per-resource maximum over the nodes that count toward capacity
	totalCapacity   resource.Vector           // the sum over the same nodes
	gpuNodeCapacity resource.Vector           // the sum over those of them that have GPUs
	nodesByID       *[]*node                  // points to nodeIndex.byID

	// The asks that wait for free resources on any node in the pool.
	waitQueues []*capacityWaitQueue
	waiters    capacityWaitLists
}

// A poolMembership is a node's position in one pool.
type poolMembership struct {
	pool *nodePool
	leaf int // in the group of the node's class
}

func (p *nodePool) addNode(n *node) {
	leaf := p.groups[n.class].addNode(n, len(p.nodes))
	n.memberships, p.nodes = append(n.memberships, poolMembership{p, leaf}), append(p.nodes, n)
	p.addCapacity(n)
}

func (p *nodePool) addCapacity(n *node) {
	if n.countsTowardCapacity {
		p.maxNodeCapacity, p.totalCapacity = p.maxNodeCapacity.Max(n.capacity), p.totalCapacity.Add(n.capacity)
		if n.class == gpuNode {
			p.gpuNodeCapacity = p.gpuNodeCapacity.Add(n.capacity)
		}
	}
}

func (p *nodePool) recomputeCapacity() {
	p.maxNodeCapacity, p.totalCapacity, p.gpuNodeCapacity = resource.Vector{}, resource.Vector{}, resource.Vector{}
	for _, n := range p.nodes {
		p.addCapacity(n)
	}
}

// clear removes all nodes. No ask may be waiting on the pool.
func (p *nodePool) clear() {
	for _, n := range p.nodes {
		n.memberships = slices.DeleteFunc(n.memberships, func(m poolMembership) bool { return m.pool == p })
	}
	*p = nodePool{nodesByID: p.nodesByID, nodes: p.nodes[:0]}
}

// search is nodeindex.Tree.Search on each group in turn. visit gets an index into p.nodes.
func (p *nodePool) search(required resource.Vector, visit func(index int) (threshold int64)) {
	var threshold int64
	for class := range p.groups {
		if g := &p.groups[class]; len(g.nodes) > 0 {
			g.searchByScore(required, func(leaf int) int64 {
				if g.nodes[leaf].Score > threshold {
					threshold = max(threshold, visit(g.poolIndexes[leaf]))
				}
				return threshold
			})
		}
	}
}

// findBest returns the least allocated node of the lowest class, among those on which
// required fits and that pass filter, or nil. filter may be nil.
func (p *nodePool) findBest(required resource.Vector, filter func(*node) bool) *node {
	if filter == nil {
		filter = func(*node) bool { return true }
	}
	for class := range p.groups {
		if g := &p.groups[class]; len(g.nodes) > 0 {
			if n := g.findLeastAllocated(required, filter, *p.nodesByID); n != nil {
				return n
			}
		}
	}
	return nil
}

// listFeasibleNodes returns the nodes on which required fits.
func (p *nodePool) listFeasibleNodes(required resource.Vector) (nodes []*node) {
	p.search(required, func(leaf int) int64 {
		nodes = append(nodes, p.nodes[leaf])
		return 0
	})
	return nodes
}
