package scheduler

import (
	"cmp"
	"slices"
)

// A nodeSlots is how many of a gang's containers one node can take.
type nodeSlots struct {
	node     *node
	distance localityLevel
	count    int64
}

func (s nodeSlots) isExhausted() bool { return s.count <= 0 }

func (s nodeSlots) appendTo(nodeIDs []uint32, targetCount int64) []uint32 {
	for range min(s.count, targetCount-int64(len(nodeIDs))) {
		nodeIDs = append(nodeIDs, uint32(s.node.ID))
	}
	return nodeIDs
}

// assignPacked appends to nodeIDs until it has targetCount entries or slots are
// exhausted. It uses up each tier (see compareTiers) before the next. Within a tier it
// takes as few nodes as possible, in few racks. It modifies slots.
func (a *ask) assignPacked(nodeIDs []uint32, slots []nodeSlots, targetCount int64) []uint32 {
	slots = slices.DeleteFunc(slots, nodeSlots.isExhausted)
	slices.SortFunc(slots, func(x, y nodeSlots) int {
		if order := cmp.Or(a.compareTiers(x, y), cmp.Compare(x.count, y.count)); order != 0 {
			return order
		}
		return cmp.Or(
			cmp.Compare(min(len(y.node.Slots), 1), min(len(x.node.Slots), 1)), // empty nodes last
			cmp.Compare(x.node.countFreeDevices(), y.node.countFreeDevices()),
			cmp.Compare(y.node.Score, x.node.Score), cmp.Compare(x.node.ID, y.node.ID))
	})
	for len(slots) > 0 && int64(len(nodeIDs)) < targetCount {
		tierLength := 1
		for tierLength < len(slots) && a.compareTiers(slots[0], slots[tierLength]) == 0 {
			tierLength++
		}
		for _, chosen := range slices.Backward(chooseNodes(slots[:tierLength], targetCount-int64(len(nodeIDs)))) {
			nodeIDs = chosen.appendTo(nodeIDs, targetCount)
		}
		slots = slots[tierLength:]
	}
	return nodeIDs
}

// compareTiers orders nodes by the preferences that outrank packing: locality, then the
// node's class, and then the GPUs that a gang that uses none would strand.
func (a *ask) compareTiers(x, y nodeSlots) int {
	order := cmp.Or(cmp.Compare(x.distance, y.distance), cmp.Compare(x.node.class, y.node.class))
	if order == 0 && a.strandsGPUsOn(x.node.class) {
		return cmp.Compare(x.node.countFreeDevices(), y.node.countFreeDevices())
	}
	return order
}

// chooseNodes returns the fewest of slots that hold containerCount containers, or all of
// them if they cannot. Only the first node of the result may be partly used. It avoids
// the nodes with the most slots, so that those remain for larger asks. slots must be in
// ascending order of count, and is modified.
func chooseNodes(slots []nodeSlots, containerCount int64) []nodeSlots {
	nodeCount, total := countNodesNeeded(slots, containerCount)
	if total < containerCount || nodeCount == len(slots) {
		return slots
	}
	if nodeCount > 1 {
		slots = narrowToFewRacks(slots, containerCount, nodeCount)
	}
	// Find the first run of nodeCount nodes that suffices. All but its first node are
	// filled, and the remainder goes to the best fit among the nodes up to that one.
	start, total := 0, sumSlots(slots[:nodeCount])
	for ; total < containerCount; start++ {
		total += slots[start+nodeCount].count - slots[start].count
	}
	remainder := containerCount - (total - slots[start].count)
	bestFit := slices.IndexFunc(slots, func(s nodeSlots) bool { return s.count >= remainder })
	if slots[bestFit].count > remainder && slots[bestFit].node.isEmpty() {
		// A node that is already in use is better than part of an empty one.
		bestFit += max(0, slices.IndexFunc(slots[bestFit:], func(s nodeSlots) bool { return !s.node.isEmpty() }))
	}
	if bestFit <= start || bestFit >= start+nodeCount {
		slots[start] = slots[bestFit]
	}
	return slots[start : start+nodeCount]
}

// countNodesNeeded returns how many of the last of slots hold containerCount containers,
// and their total count, which is lower than that if all of slots do not suffice.
func countNodesNeeded(slots []nodeSlots, containerCount int64) (nodeCount int, total int64) {
	for nodeCount < len(slots) && total < containerCount {
		nodeCount++
		total += slots[len(slots)-nodeCount].count
	}
	return nodeCount, total
}

func sumSlots(slots []nodeSlots) (total int64) {
	for _, s := range slots {
		total += s.count
	}
	return total
}

// narrowToFewRacks returns, in the same order, the slots of a few racks in which nodeCount
// nodes still hold containerCount containers. If any single rack suffices, that is the
// one that fits best. Otherwise racks are added, largest first, until they suffice.
func narrowToFewRacks(slots []nodeSlots, containerCount int64, nodeCount int) []nodeSlots {
	if !slices.ContainsFunc(slots, func(s nodeSlots) bool { return s.node.Spec.Rack != slots[0].node.Spec.Rack }) {
		return slots
	}
	type rack struct {
		nodeCount, rank int
		largestTotal    int64 // the slots of its nodeCount largest nodes
	}
	var racks []*rack
	racksByName, rackOfSlot := map[string]*rack{}, make([]*rack, len(slots))
	for i, s := range slices.Backward(slots) {
		r := racksByName[s.node.Spec.Rack]
		if r == nil {
			r = &rack{}
			racks, racksByName[s.node.Spec.Rack] = append(racks, r), r
		}
		if r.nodeCount++; r.nodeCount <= nodeCount {
			r.largestTotal += s.count
		}
		rackOfSlot[i], r.rank = r, i
	}
	slices.SortFunc(racks, func(x, y *rack) int {
		return cmp.Or(
			cmp.Compare(min(y.largestTotal, containerCount), min(x.largestTotal, containerCount)),
			cmp.Compare(x.largestTotal, y.largestTotal), cmp.Compare(x.nodeCount, y.nodeCount), cmp.Compare(x.rank, y.rank))
	})
	for i, r := range racks {
		r.rank = i
	}
	narrowed := make([]nodeSlots, 0, len(slots))
	narrowTo := func(last *rack) []nodeSlots {
		narrowed = narrowed[:0]
		for i, s := range slots {
			if rackOfSlot[i].rank <= last.rank {
				narrowed = append(narrowed, s)
			}
		}
		return narrowed
	}
	last, _ := slices.BinarySearchFunc(racks, nodeCount, func(r *rack, maxNodeCount int) int {
		if neededCount, total := countNodesNeeded(narrowTo(r), containerCount); total < containerCount || neededCount > maxNodeCount {
			return -1
		}
		return +1
	})
	return narrowTo(racks[last])
}
