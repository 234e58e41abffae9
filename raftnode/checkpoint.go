package raftnode

import (
	"context"
	"errors"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
)

// checkpointRetention is how long a replica keeps a verification checkpoint.
const checkpointRetention = time.Minute

// ErrNoCheckpoint means that this replica is past the requested log index and has no checkpoint for
// it. The checkpoint may have expired, or the replica may have skipped it by installing a snapshot.
var ErrNoCheckpoint = errors.New("this server has no verification checkpoint at the requested log index; create a new checkpoint")

// CreateCheckpoint commits an entry at which every replica retains a copy of its state, so that the
// copies can be compared. It returns the entry's log index.
func (p *Proposer) CreateCheckpoint(ctx context.Context) (uint64, error) {
	var seq uint64
	err := p.Propose(ctx, func(speculative *SpeculativeState) error {
		speculative.pendingCheckpoint, seq = true, speculative.lastSeq+1
		return nil
	})
	if err != nil {
		return 0, err
	}
	return p.node.findCheckpointIndex(seq)
}

// AwaitCheckpoint waits until this replica has applied index, which Proposer.CreateCheckpoint
// returned, and returns the state at that index.
func (r *replica) AwaitCheckpoint(ctx context.Context, index uint64) (*fsm.State, error) {
	for {
		r.stateMu.Lock()
		checkpoint, appliedIndex, changed := r.checkpoints[index], r.state.Index, r.checkpointsChanged.Changed()
		r.stateMu.Unlock()
		switch {
		case checkpoint != nil:
			return checkpoint, nil
		case appliedIndex >= index:
			return nil, ErrNoCheckpoint
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// findCheckpointIndex returns the log index of the checkpoint whose entry has the sequence number seq.
func (r *replica) findCheckpointIndex(seq uint64) (uint64, error) {
	r.stateMu.RLock()
	defer r.stateMu.RUnlock()
	for index, checkpoint := range r.checkpoints {
		if checkpoint.Seq == seq {
			return index, nil
		}
	}
	return 0, ErrNoCheckpoint
}

func (r *replica) addCheckpointLocked() {
	index := r.state.Index
	r.checkpoints[index] = r.state.Clone()
	time.AfterFunc(checkpointRetention, func() {
		r.stateMu.Lock()
		defer r.stateMu.Unlock()
		delete(r.checkpoints, index)
	})
	r.checkpointsChanged.Notify()
}
