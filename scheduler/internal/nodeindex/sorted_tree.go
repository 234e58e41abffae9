package nodeindex

import "cmp"

// A Key is the free resources of a node, in the order in which a SortedTree compares them.
type Key struct{ Devices, CPU, Memory int64 }

// A SortedTree orders nodes by Key and then by leaf number, for best-fit searches. It is
// a treap in which each item has the maximum cpu and memory of its subtree, so a search
// takes logarithmic time for each node that it yields and each distinct Devices that it
// passes. No result depends on the shape of the treap.
//
// Updates are deferred until Sync, so a tree that is never searched costs next to nothing.
// The zero value is an empty tree.
type SortedTree struct {
	items       []sortedItem // indexed by leaf + 1, so that 0 is the empty subtree
	root        int32
	staleLeaves []int32
}

type sortedItem struct {
	Key
	maxCPU, maxMemory int64
	children          [2]int32
	priority          uint32
	isLinked, isStale bool
}

// A Direction is the order in which a search yields nodes.
type Direction int

// The values of Direction, each of which is the index of the child to visit first.
const (
	Ascending Direction = iota
	Descending
)

// Invalidate records that the key of leaf may have changed.
func (t *SortedTree) Invalidate(leaf int) {
	if leaf+1 < len(t.items) && !t.items[leaf+1].isStale {
		t.items[leaf+1].isStale, t.staleLeaves = true, append(t.staleLeaves, int32(leaf))
	}
}

// Sync grows t to leafCount leaves, and reads the keys of the new and invalidated ones
// from getKey. A leaf that is not available is omitted from searches.
func (t *SortedTree) Sync(leafCount int, getKey func(leaf int) (key Key, isAvailable bool)) {
	for i := len(t.items); i <= leafCount; i++ {
		if t.items = append(t.items, sortedItem{priority: hashIndex(i)}); i > 0 {
			t.Invalidate(i - 1)
		}
	}
	for _, leaf := range t.staleLeaves {
		item := &t.items[leaf+1]
		item.isStale = false
		key, isAvailable := getKey(int(leaf))
		if key == item.Key && isAvailable == item.isLinked {
			continue
		}
		if item.isLinked {
			t.root = t.remove(t.root, leaf+1)
		}
		if item.Key, item.isLinked = key, isAvailable; isAvailable {
			item.children = [2]int32{}
			t.root = t.insert(t.root, leaf+1)
		}
	}
	t.staleLeaves = t.staleLeaves[:0]
}

// hashIndex returns a pseudorandom priority, which keeps the treap balanced. It is the
// finalizer of MurmurHash3.
func hashIndex(i int) uint32 {
	h := uint32(i)
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return h ^ h>>16
}

// Search calls visit for each leaf that has at least every amount in minimum and at most
// maxDevices, until visit returns false. No amount may be negative.
func (t *SortedTree) Search(minimum Key, maxDevices int64, direction Direction, visit func(leaf int) bool) {
	t.searchSubtree(t.root, &sortedQuery{minimum, maxDevices, direction}, visit)
}

type sortedQuery struct {
	minimum    Key
	maxDevices int64
	direction  Direction
}

func (t *SortedTree) searchSubtree(i int32, q *sortedQuery, visit func(leaf int) bool) (shouldContinue bool) {
	for i != 0 {
		switch item := &t.items[i]; {
		case item.maxCPU < q.minimum.CPU || item.maxMemory < q.minimum.Memory:
			return true
		case item.Devices < q.minimum.Devices || item.Devices == q.minimum.Devices && item.CPU < q.minimum.CPU:
			i = item.children[1]
		case item.Devices > q.maxDevices:
			i = item.children[0]
		case !t.searchSubtree(item.children[q.direction], q, visit),
			item.CPU >= q.minimum.CPU && item.Memory >= q.minimum.Memory && !visit(int(i-1)):
			return false
		default:
			i = item.children[1-q.direction]
		}
	}
	return true
}

// chooseChild returns the index of the child of parent under which item i belongs.
func (t *SortedTree) chooseChild(parent, i int32) int {
	a, b := &t.items[i], &t.items[parent]
	if cmp.Or(cmp.Compare(a.Devices, b.Devices), cmp.Compare(a.CPU, b.CPU), cmp.Compare(a.Memory, b.Memory), cmp.Compare(i, parent)) < 0 {
		return 0
	}
	return 1
}

// setChild replaces a child of item i, recomputes its maximums and returns i.
func (t *SortedTree) setChild(i int32, side int, child int32) int32 {
	item := &t.items[i]
	item.children[side] = child
	left, right := &t.items[item.children[0]], &t.items[item.children[1]]
	item.maxCPU, item.maxMemory = max(item.CPU, left.maxCPU, right.maxCPU), max(item.Memory, left.maxMemory, right.maxMemory)
	return i
}

// insert adds item i, which has no children, to the subtree at root and returns its new root.
func (t *SortedTree) insert(root, i int32) int32 {
	if root == 0 {
		return t.setChild(i, 0, 0)
	}
	side := t.chooseChild(root, i)
	child := t.insert(t.items[root].children[side], i)
	if t.items[child].priority <= t.items[root].priority {
		return t.setChild(root, side, child)
	}
	return t.setChild(child, 1-side, t.setChild(root, side, t.items[child].children[1-side])) // a rotation
}

// remove deletes item i from the subtree at root and returns its new root.
func (t *SortedTree) remove(root, i int32) int32 {
	if root == i {
		return t.join(t.items[i].children[0], t.items[i].children[1])
	}
	side := t.chooseChild(root, i)
	return t.setChild(root, side, t.remove(t.items[root].children[side], i))
}

// join returns the union of two subtrees. All of left must precede all of right.
func (t *SortedTree) join(left, right int32) int32 {
	switch {
	case left == 0 || right == 0:
		return max(left, right)
	case t.items[left].priority > t.items[right].priority:
		return t.setChild(left, 1, t.join(t.items[left].children[1], right))
	}
	return t.setChild(right, 0, t.join(left, t.items[right].children[0]))
}
