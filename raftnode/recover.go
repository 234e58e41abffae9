package raftnode

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// Recover makes self, a stopped server with its data in dir, the only member of its cluster. Every
// entry in its log is treated as committed. It calls prepare, with the membership and the last index
// in the log, after locking dir and before changing it. It returns the state that the server will
// start from.
func Recover(dir string, self Member, revocations fsm.Revocations, prepare func(members []Member, lastIndex uint64) error) (_ *fsm.State, err error) {
	var fatalErr error
	fail := func(err error) { fatalErr = err }
	store, err := logstore.Open(dir, fail)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	recovered := newReplica(hclog.NewNullLogger(), func(fsm.Changes) {}, fail)
	configuration, err := replayLog(store, raftFSM{recovered})
	if fatalErr != nil {
		err = fatalErr
	}
	if err != nil {
		return nil, fmt.Errorf("cannot recover from %s; use another server or a backup: %w", dir, err)
	}
	var members []Member
	var otherServers []string
	for _, server := range configuration.Servers {
		members = append(members, Member{string(server.ID), string(server.Address)})
		if string(server.ID) != self.Name {
			otherServers = append(otherServers, string(server.ID))
		}
	}
	state := recovered.state
	if state.IsServerRetired(self.Name) {
		return nil, fmt.Errorf("%s was removed from its cluster, so its log lacks all later entries; use another server or a backup", self.Name)
	}
	if state.IsServerDiverged(self.Name) {
		return nil, fmt.Errorf("the replica of %s has diverged from a majority of the servers; use another server or a backup", self.Name)
	}
	if err := prepare(members, state.Index); err != nil {
		return nil, err
	}
	now := time.Now()
	state.RevokeServersExcept(self.Name)
	if err := state.PrepareForRestore(now.UnixMilli(), append(state.RetiredServers(), otherServers...)); err != nil {
		return nil, err
	}
	if err := state.RepeatRevocations(now.UnixMilli(), revocations); err != nil {
		return nil, err
	}
	state.SuspendCertificates(now.UnixMilli())
	// The log diverges from the other servers' here. If they return, a new cluster ID keeps them from
	// taking this server's retirement of them for a removal that their own cluster committed.
	identity, err := store.LoadIdentity()
	if err != nil {
		return nil, err
	}
	if err := store.SetClusterID(newRecoveredClusterID(string(identity.ClusterID))); err != nil {
		return nil, err
	}
	return state, resetToSnapshot(store, BootstrapConfig{InitialMembers: []Member{self}, State: state, CreatedAt: now})
}

// replayLog restores the newest snapshot in store into target, applies the entries after it, and
// returns the latest Raft configuration found in either.
func replayLog(store *logstore.Store, target raftFSM) (configuration raft.Configuration, _ error) {
	snapshots, err := store.OpenSnapshots(hclog.NewNullLogger())
	if err != nil {
		return configuration, err
	}
	metas, err := snapshots.List()
	if err != nil {
		return configuration, err
	}
	nextIndex := uint64(1)
	if len(metas) > 0 {
		meta, source, err := snapshots.Open(metas[0].ID)
		if err != nil {
			return configuration, err
		}
		if err := errors.Join(target.Restore(source), source.Close()); err != nil {
			return configuration, err
		}
		configuration, nextIndex = meta.Configuration, meta.Index+1
	}
	lastIndex, err := store.LastIndex()
	for ; err == nil && nextIndex <= lastIndex; nextIndex++ {
		var log raft.Log
		switch err = store.GetLog(nextIndex, &log); {
		case err != nil:
		case log.Type == raft.LogCommand:
			target.Apply(&log)
		case log.Type == raft.LogConfiguration:
			configuration = raft.DecodeConfiguration(log.Data)
		}
	}
	if err == nil && configuration.Servers == nil {
		err = errors.New("it has no Raft configuration, because it never caught up with its cluster")
	}
	return configuration, err
}
