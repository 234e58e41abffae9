package logstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const retainedSnapshots = 2

// snapshotIDKey holds the ID of the last snapshot written, so that the loss of that one is detected.
var snapshotIDKey = []byte("Snapshot")

// A snapshotStore adds metadata checksums to Raft's file snapshot store, and stops the server if
// writing a snapshot fails or hangs, whether it is taken locally or received from the leader. Raft
// would retry indefinitely while the log grew.
type snapshotStore struct {
	*raft.FileSnapshotStore
	store *Store
}

// OpenSnapshots opens the snapshots in the store's directory, which the store's file lock protects.
func (s *Store) OpenSnapshots(logger hclog.Logger) (raft.SnapshotStore, error) {
	// Raft does not delete the temporary directory of a snapshot that a crash interrupted.
	entries, _ := os.ReadDir(s.snapshotDir())
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".tmp" {
			if err := os.RemoveAll(filepath.Join(s.snapshotDir(), entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	fileStore, err := raft.NewFileSnapshotStoreWithLogger(s.dir, retainedSnapshots, logger.Named("snapshots"))
	if err != nil {
		return nil, err
	}
	return &snapshotStore{fileStore, s}, syncDirectory(s.dir)
}

func (s *Store) snapshotDir() string { return filepath.Join(s.dir, "snapshots") }

func (s *Store) monitorSnapshotWrite(write func() error) error {
	return s.monitorWrite("a snapshot", write)
}

// List returns only the newest snapshot, or an error if it is missing or corrupt. Raft would fall
// back to an older one, and the server could then vote without entries that it has acknowledged.
func (s *snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	recorded, err := s.store.getRecordedSnapshotID()
	if err != nil {
		return nil, err
	}
	meta, err := readLatestMeta(s.store.snapshotDir())
	if err != nil {
		return nil, err
	}
	var metas []*raft.SnapshotMeta
	var latest snapshotID
	if meta != nil {
		metas, latest = append(metas, meta), parseSnapshotID(meta.ID)
	}
	if latest.compare(recorded) < 0 {
		return nil, fmt.Errorf("snapshot %s is missing", recorded.name)
	}
	return metas, nil
}

// Create starts a snapshot, and writes the checksum of its metadata.
func (s *snapshotStore) Create(
	version raft.SnapshotVersion, index, term uint64, configuration raft.Configuration, configurationIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	checksum := computeMetaChecksum(&raft.SnapshotMeta{
		Version: version, Index: index, Term: term, Configuration: configuration, ConfigurationIndex: configurationIndex,
	})
	sink := &monitoredSink{store: s.store}
	return sink, s.store.monitorSnapshotWrite(func() (err error) {
		sink.SnapshotSink, err = s.FileSnapshotStore.Create(version, index, term, configuration, configurationIndex, transport)
		if err != nil {
			return err
		}
		// Close renames the directory, which publishes the checksum together with the snapshot.
		directory := filepath.Join(s.store.snapshotDir(), sink.ID()+".tmp")
		return errors.Join(renameio.WriteFile(filepath.Join(directory, metaChecksumFile), checksum, 0o600), syncDirectory(directory))
	})
}

// A monitoredSink runs its writes under the store's watchdog.
type monitoredSink struct {
	raft.SnapshotSink
	store    *Store
	isClosed bool
}

func (s *monitoredSink) Write(p []byte) (n int, err error) {
	err = s.store.monitorSnapshotWrite(func() error {
		n, err = s.SnapshotSink.Write(p)
		return err
	})
	return n, err
}

func (s *monitoredSink) Cancel() error {
	s.isClosed = true
	return s.SnapshotSink.Cancel()
}

// Close publishes the snapshot. Raft calls it again after the state machine has.
func (s *monitoredSink) Close() error {
	if s.isClosed {
		return nil
	}
	s.isClosed = true
	if err := s.store.monitorSnapshotWrite(s.SnapshotSink.Close); err != nil {
		return err
	}
	return s.store.Set(snapshotIDKey, []byte(s.ID()))
}

// getRecordedSnapshotID returns the ID of the last snapshot written, or the zero ID if there is none.
func (s *Store) getRecordedSnapshotID() (snapshotID, error) {
	name, err := s.Get(snapshotIDKey)
	if errors.Is(err, errKeyNotFound) {
		err = nil
	}
	return parseSnapshotID(string(name)), err
}

// syncDirectory makes the names in directory durable, which syncing the files does not guarantee.
func syncDirectory(directory string) error {
	file, err := os.Open(directory)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
