package rankheap

// A minHeap is a binary heap of elements that keeps each element's position current.
type minHeap[T any] []heapSlot[T]

// A heapSlot duplicates its element's key and kinds, so that sifting and searching
// read contiguous memory instead of dereferencing each element.
type heapSlot[T any] struct {
	key     Key
	kinds   KindMask
	element *Element[T]
}

func (h *minHeap[T]) push(e *Element[T]) {
	*h = append(*h, heapSlot[T]{})
	h.sift(heapSlot[T]{e.key, e.kinds, e}, len(*h)-1)
}

func (h *minHeap[T]) remove(e *Element[T]) {
	lastIndex := len(*h) - 1
	last, hole := (*h)[lastIndex], int(e.position-1)
	(*h)[lastIndex].element, e.position = nil, 0
	if *h = (*h)[:lastIndex]; hole < lastIndex {
		h.sift(last, hole)
	}
}

// sift treats index i as a hole, moves the hole up or down to where slot belongs in
// heap order, and stores slot there.
func (h minHeap[T]) sift(slot heapSlot[T], i int) {
	for i > 0 && slot.key.less(&h[(i-1)/2].key) {
		h.store(i, &h[(i-1)/2])
		i = (i - 1) / 2
	}
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].key.less(&h[child].key) {
			child++
		}
		if !h[child].key.less(&slot.key) {
			break
		}
		h.store(i, &h[child])
	}
	h.store(i, &slot)
}

func (h minHeap[T]) store(i int, slot *heapSlot[T]) { h[i], slot.element.position = *slot, int32(i+1) }
