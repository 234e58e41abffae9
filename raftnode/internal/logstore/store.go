// Package logstore holds a server's durable Raft state: the log and votes in bolt, the snapshots,
// and the IDs that identify the server to its peers.
//
// Everything that is read is verified first, so corrupt data is never applied or replicated. A
// corrupt entry, a failed write and a stalled write are all fatal: they are reported to the fail
// function given to Open, which stops the server.
package logstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	logFile = "raft.db"
	// lockTimeout is how long to wait for another process to unlock logFile.
	lockTimeout = 300 * time.Millisecond
)

// ReplaceAdvice ends the message of every error that a server's data directory cannot recover from.
const ReplaceAdvice = "the other servers are not affected: replace this one with `bobbin cluster remove` and `bobbin cluster add`"

// A Store is a raft.LogStore and raft.StableStore that adds checksums to raft-boltdb's, and syncs
// every write.
type Store struct {
	db           *raftboltdb.BoltStore
	stableValues sync.Map // from string to []byte: every verified value of the stable store

	// BeforeWrite, if set, is called at the start of each write. Set it before the store is shared.
	BeforeWrite func()

	dir  string
	fail func(error)

	writeErr atomic.Pointer[error] // of the first write that failed

	identityMu sync.Mutex // makes getOrSetID atomic

	writesMu     sync.Mutex
	activeWrites map[*time.Time]struct{} // each key points to the start time of one write
}

// Create initializes the data directory dir, and opens its empty store.
func Create(dir string) (*Store, error) {
	if err := writeFormat(dir); err != nil {
		return nil, err
	}
	store, err := openBolt(dir, func(error) {})
	if err != nil {
		return nil, err
	}
	if err := syncDirectory(dir); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// Open locks and opens the store in dir, which Create must have initialized. The store calls fail
// with any later error that must stop the server.
func Open(dir string, fail func(error)) (*Store, error) {
	if info, err := os.Stat(filepath.Join(dir, logFile)); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%s has lost its log (%s is missing or empty), which includes its votes, so it must not rejoin as the same server; %s",
			dir, logFile, ReplaceAdvice)
	}
	// The format is checked first because opening bolt writes to the file.
	if err := checkFormat(dir); err != nil {
		return nil, err
	}
	contents, err := inspectBoltFile(filepath.Join(dir, logFile))
	if err != nil {
		return nil, explainOpenError(dir, err)
	}
	store, err := openBolt(dir, fail)
	if err != nil {
		return nil, err
	}
	if err = store.verifyLogs(contents.logIndexes); err == nil {
		err = store.loadStableValues(contents.stableValues)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return store, nil
}

// openBolt opens or creates the bolt file in dir, which commits a transaction.
func openBolt(dir string, fail func(error)) (*Store, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    filepath.Join(dir, logFile),
		MsgpackUseNewTimeFormat: true,
		// NoFreelistSync would gain little, because snapshots keep the file and its free list small.
		BoltOptions: &bbolt.Options{Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, explainOpenError(dir, err)
	} else if err != nil {
		return nil, newWriteError("the log", dir, err)
	}
	return &Store{db: db, dir: dir, fail: fail, activeWrites: map[*time.Time]struct{}{}}, nil
}

func explainOpenError(dir string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("the data directory %s is in use by another server", dir)
	}
	if _, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		return err
	}
	return newCorruptionError(dir, err)
}

func newCorruptionError(dir string, cause error) error {
	return fmt.Errorf("%s is corrupt: %w; %s", filepath.Join(dir, logFile), cause, ReplaceAdvice)
}

// Close unlocks the data directory.
func (s *Store) Close() error { return s.db.Close() }

func (s *Store) monitorLogWrite(write func() error) error { return s.monitorWrite("the log", write) }
