package raftnode

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// A replica is this server's copy of the committed state.
type replica struct {
	serverName      string // empty during Recover
	logger          hclog.Logger
	onChange        func(fsm.Changes)
	fail            func(error) // stops the server
	snapshotTrigger snapshotTrigger

	stateMu     sync.RWMutex
	state       *fsm.State
	isHalted    bool                  // an entry could not be applied, so no later entry may be
	checkpoints map[uint64]*fsm.State // verification checkpoints, by log index
	// comparedState is the state after the last entry with CompareDigests, until it is hashed.
	comparedState *fsm.State
	// checkpointsChanged is notified when either kind of state is retained, or a snapshot may have skipped one.
	checkpointsChanged wait.Broadcast
}

func newReplica(logger hclog.Logger, onChange func(fsm.Changes), fail func(error)) *replica {
	return &replica{
		logger: logger, onChange: onChange, fail: fail, snapshotTrigger: snapshotTrigger{thresholdReached: wait.NewSignal()},
		state: fsm.NewAtVersion(fsm.Version1), checkpoints: map[uint64]*fsm.State{},
	}
}

// ReadState calls read with the committed state, which may lag behind the leader's. No entry is
// applied during the call, so read must be brief. It may retain only specs and reports, which are
// immutable.
func (r *replica) ReadState(read func(*fsm.State)) {
	r.stateMu.RLock()
	defer r.stateMu.RUnlock()
	read(r.state)
}

// CloneState returns a copy of the committed state, which the caller may retain.
func (r *replica) CloneState() *fsm.State {
	r.stateMu.Lock()
	defer r.stateMu.Unlock()
	return r.state.Clone()
}

// A raftFSM adapts a replica to raft.FSM. It is a separate type so that Node, which embeds replica,
// does not export these methods.
type raftFSM struct{ *replica }

var errHalted = errors.New("the replica has halted")

// Apply returns nil, or an error if the entry did not apply as the leader planned it.
func (f raftFSM) Apply(log *raft.Log) any {
	changes, err := f.applyEntry(log)
	// stateMu is released first, or every stream that onChange wakes would block on it.
	f.onChange(changes)
	return err
}

func (r *replica) applyEntry(log *raft.Log) (fsm.Changes, error) {
	var entry record.Entry
	data, decodeErr := logstore.VerifyChecksum(log.Data)
	if decodeErr == nil {
		decodeErr = entry.UnmarshalVT(data)
	}
	r.stateMu.Lock()
	defer r.stateMu.Unlock()
	if r.isHalted {
		return fsm.Changes{}, errHalted
	}
	if decodeErr != nil {
		return fsm.Changes{}, r.haltLocked(fmt.Errorf("entry %d of the log is corrupt: %w; %s", log.Index, decodeErr, logstore.ReplaceAdvice))
	}
	if err := checkSequence(r.state, log, &entry); err != nil {
		return fsm.Changes{}, r.haltLocked(fmt.Errorf("%w; %s", err, logstore.ReplaceAdvice))
	}
	err := r.state.Apply(log.Index, log.Term, &entry)
	switch {
	case errors.Is(err, fsm.ErrTooNew):
		return fsm.Changes{}, r.haltLocked(err)
	case errors.Is(err, fsm.ErrStaleEntry):
		return fsm.Changes{}, err
	case err != nil:
		r.logger.Error("a command in a committed entry was rejected", "index", log.Index, "error", err)
	}
	if err := r.haltIfDivergedLocked(); err != nil {
		return fsm.Changes{}, err
	}
	r.snapshotTrigger.addAppliedBytes(len(log.Data))
	if entry.VerificationCheckpoint {
		r.addCheckpointLocked()
	}
	if entry.CompareDigests {
		r.comparedState = r.state.Clone()
		r.checkpointsChanged.Notify()
	}
	return r.state.TakeChanges(), err
}

// checkSequence detects a replica that has skipped or repeated committed entries. Every replica
// ignores an entry that was planned in an earlier term. Any other has the next sequence number,
// because of Proposer.submitEntry.
func checkSequence(state *fsm.State, log *raft.Log, entry *record.Entry) error {
	maxSeq := state.Seq + 1
	if entry.Version < fsm.Version2 {
		maxSeq++ // a leader of the first release may pipeline an entry behind one that Raft rejected
	}
	if entry.Term == log.Term && (entry.Seq <= state.Seq || entry.Seq > maxSeq) {
		return fmt.Errorf("this replica is out of sequence: log entry %d has sequence number %d, but the last one applied has %d",
			log.Index, entry.Seq, state.Seq)
	}
	return nil
}

// haltLocked prevents any further entry from being applied, stops the server, and returns cause.
func (r *replica) haltLocked(cause error) error {
	r.isHalted = true
	r.fail(cause)
	return cause
}

func (f raftFSM) Snapshot() (raft.FSMSnapshot, error) {
	f.stateMu.Lock()
	defer f.stateMu.Unlock()
	if f.isHalted {
		// Raft would label the snapshot with the index of an entry that was not applied.
		return nil, errHalted
	}
	return fsmSnapshot{f.state.Clone(), &f.snapshotTrigger}, nil
}

func (f raftFSM) Restore(source io.ReadCloser) error {
	state, err := fsm.Load(source)
	f.stateMu.Lock()
	defer f.stateMu.Unlock()
	if errors.Is(err, fsm.ErrTooNew) {
		return f.haltLocked(err)
	}
	if err != nil {
		return err
	}
	f.state = state
	f.onChange(fsm.Changes{Revoked: true}) // the snapshot may contain revocations that this server has not applied
	f.checkpointsChanged.Notify()
	return f.haltIfDivergedLocked()
}
