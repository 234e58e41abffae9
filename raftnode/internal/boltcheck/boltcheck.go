// Package boltcheck verifies the structure of a bolt file, in which only the meta pages have
// checksums. It does not verify keys or values.
//
// Bolt's own Tx.Check trusts every offset and count, so a corrupt one makes it crash the process or
// exhaust its memory. It also accepts a file that has lost its newest meta page.
package boltcheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// The constants of version 2 of bolt's file format.
const (
	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	pageIDSize       = 8
	metaPageCount    = 2

	branchPageFlag   = 0x01
	leafPageFlag     = 0x02
	freelistPageFlag = 0x10
	bucketFlag       = 0x01 // of a leaf element
)

var byteOrder = binary.NativeEndian

// A page is a page header and its contents, including any overflow pages.
type page []byte

func (p page) id() uint64       { return byteOrder.Uint64(p) }
func (p page) flags() uint16    { return byteOrder.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(byteOrder.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(byteOrder.Uint32(p[12:])) }

// hasConsistentCount reports whether the element count of a branch or leaf page agrees with its
// layout, in which the first key directly follows the last element. A count that is too low would
// otherwise hide the last keys.
func (p page) hasConsistentCount() bool {
	elements := p[pageHeaderSize:]
	switch {
	case p.count() == 0:
		return !slices.ContainsFunc(elements, func(b byte) bool { return b != 0 })
	case p.count()*elementSize > uint64(len(elements)):
		return false
	case p.flags() == leafPageFlag:
		elements = elements[4:] // a leaf element has flags before its key offset
	}
	return uint64(byteOrder.Uint32(elements)) == p.count()*elementSize
}

// A checker visits every page of a file once.
type checker struct {
	file      io.ReaderAt
	pageSize  uint64
	isClaimed []bool // by page ID
}

// Verify returns an error unless the last committed transaction in file is intact: every page is
// either free or referenced exactly once, every element lies within its page, and every key can be
// found from the root. file must have a stored free list, and must not be written during the call.
func Verify(file *io.SectionReader, pageSize int) error {
	meta, err := readCurrentMeta(file, pageSize)
	if err != nil {
		return err
	}
	if actual := uint64(file.Size()) / uint64(pageSize); actual < meta.PageCount {
		return fmt.Errorf("it has %d pages, expected at least %d", actual, meta.PageCount)
	}
	c := checker{file, uint64(pageSize), make([]bool, meta.PageCount)}
	if err := errors.Join(c.claimPages(0, metaPageCount), c.checkFreelist(meta.FreelistPage)); err != nil {
		return err
	}
	if _, err := c.checkTree(meta.RootPage); err != nil {
		return err
	}
	if id := slices.Index(c.isClaimed, false); id >= 0 {
		return fmt.Errorf("page %d is neither referenced nor free", id)
	}
	return nil
}

// claimPages records the only permitted reference to count pages, starting at firstID.
func (c checker) claimPages(firstID, count uint64) error {
	for offset := range count {
		switch id := firstID + offset; {
		case id >= uint64(len(c.isClaimed)):
			return fmt.Errorf("page %d is referenced, but the last page is %d", id, len(c.isClaimed)-1)
		case c.isClaimed[id]:
			return fmt.Errorf("page %d is referenced twice", id)
		default:
			c.isClaimed[id] = true
		}
	}
	return nil
}

// readPage claims and returns the page with the given ID.
func (c checker) readPage(id uint64) (page, error) {
	var p page
	for pageCount, readCount := uint64(1), uint64(0); readCount < pageCount; readCount, pageCount = pageCount, 1+p.overflow() {
		if err := c.claimPages(id+readCount, pageCount-readCount); err != nil {
			return nil, err
		}
		p = make(page, pageCount*c.pageSize)
		if _, err := c.file.ReadAt(p, int64(id*c.pageSize)); err != nil {
			return nil, err
		}
	}
	if p.id() != id {
		return nil, fmt.Errorf("page %d has ID %d in its header", id, p.id())
	}
	return p, nil
}

func (c checker) checkFreelist(id uint64) error {
	p, err := c.readPage(id)
	if err != nil {
		return err
	}
	count, freeIDs := p.count(), p[pageHeaderSize:]
	if count == math.MaxUint16 { // a larger count precedes the IDs
		count, freeIDs = byteOrder.Uint64(freeIDs), freeIDs[pageIDSize:]
	}
	if p.flags() != freelistPageFlag || count > uint64(len(freeIDs))/pageIDSize {
		return fmt.Errorf("the free list in page %d has invalid flags %#x or count %d", id, p.flags(), count)
	}
	for i := uint64(0); i < count && err == nil; i++ {
		err = c.claimPages(byteOrder.Uint64(freeIDs[i*pageIDSize:]), 1)
	}
	return err
}

// A keyRange holds the first and last keys of a subtree.
type keyRange struct{ first, last []byte }

// checkTree checks the subtree whose root is the page with the given ID.
func (c checker) checkTree(id uint64) (keyRange, error) {
	p, err := c.readPage(id)
	if err != nil {
		return keyRange{}, err
	}
	keys, err := c.checkElements(p)
	if err != nil {
		err = fmt.Errorf("page %d: %w", id, err)
	}
	return keys, err
}

func (c checker) checkElements(p page) (keys keyRange, _ error) {
	isBranch := p.flags() == branchPageFlag && p.count() > 0
	if !isBranch && p.flags() != leafPageFlag || !p.hasConsistentCount() {
		return keys, fmt.Errorf("invalid flags %#x or element count %d", p.flags(), p.count())
	}
	checkElement := c.checkLeafElement
	if isBranch {
		checkElement = c.checkBranchElement
	}
	for i := range p.count() {
		elementKeys, err := checkElement(p[pageHeaderSize+i*elementSize:])
		switch {
		case err != nil:
			return keys, err
		case bytes.Compare(elementKeys.first, keys.last) <= 0:
			return keys, fmt.Errorf("the key of element %d is out of order", i)
		case i == 0:
			keys.first = elementKeys.first
		}
		keys.last = elementKeys.last
	}
	return keys, nil
}

// checkBranchElement checks the element at the start of data, which extends to the end of its page.
func (c checker) checkBranchElement(data []byte) (keyRange, error) {
	keyOffset, keySize, childID := byteOrder.Uint32(data), byteOrder.Uint32(data[4:]), byteOrder.Uint64(data[8:])
	key, _, err := sliceKeyAndValue(data, keyOffset, keySize, 0)
	if err != nil {
		return keyRange{}, err
	}
	keys, err := c.checkTree(childID)
	if err == nil && !bytes.Equal(key, keys.first) {
		err = fmt.Errorf("its key for page %d is not that page's first key", childID)
	}
	return keys, err
}

// checkLeafElement is like checkBranchElement, for an element that holds a value or a bucket.
func (c checker) checkLeafElement(data []byte) (keyRange, error) {
	flags, keyOffset, keySize, valueSize := byteOrder.Uint32(data), byteOrder.Uint32(data[4:]), byteOrder.Uint32(data[8:]), byteOrder.Uint32(data[12:])
	key, value, err := sliceKeyAndValue(data, keyOffset, keySize, valueSize)
	switch {
	case err != nil, flags&bucketFlag == 0:
	case len(value) == bucketHeaderSize:
		_, err = c.checkTree(byteOrder.Uint64(value))
	case len(value) >= bucketHeaderSize+pageHeaderSize && byteOrder.Uint64(value) == 0: // the root page is inline
		_, err = c.checkElements(value[bucketHeaderSize:])
	default:
		err = errors.New("a bucket has an invalid header")
	}
	return keyRange{key, key}, err
}

func sliceKeyAndValue(data []byte, keyOffset, keySize, valueSize uint32) (key, value []byte, _ error) {
	valueOffset := uint64(keyOffset) + uint64(keySize)
	if valueOffset+uint64(valueSize) > uint64(len(data)) {
		return nil, nil, errors.New("an element extends past the end of the page")
	}
	return data[keyOffset:valueOffset], data[valueOffset:][:valueSize], nil
}
