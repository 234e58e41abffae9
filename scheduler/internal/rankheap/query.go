package rankheap

// A KindMask is a bit set of up to 64 caller-defined kinds of leaf. Each inner
// element has a superset of its leaves' kinds, which lets a Query skip subtrees
// that have no leaf of a requested kind.
type KindMask uint64

// EnqueueWithKind enqueues the leaf e with the given kind, or changes its kind if it
// is already enqueued. A Query finds only leaves that were enqueued this way.
func (e *Element[T]) EnqueueWithKind(kind KindMask) {
	if e.position > 0 && e.kinds == kind {
		return
	}
	e.setKinds(kind)
	for ancestor := e.parent; ancestor != nil; ancestor = ancestor.parent {
		if ancestor.kinds&kind == 0 {
			ancestor.setKinds(ancestor.kinds | kind)
		}
	}
	e.SetEnqueued(true)
}

func (e *Element[T]) setKinds(kinds KindMask) {
	if e.kinds = kinds; e.position > 0 {
		e.parent.children[e.position-1].kinds = kinds
	}
}

// A Query searches a tree for the first enqueued leaf that meets its conditions.
type Query[T any] struct {
	// Before, if not nil, restricts the search to leaves that precede it. It must be
	// in the searched tree, but need not be enqueued.
	Before *Element[T]
	// Kinds restricts the search to leaves of these kinds.
	Kinds KindMask
	// Match tests a leaf's item. It is not called in key order, and must not modify
	// the tree.
	Match func(*T) bool
	// StepCount accumulates the number of heap slots that were visited.
	StepCount int
}

// FindFirst returns the item of the first matching leaf in e's subtree, or nil.
func (q *Query[T]) FindFirst(e *Element[T]) *T {
	switch {
	case e == q.Before || e.kinds&q.Kinds == 0:
		return nil
	case e.item != nil && q.Match(e.item):
		return e.item
	case e.item != nil:
		return nil
	}
	var scan heapScan[T]
	for ancestor := q.Before; ancestor != nil; ancestor = ancestor.getOrderingParent() {
		if ancestor.getOrderingParent() == e {
			scan.maxKey, scan.isBounded = ancestor.getOrderingKey(), true
		}
	}
	q.scanChildren(&scan, e)
	return scan.match
}

// A heapScan is the state of a branch-and-bound search of one element's children and
// group members.
type heapScan[T any] struct {
	maxKey    Key // if isBounded, slots with greater keys are skipped
	isBounded bool
	match     *T // the best so far
}

func (q *Query[T]) scanChildren(scan *heapScan[T], e *Element[T]) {
	q.scanFrom(scan, e, 0)
	// Dequeuing a leaf does not clear its kind from its ancestors. A scan that is still
	// unbounded has just visited every child, so this is a cheap time to do that.
	if !scan.isBounded {
		var kinds KindMask
		for i := range e.children {
			kinds |= e.children[i].kinds
		}
		e.setKinds(kinds)
	}
}

// scanFrom searches the subheap at index i of e's children in preorder. A match lowers
// scan.maxKey to its own key, so any later match precedes it.
func (q *Query[T]) scanFrom(scan *heapScan[T], e *Element[T], i int) {
	for ; i < len(e.children); i = 2*i + 2 {
		slot := &e.children[i]
		key := slot.key
		if e.isGroup {
			key = key.WithGroup(e.key)
		}
		if scan.isBounded && scan.maxKey.less(&key) {
			return
		}
		q.StepCount++
		switch {
		case slot.kinds&q.Kinds == 0:
		case slot.element.isGroup:
			q.scanChildren(scan, slot.element)
		default:
			if item := q.FindFirst(slot.element); item != nil {
				*scan = heapScan[T]{key, true, item}
				return
			}
		}
		q.scanFrom(scan, e, 2*i+1)
	}
}
