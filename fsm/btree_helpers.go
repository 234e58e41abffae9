package fsm

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// getOrZero returns the value at key, or the zero value if key is absent.
func getOrZero[K cmp.Ordered, V any](tree *btree.Map[K, V], key K) V {
	value, _ := tree.Get(key)
	return value
}

// valuesFrom yields the values of tree in key order, starting at the key from.
func valuesFrom[K cmp.Ordered, V any](tree *btree.Map[K, V], from K) iter.Seq[V] {
	return func(yield func(V) bool) {
		tree.Ascend(from, func(_ K, value V) bool { return yield(value) })
	}
}

// mapSeq yields lookUp(key) for each of keys.
func mapSeq[K, V any](keys iter.Seq[K], lookUp func(K) V) iter.Seq[V] {
	return func(yield func(V) bool) {
		keys(func(key K) bool { return yield(lookUp(key)) })
	}
}
