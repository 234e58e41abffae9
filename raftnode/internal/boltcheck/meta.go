package boltcheck

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
)

// A meta is the root of one committed transaction. Transaction n writes it to page n%2, after
// syncing every page that it refers to. The field order and sizes are bolt's file format.
type meta struct {
	Magic, Version, PageSize, Flags uint32
	RootPage, RootSequence          uint64
	FreelistPage, PageCount, TxID   uint64
	Checksum                        uint64
}

func (m meta) isValid() bool {
	var encoded bytes.Buffer
	_ = binary.Write(&encoded, binary.NativeEndian, m) // cannot fail for a fixed-size struct
	hash := fnv.New64a()
	hash.Write(encoded.Bytes()[:encoded.Len()-binary.Size(m.Checksum)])
	return m.Checksum == hash.Sum64()
}

// readCurrentMeta returns the meta that bolt will use. Bolt ignores an invalid meta page, and so
// silently loses the last transaction if that page was the newer one. That is an error here.
//
// A write that a power loss tears is not an error. A meta fits in one sector, so a page that is torn
// between sectors is valid. One that is torn within the sector still ends with the old TxID.
func readCurrentMeta(file io.ReaderAt, pageSize int) (meta, error) {
	var metas [2]meta
	for i := range metas {
		section := io.NewSectionReader(file, int64(i*pageSize+pageHeaderSize), int64(pageSize))
		if err := binary.Read(section, binary.NativeEndian, &metas[i]); err != nil {
			return meta{}, fmt.Errorf("reading meta page %d: %w", i, err)
		}
	}
	current, other := metas[0], metas[1]
	if !current.isValid() || other.isValid() && other.TxID > current.TxID {
		current, other = other, current
	}
	// The corrupt field may be TxID itself.
	otherAsNewer := other
	otherAsNewer.TxID = current.TxID + 1
	switch {
	case !current.isValid():
		return meta{}, errors.New("both meta pages are invalid")
	case other.isValid(), other.TxID == current.TxID-1 && !otherAsNewer.isValid():
		return current, nil
	}
	return meta{}, fmt.Errorf("a meta page is invalid, so a transaction after number %d may have been lost", current.TxID)
}
