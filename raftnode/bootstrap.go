package raftnode

import (
	"cmp"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// A BootstrapConfig describes the initial contents of a server's data directory.
type BootstrapConfig struct {
	// ClusterID identifies the cluster. A cluster that is restored from a backup may have the same
	// certificate authority and server names as the original, but always has a new ClusterID.
	ClusterID string
	// InitialMembers are the servers of a new cluster. It is nil for a server that joins later.
	InitialMembers []Member
	// State, if set, is the state that the initial members start from.
	State *fsm.State
	// CreatedAt determines the first term if State is set. It must be the same for all InitialMembers.
	CreatedAt time.Time
	// Version is the cluster version to start at if State is nil. 0 means fsm.MaxSupportedVersion.
	Version fsm.Version
	// ServerKeys are the keys of InitialMembers, if State is nil. Without them, the leader registers them.
	ServerKeys []*record.ServerKeys
}

// Create initializes the data directory of a new server. A server must never call it because it
// finds its directory empty: one that has lost its votes must not rejoin under the same name.
func Create(dir string, bootstrap BootstrapConfig) (err error) {
	store, err := logstore.Create(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	switch err := store.SetClusterID(bootstrap.ClusterID); {
	case err != nil, bootstrap.InitialMembers == nil:
		return err
	case bootstrap.State != nil:
		return resetToSnapshot(store, bootstrap)
	}
	config := newRaftConfig(bootstrap.InitialMembers[0].Name, hclog.NewNullLogger())
	voters := toVoterConfiguration(bootstrap.InitialMembers)
	if err := raft.BootstrapCluster(config, store, store, raft.NewDiscardSnapshotStore(), newAddressCodec(), voters); err != nil {
		return err
	}
	return appendVersionEntry(store, cmp.Or(bootstrap.Version, fsm.MaxSupportedVersion), bootstrap.ServerKeys)
}

// appendVersionEntry follows the configuration that raft.BootstrapCluster stored, at index 1 in term
// 1, with an entry that sets the cluster version. Every initial member stores the same entry. Without
// it, a new cluster would stay at fsm.Version1 until all of its servers had run at the same time.
func appendVersionEntry(store *logstore.Store, version fsm.Version, serverKeys []*record.ServerKeys) error {
	if version == fsm.Version1 {
		return nil
	}
	commands := []*record.Command{newRaiseVersionCommand(version)}
	if serverKeys != nil {
		commands = append(commands, &record.Command{Op: &record.Command_RegisterServerKeys{RegisterServerKeys: &record.RegisterServerKeys{Servers: serverKeys, Complete: true}}})
	}
	data, err := logstore.EncodeWithChecksum(&record.Entry{Version: version, Term: 1, Seq: 1, Commands: commands})
	if err != nil {
		return err
	}
	return store.StoreLog(&raft.Log{Index: 2, Term: 1, Type: raft.LogCommand, Data: data})
}

func toVoterConfiguration(members []Member) (configuration raft.Configuration) {
	for _, member := range members {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(member.Name), Address: raft.ServerAddress(member.Address)})
	}
	return configuration
}

// newAddressCodec returns a transport for the Raft functions that use one only to encode addresses.
func newAddressCodec() raft.Transport {
	_, transport := raft.NewInmemTransport("")
	return transport
}

// resetToSnapshot replaces the log and membership in store with a snapshot of bootstrap.State, whose
// voters are bootstrap.InitialMembers.
func resetToSnapshot(store *logstore.Store, bootstrap BootstrapConfig) error {
	firstIndex, err := store.FirstIndex()
	if err != nil {
		return err
	}
	lastIndex, err := store.LastIndex()
	if err != nil {
		return err
	}
	snapshots, err := store.OpenSnapshots(hclog.NewNullLogger())
	if err != nil {
		return err
	}
	// Clients follow the leader with the highest term. The Unix time in seconds exceeds the term of
	// any surviving server of the old cluster, provided that it had under one election per second.
	termKey := []byte("CurrentTerm")
	storedTerm, _ := store.GetUint64(termKey) // a new directory has none
	term, index := max(uint64(bootstrap.CreatedAt.Unix()), storedTerm+1), max(lastIndex, bootstrap.State.Index)+1
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, term, toVoterConfiguration(bootstrap.InitialMembers), index, newAddressCodec())
	if err != nil {
		return err
	}
	if err := store.SetUint64(termKey, term); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := (fsmSnapshot{bootstrap.State, &snapshotTrigger{}}).Persist(sink); err != nil {
		return err
	}
	return store.DeleteRange(firstIndex, lastIndex)
}
