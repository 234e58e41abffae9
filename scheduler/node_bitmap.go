package scheduler

import (
	"iter"
	"math/bits"

	"github.com/bobbin-sched/bobbin/fsm"
)

// A nodeBitmap is a set of node IDs, with one bit for each.
type nodeBitmap []uint64

// newNodeBitmap returns an empty set that can hold the IDs below idLimit.
func newNodeBitmap(idLimit int) nodeBitmap { return make(nodeBitmap, (idLimit+63)/64) }

func (b nodeBitmap) add(id fsm.NodeID)           { b[id/64] |= 1 << (id % 64) }
func (b nodeBitmap) contains(id fsm.NodeID) bool { return b[id/64]&(1<<(id%64)) != 0 }

// all yields the IDs in ascending order.
func (b nodeBitmap) all() iter.Seq[fsm.NodeID] {
	return func(yield func(fsm.NodeID) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(fsm.NodeID(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
