// Package nodeindex finds a node that has enough free resources for a container, without
// scanning every node. A Tree finds the least allocated one, and a SortedTree the best fit.
//
// A Tree is a tournament tree with one leaf per node. Invariant: each inner entry has
// the maximum score, and the per-resource maximum of the free resources, of the leaves
// below it. Those are upper bounds, so a search can skip any subtree that cannot fit
// the container or cannot beat the best node found so far.
package nodeindex

import (
	"math/bits"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A Tree indexes nodes by leaf number, counted from 0. The zero value is not built:
// it ignores updates and cannot be searched.
type Tree struct {
	// entries[1] is the root, and the children of entries[i] are at 2i and 2i+1. The
	// leaves are the second half, padded with zero entries to a power of two.
	entries []Entry
}

// Build returns a tree of leafCount leaves, whose entries getLeaf supplies.
func Build(leafCount int, getLeaf func(leaf int) Entry) Tree {
	firstLeaf := 1 << bits.Len(uint(max(leafCount, 1)-1))
	entries := make([]Entry, 2*firstLeaf)
	for leaf := range leafCount {
		entries[firstLeaf+leaf] = getLeaf(leaf)
	}
	for i := firstLeaf - 1; i > 0; i-- {
		entries[i] = entries[2*i].merge(entries[2*i+1])
	}
	return Tree{entries}
}

// IsBuilt reports whether t was returned by Build.
func (t *Tree) IsBuilt() bool { return t.entries != nil }

// LeafCapacity returns the number of leaves that t can hold, including the padding.
func (t *Tree) LeafCapacity() int { return len(t.entries) / 2 }

// Root returns the entry that summarizes all leaves. t must be built.
func (t *Tree) Root() *Entry { return &t.entries[1] }

// Update replaces the entry of a leaf, and then those of its ancestors up to the
// first that does not change.
func (t *Tree) Update(leaf int, entry Entry) {
	if t.entries == nil {
		return
	}
	for i := len(t.entries)/2 + leaf; i > 0 && !entry.Equal(t.entries[i]); i /= 2 {
		t.entries[i], entry = entry, entry.merge(t.entries[i^1])
	}
}

// Search calls visit for the available nodes on which required fits, descending first
// into the child with the higher score. visit returns a threshold, and nodes whose
// score is not above the highest threshold so far are skipped. To find the best node,
// return the score of each acceptable node; to list all nodes, return 0.
func (t *Tree) Search(required resource.Vector, visit func(leaf int) (threshold int64)) {
	// In a full cluster some nodes have only cpu free and others only memory, so their
	// common ancestors appear to have both. Their scores show that no single node does.
	var threshold int64
	if required.CPU > 0 && required.Memory > 0 {
		threshold = maxExhaustedScore
	}
	firstLeaf := len(t.entries) / 2
	var stack [64]int
	stack[0] = 1
	for top := 0; top >= 0; {
		i := stack[top]
		top--
		switch entry := &t.entries[i]; {
		case entry.Score <= threshold || !required.FitsIn(entry.Free):
		case i >= firstLeaf:
			threshold = max(threshold, visit(i-firstLeaf))
		default:
			betterChild := 2 * i
			if t.entries[betterChild+1].Score > t.entries[betterChild].Score {
				betterChild++
			}
			stack[top+1], stack[top+2] = betterChild^1, betterChild
			top += 2
		}
	}
}
