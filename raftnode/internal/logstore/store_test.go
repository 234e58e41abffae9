package logstore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/stretchr/testify/require"
)

var testStableKeys = []string{"CurrentTerm", "LastVoteTerm", "LastVoteCand", "Cluster", "Instance", "Instance of s1"}

// setStableValue writes number to key, in the form and through the method that a server does.
func setStableValue(t *testing.T, store raftStore, key string, number uint64) {
	t.Helper()
	switch current, isCurrent := store.(*Store); {
	case strings.HasSuffix(key, "Term"):
		require.NoError(t, store.SetUint64([]byte(key), number))
	case isCurrent && isIdentityKey(key):
		require.NoError(t, current.setID(key, fmt.Append(nil, number)))
	default:
		require.NoError(t, store.Set([]byte(key), fmt.Append(nil, number)))
	}
}

// getStableValue returns, as text, the number that setStableValue wrote.
func getStableValue(store raftStore, key string) (string, error) {
	if strings.HasSuffix(key, "Term") {
		number, err := store.GetUint64([]byte(key))
		return fmt.Sprint(number), err
	}
	current, isCurrent := store.(*Store)
	if isCurrent && isIdentityKey(key) {
		id, err := current.getID(key)
		return string(id), err
	}
	value, err := store.Get([]byte(key))
	if !isCurrent && key == "LastVoteCand" {
		value, _, _ = bytes.Cut(value, []byte{0}) // Raft takes the whole value for some other candidate
	}
	return string(value), err
}

// A raftStore is a Store, or the raft-boltdb store that format 1 used.
type raftStore interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

func createTestStore(t *testing.T) *Store {
	t.Helper()
	store, err := Create(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func openTestStore(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(dir, func(err error) { t.Error(err) })
	require.NoError(t, err)
	return store
}

func openFormat1Store(t *testing.T, dir string) raftStore {
	t.Helper()
	store, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(dir, logFile), MsgpackUseNewTimeFormat: true, NoSync: true})
	require.NoError(t, err)
	return store
}

// newTestLog returns an entry of a random type, with up to maxDataBytes of data.
func newTestLog(random *rand.Rand, index uint64, maxDataBytes int) *raft.Log {
	log := &raft.Log{Index: index, Term: 1 + index/10}
	switch random.IntN(4) {
	case 0:
		log.Type = raft.LogBarrier
	case 1:
		log.Type, log.Data = raft.LogConfiguration, raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "s0", Address: "host0:1"}}})
	default:
		log.Data = appendChecksum(bytes.Repeat([]byte{byte(index)}, random.IntN(maxDataBytes)))
	}
	return log
}

// storeContents is everything that Raft and the transport can read from a store.
type storeContents struct {
	logs   []raft.Log
	stable map[string]string
}

func readContents(t *testing.T, store raftStore) storeContents {
	t.Helper()
	contents := storeContents{stable: map[string]string{}}
	firstIndex, err := store.FirstIndex()
	require.NoError(t, err)
	lastIndex, err := store.LastIndex()
	require.NoError(t, err)
	for index := max(firstIndex, 1); index <= lastIndex; index++ {
		var log raft.Log
		require.NoError(t, store.GetLog(index, &log))
		// Raft uses only these fields for state, and treats empty data as nil.
		log = raft.Log{Index: log.Index, Term: log.Term, Type: log.Type, Data: append([]byte(nil), log.Data...)}
		contents.logs = append(contents.logs, log)
	}
	for _, key := range testStableKeys {
		if value, err := getStableValue(store, key); err == nil {
			contents.stable[key] = value
		}
	}
	return contents
}

