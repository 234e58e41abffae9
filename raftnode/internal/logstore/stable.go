package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

var errKeyNotFound = raftboltdb.ErrKeyNotFound // Raft compares its text

// A stored value ends with a suffix that holds the checksum of its key and value. A release without
// checksums reads only the first 8 bytes of a term, and treats a vote with a suffix as cast for some
// other candidate, which is safe. The suffix starts with two zero bytes, so that no single flipped bit
// makes it look like the text of a vote.
const (
	stableSuffixFormat = "\x00\x00%08x"
	stableSuffixBytes  = 10
)

func encodeStableValue(key string, value []byte) []byte {
	checksum := crc32.Checksum(fmt.Appendf(nil, "%q %q", key, value), castagnoliTable)
	return fmt.Appendf(bytes.Clone(value), stableSuffixFormat, checksum)
}

// isUnchecksummedRaftValue reports whether stored is a term or vote as format 1 wrote it.
func isUnchecksummedRaftValue(key string, stored []byte) bool {
	switch key {
	case "CurrentTerm", "LastVoteTerm":
		return len(stored) == 8
	case "LastVoteCand":
		return !bytes.Contains(stored, []byte{0})
	}
	return false
}

// loadStableValues verifies every stored key and value, and keeps them in memory. It then adds a
// checksum to each value that has none.
func (s *Store) loadStableValues(storedValues map[string][]byte) error {
	unchecksummed := map[string][]byte{}
	for key, stored := range storedValues {
		value := stored[:max(len(stored)-stableSuffixBytes, 0)]
		originalKey, isCopy := strings.CutPrefix(key, identityCopyPrefix)
		switch {
		case isIdentityKey(key), isUnchecksummedRaftValue(key, stored):
			unchecksummed[key] = stored
		case !bytes.Equal(stored, encodeStableValue(key, value)):
			return newCorruptionError(s.dir, fmt.Errorf("the value of %q: %w", key, errChecksumMismatch))
		case isCopy && storedValues[originalKey] == nil:
			return newCorruptionError(s.dir, fmt.Errorf("the key %q is missing", originalKey))
		default:
			s.stableValues.Store(key, value)
		}
	}
	for key, value := range unchecksummed {
		var err error
		if isIdentityKey(key) {
			err = s.reconcileID(key, value)
		} else {
			err = s.Set([]byte(key), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Get implements raft.StableStore. It reads from memory, where the value was verified at startup.
func (s *Store) Get(key []byte) ([]byte, error) {
	value, ok := s.stableValues.Load(string(key))
	if !ok {
		return nil, errKeyNotFound
	}
	return bytes.Clone(value.([]byte)), nil
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	err := s.monitorLogWrite(func() error { return s.db.Set(key, encodeStableValue(string(key), value)) })
	if err == nil {
		s.stableValues.Store(string(key), bytes.Clone(value))
	}
	return err
}

// GetUint64 implements raft.StableStore.
func (s *Store) GetUint64(key []byte) (value uint64, _ error) {
	data, err := s.Get(key)
	if err == nil {
		_, err = binary.Decode(data, binary.BigEndian, &value)
	}
	return value, err
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error { return s.Set(key, encodeUint64(value)) }

// A StableStoreForRaft does not return the error from writing the current term, on which Raft would
// panic before the server could report the cause. That is safe because the server is stopping, and
// every later write fails, so it acknowledges no vote or entry in that term.
type StableStoreForRaft struct{ *Store }

// SetUint64 implements raft.StableStore.
func (s StableStoreForRaft) SetUint64(key []byte, value uint64) error {
	if err := s.Store.SetUint64(key, value); string(key) != "CurrentTerm" {
		return err
	}
	return nil
}

func encodeUint64(value uint64) []byte { return binary.BigEndian.AppendUint64(nil, value) }
