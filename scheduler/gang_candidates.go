package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// minGangCandidates is how many fitting nodes of a group are considered for any gang.
	// In a small or nearly full cluster, those are all of them.
	minGangCandidates = 64
	// rackCandidatesPerNode and minRackCandidates bound the nodes that are added because
	// they share a rack with a candidate.
	rackCandidatesPerNode = 4
	minRackCandidates     = 128
)

// gangCandidates collects the nodes among which assignPacked chooses. Its work is
// proportional to the size of the gang, and not to that of the cluster. In particular,
// if the gang does not fit, then fewer nodes have a free slot than it has containers.
type gangCandidates struct {
	nodes *nodeIndex
	gang  *ask

	level     localityLevel // the one that is being collected
	slots     []nodeSlots
	slotCount int64 // the sum of slots
}

// collect returns nodes that have free slots for containerCount containers of gang, and
// whether there are enough. The result is valid until the next call.
func (c *gangCandidates) collect(nodes *nodeIndex, gang *ask, containerCount int64) (slots []nodeSlots, isEnough bool) {
	nodes.visitSeq++
	*c = gangCandidates{nodes: nodes, gang: gang, level: nodeLocal, slots: c.slots[:0]}
	for _, n := range gang.locality.nodes {
		c.addNode(n)
	}
	for c.level = rackLocal; c.level <= gang.locality.level; c.level++ {
		pools := gang.locality.racks
		if c.level == anyNode {
			pools = []*nodePool{gang.pool}
		}
		for class := plainNode; class < nodeClassCount && c.slotCount < containerCount; class++ {
			missingCount := containerCount - c.slotCount
			for _, pool := range pools {
				if g := &pool.groups[class]; !c.scanGroup(g, missingCount) {
					c.addRackPeers(c.addBestFits(g, missingCount), missingCount)
				}
			}
		}
	}
	return c.slots, c.slotCount >= containerCount
}

// countSlots returns the free slots of n, or 0 if n is not allowed or not at c.level.
func (c *gangCandidates) countSlots(n *node) int64 {
	if n.Score == 0 || !c.gang.allowsNode(n) || c.gang.locality.distanceTo(n) != c.level {
		return 0
	}
	return c.gang.countFreeSlots(n)
}

// addNode makes n a candidate if it has slots and is not one yet, and returns its slots.
func (c *gangCandidates) addNode(n *node) (count int64) {
	if count = c.countSlots(n); count > 0 && c.nodes.markVisited(n) {
		c.slots, c.slotCount = append(c.slots, nodeSlots{n, c.level, count}), c.slotCount+count
	}
	return count
}

// scanGroup adds nodes of g until they hold containerCount containers and number at
// least minGangCandidates. It reports whether it added all the nodes that have slots.
func (c *gangCandidates) scanGroup(g *nodeGroup, containerCount int64) (isComplete bool) {
	isComplete = true
	if nodeCount := 0; len(g.nodes) > 0 {
		g.visitFitting(c.gang.size, func(n *node) bool {
			if count := c.addNode(n); count > 0 {
				nodeCount, containerCount = nodeCount+1, containerCount-count
			}
			isComplete = nodeCount < minGangCandidates || containerCount > 0
			return isComplete
		})
	}
	return isComplete
}

// addBestFits adds and returns the fewest nodes of g that hold containerCount containers:
// those with the most slots, and then the best fit for the remainder.
func (c *gangCandidates) addBestFits(g *nodeGroup, containerCount int64) (chosen []*node) {
	gang, class := c.gang, g.nodes[0].class
	perNode := max(1, min(gang.size.CountIn(gang.pool.maxNodeCapacity), spec.MaxContainersPerNode))
	if gang.strandsGPUsOn(class) {
		perNode = 1 // so that nodes are taken in order of free GPUs
	}
	device := findDevice(gang.size)
	if classifyDevice(device) != class {
		device = ""
	}
	isChosen := set[*node]{}
	// The step grows with perNode, to bound the searches for very small containers.
	for ; perNode > 0 && containerCount > 0; perNode = min(perNode-1-perNode/32, containerCount) {
		perNode = min(perNode, containerCount)
		g.findBestFit(newSortKey(gang.size.Times(perNode), device), func(n *node) bool {
			if isChosen.contains(n) {
				return false
			}
			if count := c.addNode(n); count > 0 {
				isChosen.add(n)
				chosen, containerCount = append(chosen, n), containerCount-count
			}
			return containerCount < perNode
		})
	}
	return chosen
}

// addRackPeers adds the other nodes in the racks of chosen, and then in those of the
// other candidates, so that the gang can be placed in few racks.
func (c *gangCandidates) addRackPeers(chosen []*node, containerCount int64) {
	if len(chosen) < 2 || c.level != anyNode {
		return
	}
	class, maxLength := chosen[0].class, len(c.slots)+max(minRackCandidates, rackCandidatesPerNode*len(chosen))
	seeds := slices.Grow(chosen, len(c.slots))
	for _, s := range c.slots {
		seeds = append(seeds, s.node)
	}
	scannedRacks := set[string]{"": {}}
	for _, n := range seeds {
		if rack := n.Spec.Rack; len(c.slots) < maxLength && !scannedRacks.contains(rack) {
			scannedRacks.add(rack)
			c.scanGroup(&c.nodes.getPool(poolKey{value: rack}).groups[class], containerCount)
		}
	}
}
