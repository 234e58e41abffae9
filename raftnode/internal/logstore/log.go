package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
	bolterrors "go.etcd.io/bbolt/errors"
)

// computeLogChecksum returns the CRC-32C of log, which is stored in its Extensions field. Raft does
// not interpret that field, so a release without checksums can still read the entry.
func computeLogChecksum(log *raft.Log) []byte {
	var header []byte
	for _, field := range []uint64{log.Index, log.Term, uint64(log.Type)} {
		header = binary.BigEndian.AppendUint64(header, field)
	}
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, castagnoliTable), castagnoliTable, log.Data))
}

// readLog reads and verifies the entry at index, and reports whether it had a checksum.
func (s *Store) readLog(index uint64, log *raft.Log) (hasChecksum bool, err error) {
	*log = raft.Log{}
	err = s.db.GetLog(index, log)
	checksum := log.Extensions
	log.Extensions, hasChecksum = nil, len(checksum) > 0
	// The last two checks matter for an entry that was written, or replicated, without a checksum.
	switch {
	case errors.Is(err, raft.ErrLogNotFound), errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return false, err
	case err != nil:
	case hasChecksum && !bytes.Equal(checksum, computeLogChecksum(log)):
		err = errChecksumMismatch
	case log.Index != index:
		err = fmt.Errorf("its Index field is %d", log.Index)
	case log.Type == raft.LogCommand:
		_, err = VerifyChecksum(log.Data)
	case log.Type != raft.LogConfiguration && len(log.Data) > 0:
		err = fmt.Errorf("it has %d bytes of data, but its type %s allows none", len(log.Data), log.Type)
	}
	if err != nil {
		err = newCorruptionError(s.dir, fmt.Errorf("entry %d of the log is corrupt: %w", index, err))
		s.fail(err)
	}
	return hasChecksum, err
}

// verifyLogs verifies the entries at indexes, so that corruption is found at startup rather than when
// a follower needs the entry. It adds a checksum to each entry that has none.
func (s *Store) verifyLogs(indexes []uint64) error {
	var unchecksummed []*raft.Log
	for _, index := range indexes {
		var log raft.Log
		if hasChecksum, err := s.readLog(index, &log); err != nil {
			return err
		} else if !hasChecksum {
			unchecksummed = append(unchecksummed, &log)
		}
	}
	if len(unchecksummed) == 0 {
		return nil
	}
	return s.StoreLogs(unchecksummed)
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) { return s.db.FirstIndex() }

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) { return s.db.LastIndex() }

// GetLog implements raft.LogStore. It stops the server if the entry at index is corrupt.
func (s *Store) GetLog(index uint64, log *raft.Log) error {
	_, err := s.readLog(index, log)
	return err
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	checksummed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		checksummed[i] = new(*log) // Raft shares log with other goroutines
		checksummed[i].Extensions = computeLogChecksum(log)
	}
	return s.monitorLogWrite(func() error { return s.db.StoreLogs(checksummed) })
}

// DeleteRange implements raft.LogStore. It deletes a prefix of the log in several transactions, so
// that appends can take bolt's single write lock in between. A suffix, which Raft deletes after a
// conflict, must be deleted atomically.
func (s *Store) DeleteRange(minIndex, maxIndex uint64) error {
	const batchSize = 256
	lastIndex, err := s.LastIndex()
	for ; err == nil && maxIndex < lastIndex && minIndex+batchSize < maxIndex; minIndex += batchSize {
		err = s.deleteAtomically(minIndex, minIndex+batchSize-1)
	}
	if err != nil {
		return err
	}
	return s.deleteAtomically(minIndex, maxIndex)
}

func (s *Store) deleteAtomically(minIndex, maxIndex uint64) error {
	return s.monitorLogWrite(func() error { return s.db.DeleteRange(minIndex, maxIndex) })
}
