package nodeindex

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSortedTreeMatchesLinearScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	newRandomKey := func() Key { return Key{random.Int64N(4), random.Int64N(8), random.Int64N(8)} }
	var tree SortedTree
	var keys []Key
	isAvailable := func(key Key) bool { return key.Memory != 3 }
	for range 2000 {
		if len(keys) == 0 || random.IntN(10) == 0 {
			keys = append(keys, newRandomKey())
		}
		for range random.IntN(5) {
			leaf := random.IntN(len(keys))
			keys[leaf] = newRandomKey()
			tree.Invalidate(leaf)
		}
		tree.Sync(len(keys), func(leaf int) (Key, bool) { return keys[leaf], isAvailable(keys[leaf]) })

		minimum, maxDevices, direction, limit := newRandomKey(), random.Int64N(5), Direction(random.IntN(2)), 1+random.IntN(30)
		var expected, actual []int
		for leaf, key := range keys {
			if isAvailable(key) && key.Devices >= minimum.Devices && key.Devices <= maxDevices && key.CPU >= minimum.CPU && key.Memory >= minimum.Memory {
				expected = append(expected, leaf)
			}
		}
		slices.SortStableFunc(expected, func(i, j int) int {
			a, b := keys[i], keys[j]
			return cmp.Or(cmp.Compare(a.Devices, b.Devices), cmp.Compare(a.CPU, b.CPU), cmp.Compare(a.Memory, b.Memory))
		})
		if direction == Descending {
			slices.Reverse(expected)
		}
		tree.Search(minimum, maxDevices, direction, func(leaf int) bool {
			actual = append(actual, leaf)
			return len(actual) < limit
		})
		require.Equal(t, expected[:min(limit, len(expected))], actual)
	}
}

func TestSortedTreeIsBalancedWhenKeysAreEqual(t *testing.T) {
	var tree SortedTree
	tree.Sync(50_000, func(int) (Key, bool) { return Key{}, true })
	var computeHeight func(i int32) int
	computeHeight = func(i int32) int {
		if i == 0 {
			return 0
		}
		return 1 + max(computeHeight(tree.items[i].children[0]), computeHeight(tree.items[i].children[1]))
	}
	require.Less(t, computeHeight(tree.root), 50)
}
