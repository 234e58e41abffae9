// Package rankheap is a hierarchical priority queue: a tree in which each element
// keeps its enqueued children in a binary min-heap. Following the minimum at each
// level leads to the leaf that is first overall. A tree of one level is an ordinary
// priority queue with removal and key updates.
//
// Invariant: an inner element is enqueued in its parent exactly when it has an
// enqueued child and is not blocked. Callers therefore enqueue and dequeue only
// leaves, and First never reaches an empty subtree.
//
// The heap is intrusive: callers embed elements in their own structs, and must not
// copy one that is enqueued or has children. Keys have a concrete type and no method
// of the type parameter is called, so comparisons need no dynamic dispatch.
package rankheap

// An Element is a root, an inner element or a leaf of a tree. The zero value is an
// empty root.
type Element[T any] struct {
	key       Key
	parent    *Element[T]
	position  int32 // 1 + index in parent.children, or 0 if not enqueued
	depth     int8  // 0 for a root
	isBlocked bool
	isGroup   bool
	children  minHeap[T] // enqueued children only
	kinds     KindMask   // superset of the kinds of the enqueued leaves in this subtree
	item      *T         // nil unless this is a leaf
}

// NewChild returns a child of e that is not yet enqueued. It is a leaf that stands
// for item, or an inner element if item is nil.
func (e *Element[T]) NewChild(item *T) Element[T] {
	return Element[T]{parent: e, depth: e.depth + 1, item: item}
}

// Push allocates a leaf for item and enqueues it in e.
func (e *Element[T]) Push(item *T, key Key) {
	leaf := e.NewChild(item)
	leaf.key = key
	leaf.SetEnqueued(true)
}

// Item returns the item of a leaf, or nil for any other element.
func (e *Element[T]) Item() *T { return e.item }

// Key returns the key that orders e among its siblings.
func (e *Element[T]) Key() Key { return e.key }

// Parent returns nil for a root.
func (e *Element[T]) Parent() *Element[T] { return e.parent }

// Len returns the number of enqueued children.
func (e *Element[T]) Len() int { return len(e.children) }

// IsEmpty reports whether e has no enqueued child.
func (e *Element[T]) IsEmpty() bool { return len(e.children) == 0 }

// First returns the first leaf in e's subtree. e must not be empty.
func (e *Element[T]) First() *Element[T] {
	for len(e.children) > 0 {
		e = e.children[0].element
	}
	return e
}

// Precedes reports whether e is ordered before other, by the keys of their ancestors
// that are siblings. Both must be in the same tree, but need not be enqueued.
func (e *Element[T]) Precedes(other *Element[T]) bool {
	for e.getOrderingParent() != other.getOrderingParent() {
		if e.depth > other.depth {
			e = e.getOrderingParent()
		} else {
			other = other.getOrderingParent()
		}
	}
	key, otherKey := e.getOrderingKey(), other.getOrderingKey()
	return key.less(&otherKey)
}

// SetEnqueued adds e to its parent's heap or removes it, and updates each ancestor
// that becomes empty or non-empty as a result. It is idempotent.
func (e *Element[T]) SetEnqueued(enqueued bool) {
	for ; e.parent != nil && enqueued != (e.position > 0); e = e.parent {
		if enqueued {
			e.parent.children.push(e)
		} else {
			e.parent.children.remove(e)
		}
		e.parent.updateIfGroup()
		enqueued = len(e.parent.children) > 0 && !e.parent.isBlocked
	}
}

// SetBlocked hides the subtree of the inner element e from its ancestors, or shows
// it again. The subtree's own heaps are unchanged, so the cost does not depend on
// its size.
func (e *Element[T]) SetBlocked(blocked bool) {
	e.isBlocked = blocked
	e.SetEnqueued(len(e.children) > 0 && !blocked)
}

// SetKey changes e's key, and restores the heap order if e is enqueued.
func (e *Element[T]) SetKey(key Key) {
	if e.key != key {
		e.key = key
		if e.position > 0 {
			e.parent.children.sift(heapSlot[T]{key, e.kinds, e}, int(e.position-1))
			e.parent.updateIfGroup()
		}
	}
}

// SetParent moves the leaf e to another parent. e must not be enqueued.
func (e *Element[T]) SetParent(parent *Element[T]) { e.parent, e.depth = parent, parent.depth+1 }
