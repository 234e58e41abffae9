package nodeindex

import (
	"math"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// An Entry describes one node, or summarizes the nodes of a subtree. The zero value
// stands for a node that is unavailable, which no search returns.
type Entry struct {
	// Free is the resources that are neither used nor reserved. Amounts may be negative.
	Free resource.Vector
	// Score is the placement preference, in which higher is better. The upper 32 bits
	// are the node's free fraction. The lower 32 are the complement of its ID, so that
	// scores are unique and ties go to the older node.
	Score int64
}

// maxExhaustedScore is the highest score of a node that has no free cpu or no free memory.
const maxExhaustedScore = math.MaxUint32

// NewEntry returns the entry of a node that can take containers.
func NewEntry(free, capacity resource.Vector, nodeID uint32) Entry {
	freeFraction := min(computeFreeFraction(free.CPU, capacity.CPU), computeFreeFraction(free.Memory, capacity.Memory))
	return Entry{Free: free, Score: freeFraction<<32 | int64(^nodeID)}
}

// computeFreeFraction returns free/capacity in fixed point. The result is 0 only if
// nothing is free, which Search relies on. A resource that the node does not have at
// all counts as entirely free.
func computeFreeFraction(free, capacity int64) int64 {
	const entirelyFree = 1 << 30
	switch {
	case capacity == 0:
		return entirelyFree
	case free <= 0:
		return 0
	}
	return max(1, resource.MulDiv(free, entirelyFree, capacity))
}

// BestNodeID returns the ID of the node that has e's score, which must not be 0.
func (e Entry) BestNodeID() uint32 { return ^uint32(e.Score) }

// Equal reports whether e and other have the same score and free resources.
func (e Entry) Equal(other Entry) bool { return e.Score == other.Score && e.Free.Equal(other.Free) }

// merge returns the parent entry of e and sibling.
func (e Entry) merge(sibling Entry) Entry {
	return Entry{e.Free.Max(sibling.Free), max(e.Score, sibling.Score)}
}
