// Package cowtable implements a copy-on-write table of objects indexed by dense integer IDs.
//
// Clones share all memory until one of them is modified. A modification copies only the affected
// object and the pages on the path to it, so it is never visible through another clone.
package cowtable

import (
	"iter"

	"github.com/tidwall/btree"
)

// A Table maps IDs to objects of type T. The zero value is an empty table. It is not safe for
// concurrent modification, but different clones may be used concurrently.
//
// It is a B-tree of directory pages, which point to leaf pages, which point to objects. That tree
// is small enough to stay in the CPU cache, whereas a B-tree of objects would miss at every level.
type Table[ID ~uint32 | ~uint64, T any, P Copier[T]] struct {
	directories btree.Map[ID, *page[page[T, P], *page[T, P]]] // by id / idsPerDirectory
	length      int
}

// Copier is the constraint on a pointer to a table's object. The table calls Copy before the first
// modification of an object after a Clone. The result must share no mutable memory with the
// original, and Copy must not write to the original, which other clones may be reading.
type Copier[T any] interface {
	*T
	Copy() *T
}

const (
	// pageSize is small because one long-lived object keeps its whole page allocated.
	pageSize        = 32
	idsPerDirectory = pageSize * pageSize
)

// A page is a fixed-size array of objects or, for a directory, of leaf pages. Its methods take
// their index modulo pageSize.
type page[T any, P Copier[T]] struct {
	presentBits uint32 // bit i is set if objects[i] is not nil
	ownedBits   uint32 // bit i is set if no other table shares objects[i]
	objects     [pageSize]*T
}

// Copy returns a page that shares all of p's objects, and so owns none. The parent directory or the
// B-tree calls it on the first write after a Clone.
func (p *page[T, P]) Copy() *page[T, P] {
	return &page[T, P]{presentBits: p.presentBits, objects: p.objects}
}

// get returns objects[i] for reading. p may be nil.
func (p *page[T, P]) get(i uint64) *T {
	if p == nil {
		return nil
	}
	return p.objects[i%pageSize]
}

// edit returns objects[i] for writing, after copying it if it is shared. p may be nil.
func (p *page[T, P]) edit(i uint64) *T {
	if p != nil && p.presentBits&^p.ownedBits&(1<<(i%pageSize)) != 0 {
		p.put(i, P(p.get(i)).Copy())
	}
	return p.get(i)
}

func (p *page[T, P]) put(i uint64, object *T) {
	i %= pageSize
	p.objects[i], p.presentBits, p.ownedBits = object, p.presentBits|1<<i, p.ownedBits|1<<i
}

func (p *page[T, P]) remove(i uint64) (isEmpty bool) {
	i %= pageSize
	p.objects[i], p.presentBits = nil, p.presentBits&^(1<<i)
	return p.presentBits == 0
}

// Clone returns an independent copy of t in constant time. It counts as a modification of t.
func (t *Table[ID, T, P]) Clone() Table[ID, T, P] {
	return Table[ID, T, P]{*t.directories.Copy(), t.length}
}

// Len returns the number of objects.
func (t *Table[ID, T, P]) Len() int { return t.length }

// Get returns the object with the given ID, or nil. The caller must not modify it.
func (t *Table[ID, T, P]) Get(id ID) *T {
	directory, _ := t.directories.Get(id / idsPerDirectory)
	return directory.get(uint64(id / pageSize)).get(uint64(id))
}

// Edit returns the object with the given ID, or nil. The caller may modify it until the next Clone.
func (t *Table[ID, T, P]) Edit(id ID) *T {
	directory, _ := t.directories.GetMut(id / idsPerDirectory)
	return directory.edit(uint64(id / pageSize)).edit(uint64(id))
}

// Add stores object under id, which must not be in use.
func (t *Table[ID, T, P]) Add(id ID, object *T) {
	directory, ok := t.directories.GetMut(id / idsPerDirectory)
	if !ok {
		directory = &page[page[T, P], *page[T, P]]{}
		t.directories.Set(id/idsPerDirectory, directory)
	}
	leafIndex := uint64(id / pageSize)
	if directory.get(leafIndex) == nil {
		directory.put(leafIndex, &page[T, P]{})
	}
	directory.edit(leafIndex).put(uint64(id), object)
	t.length++
}

// Remove deletes and returns the object with the given ID, which must exist. The caller must not
// modify it.
func (t *Table[ID, T, P]) Remove(id ID) *T {
	directory, _ := t.directories.GetMut(id / idsPerDirectory)
	leaf := directory.edit(uint64(id / pageSize))
	object := leaf.get(uint64(id))
	if leaf.remove(uint64(id)) && directory.remove(uint64(id/pageSize)) {
		t.directories.Delete(id / idsPerDirectory)
	}
	t.length--
	return object
}

// All yields the objects in ascending ID order.
func (t *Table[ID, T, P]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		t.directories.Scan(func(_ ID, directory *page[page[T, P], *page[T, P]]) bool {
			for i := range uint64(idsPerDirectory) {
				if object := directory.get(i / pageSize).get(i); object != nil && !yield(object) {
					return false
				}
			}
			return true
		})
	}
}

// Descend yields the objects whose ID is at most maxID, in descending ID order.
func (t *Table[ID, T, P]) Descend(maxID ID) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		t.directories.Descend(maxID/idsPerDirectory, func(index ID, directory *page[page[T, P], *page[T, P]]) bool {
			// i is unsigned, so the loop ends when it wraps below 0.
			for i := uint64(min(maxID-index*idsPerDirectory, idsPerDirectory-1)); i < idsPerDirectory; i-- {
				if object := directory.get(i / pageSize).get(i); object != nil && !yield(object) {
					return false
				}
			}
			return true
		})
	}
}
