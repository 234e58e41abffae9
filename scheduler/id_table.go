package scheduler

import "iter"

const idsPerPage = 64

// An idTable maps IDs to apps or asks. IDs are dense, so a map of pages is small enough
// to stay in the CPU cache, where a map with one entry per object would not.
type idTable[ID ~uint64, T any] struct {
	pages map[ID]*[idsPerPage]*T
	len   int
}

// get returns nil if id is not in the table.
func (t *idTable[ID, T]) get(id ID) *T {
	if page := t.pages[id/idsPerPage]; page != nil {
		return page[id%idsPerPage]
	}
	return nil
}

// add requires that id is not in the table.
func (t *idTable[ID, T]) add(id ID, object *T) {
	if t.pages == nil {
		t.pages = map[ID]*[idsPerPage]*T{}
	}
	if t.pages[id/idsPerPage] == nil {
		t.pages[id/idsPerPage] = new([idsPerPage]*T)
	}
	t.pages[id/idsPerPage][id%idsPerPage] = object
	t.len++
}

// remove requires that id is in the table.
func (t *idTable[ID, T]) remove(id ID) {
	page := t.pages[id/idsPerPage]
	if page[id%idsPerPage] = nil; *page == [idsPerPage]*T{} {
		delete(t.pages, id/idsPerPage)
	}
	t.len--
}

// all yields the objects in an unspecified order.
func (t *idTable[ID, T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, page := range t.pages {
			for _, object := range page {
				if object != nil && !yield(object) {
					return
				}
			}
		}
	}
}