// writeRandomly makes the kinds of write that Raft does, to both store and expected.
func writeRandomly(t *testing.T, random *rand.Rand, store raftStore, expected *storeContents, nextIndex *uint64) {
	t.Helper()
	switch logCount, kind := len(expected.logs), random.IntN(8); {
	case kind == 0:
		key, number := testStableKeys[random.IntN(len(testStableKeys))], random.Uint64()
		if !isIdentityKey(key) || expected.stable[key] == "" { // an ID never changes
			setStableValue(t, store, key, number)
			expected.stable[key] = fmt.Sprint(number)
		}
	case kind == 1 && logCount > 1: // compaction
		keptFrom := 1 + random.IntN(logCount-1)
		require.NoError(t, store.DeleteRange(expected.logs[0].Index, expected.logs[keptFrom-1].Index))
		expected.logs = expected.logs[keptFrom:]
	case kind == 2 && logCount > 1: // a conflict
		keptCount := 1 + random.IntN(logCount-1)
		require.NoError(t, store.DeleteRange(expected.logs[keptCount].Index, *nextIndex-1))
		expected.logs, *nextIndex = expected.logs[:keptCount], expected.logs[keptCount].Index
	default:
		var logs []*raft.Log
		for range 1 + random.IntN(200) {
			logs = append(logs, newTestLog(random, *nextIndex, 6000))
			expected.logs, *nextIndex = append(expected.logs, *logs[len(logs)-1]), *nextIndex+1
		}
		require.NoError(t, store.StoreLogs(logs))
	}
}

// An operator can roll a server back to the first release, and upgrade it again, any number of times.
func TestStoreAndFormat1StoreReadEachOthersWrites(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 0))
	require.NoError(t, writeFormat(dir))
	expected, nextIndex := storeContents{stable: map[string]string{}}, uint64(1)
	for round := range 24 {
		var store raftStore
		if round%3 == 0 {
			store = openFormat1Store(t, dir)
		} else {
			store = openTestStore(t, dir)
		}
		require.Equal(t, expected, readContents(t, store), "round %d", round)
		for range 6 {
			writeRandomly(t, random, store, &expected, &nextIndex)
		}
		require.NoError(t, store.Close())
	}
}

// A command entry whose Type field was corrupted in format 1 would otherwise be skipped without an error.
func TestNoopEntryWithDataIsCorrupt(t *testing.T) {
	store := createTestStore(t)
	require.NoError(t, store.StoreLog(&raft.Log{Index: 1, Type: raft.LogNoop, Data: []byte("command data")}))
	require.ErrorContains(t, store.GetLog(1, &raft.Log{}), "entry 1 of the log")
}

func TestCorruptionAfterStartupStopsServer(t *testing.T) {
	store := createTestStore(t)
	require.NoError(t, store.StoreLog(&raft.Log{Index: 1, Term: 2, Type: raft.LogNoop}))
	require.NoError(t, store.SetUint64([]byte("LastVoteTerm"), 2))
	var stored raft.Log
	require.NoError(t, store.db.GetLog(1, &stored))
	stored.Term = 3
	require.NoError(t, store.db.StoreLog(&stored))
	require.NoError(t, store.db.SetUint64([]byte("LastVoteTerm"), 1))
	var fatalErr error
	store.fail = func(err error) { fatalErr = err }
	require.Error(t, store.GetLog(1, &raft.Log{}))
	require.ErrorIs(t, fatalErr, errChecksumMismatch)
	voteTerm, err := store.GetUint64([]byte("LastVoteTerm"))
	require.NoError(t, err)
	require.EqualValues(t, 2, voteTerm, "the vote is served from memory")
}

func TestFailedTermWriteStopsServerAndFailsLaterWrites(t *testing.T) {
	store := createTestStore(t)
	var fatalErr error
	store.fail = func(err error) { fatalErr = err }
	db := store.db
	closedStore := createTestStore(t)
	require.NoError(t, closedStore.Close())
	store.db = closedStore.db
	require.NoError(t, StableStoreForRaft{store}.SetUint64([]byte("CurrentTerm"), 2), "Raft would panic")
	require.ErrorContains(t, fatalErr, "cannot write the log")
	store.db = db
	require.Error(t, StableStoreForRaft{store}.SetUint64([]byte("LastVoteTerm"), 2))
	require.Error(t, store.StoreLog(&raft.Log{Index: 1, Term: 2, Type: raft.LogNoop}))
}

func TestMissingSnapshotIsDetected(t *testing.T) {
	store := createTestStore(t)
	id := writeTestSnapshot(t, store)
	require.NoError(t, os.RemoveAll(store.snapshotDir()))
	snapshots, err := store.OpenSnapshots(hclog.NewNullLogger())
	require.NoError(t, err)
	_, err = snapshots.List()
	require.ErrorContains(t, err, "snapshot "+id+" is missing")
}
