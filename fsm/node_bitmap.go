package fsm

import (
	"math/bits"
	"slices"
)

// A nodeBitmap is a set of nodes, stored as a sparse bitmap for compactness: every app has one, and
// a large app's grows to include the whole cluster.
type nodeBitmap struct {
	words []bitmapWord // sorted by index
	count int          // number of set bits
}

// A bitmapWord has one bit for each of the 64 node IDs that start at index*64.
type bitmapWord struct {
	index NodeID
	bits  uint64
}

// add inserts id. maxID, the cluster's highest node ID, is only a hint: tasks are spread evenly
// over the nodes, so id/maxID estimates the word's position and avoids the cache misses of a binary
// search.
func (b *nodeBitmap) add(id, maxID NodeID) {
	index, bit := id/64, uint64(1)<<(id%64)
	i := len(b.words) * int(id) / (int(max(id, maxID)) + 1)
	for i > 0 && b.words[i].index > index {
		i--
	}
	for i < len(b.words) && b.words[i].index < index {
		i++
	}
	if i == len(b.words) || b.words[i].index != index {
		b.words = slices.Insert(b.words, i, bitmapWord{index: index})
	}
	if b.words[i].bits&bit == 0 {
		b.words[i].bits |= bit
		b.count++
	}
}

// VisitedNodes returns the nodes on which the app's tasks have run, in ID order.
func (a *App) VisitedNodes() []NodeID {
	ids := make([]NodeID, 0, a.visitedNodes.count)
	for _, w := range a.visitedNodes.words {
		for ; w.bits != 0; w.bits &= w.bits - 1 {
			ids = append(ids, w.index*64+NodeID(bits.TrailingZeros64(w.bits)))
		}
	}
	return ids
}

// VisitedNodeCount returns len(a.VisitedNodes()) without allocating.
func (a *App) VisitedNodeCount() int { return a.visitedNodes.count }

// A denseNodeSet is a bitmap with a word for every 64 node IDs.
type denseNodeSet []uint64

func (s denseNodeSet) add(id NodeID)           { s[id/64] |= 1 << (id % 64) }
func (s denseNodeSet) contains(id NodeID) bool { return s[id/64]&(1<<(id%64)) != 0 }

func (s denseNodeSet) addAll(nodes nodeBitmap) {
	for _, word := range nodes.words {
		s[word.index] |= word.bits
	}
}
