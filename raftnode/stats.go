package raftnode

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
)

// A Step is an operation whose duration is reported to Options.OnStep.
type Step int

// The values of Step.
const (
	StepPlan     Step = iota // building one entry on the leader
	StepCommit               // from proposing an entry until the leader has applied it
	StepAppend               // one write to the local log, including fsync
	StepSnapshot             // taking one snapshot
)

func (n *Node) observeStep(step Step, start time.Time) {
	if n.options.OnStep != nil {
		n.options.OnStep(step, time.Since(start))
	}
}

// A timedLogStore reports the duration of each append.
type timedLogStore struct {
	raft.LogStore
	node *Node
}

func (s timedLogStore) StoreLogs(logs []*raft.Log) error {
	defer s.node.observeStep(StepAppend, time.Now())
	return s.LogStore.StoreLogs(logs)
}

// Stats are a server's replication metrics.
type Stats struct {
	AppliedIndex uint64 // of the last entry that Raft has passed to the state machine
	Lag          uint64 // the number of entries known to be committed after AppliedIndex

	SnapshotBytes int64 // the size of the last snapshot that this process took
	BacklogBytes  int64 // the size of the entries applied since that snapshot

	// These are set only on the leader.
	QueuedRequests int
	Peers          []PeerStats
}

// PeerStats are the leader's replication metrics for another server.
type PeerStats struct {
	Name      string
	Reachable bool
	Lag       uint64 // the number of entries that it has not acknowledged; valid only if Reachable
}

// Stats returns the current metrics. It blocks on neither the state nor the disk.
func (n *Node) Stats() Stats {
	stats := Stats{
		AppliedIndex:  n.raft.AppliedIndex(),
		SnapshotBytes: n.snapshotTrigger.lastSnapshotBytes.Load(),
		BacklogBytes:  n.snapshotTrigger.appliedBytes.Load(),
	}
	// Raft's CommitIndex never exceeds the end of the local log, so it understates a follower's lag.
	stats.Lag = max(n.raft.CommitIndex(), n.transport.LeaderCommitIndex(), stats.AppliedIndex) - stats.AppliedIndex
	leadership := n.getLeadership()
	if leadership.Proposer == nil {
		return stats
	}
	stats.QueuedRequests = len(leadership.Proposer.requestQueue)
	for _, member := range leadership.Members {
		if member.Name != n.options.Name {
			matchIndex, isResponsive := n.getPeerProgress(member)
			stats.Peers = append(stats.Peers, PeerStats{member.Name, isResponsive, max(n.raft.LastIndex(), matchIndex) - matchIndex})
		}
	}
	return stats
}

// maxReadyLag is the highest Stats.Lag at which a follower is ready. It exceeds the lag that a busy
// follower accumulates between two appends.
const maxReadyLag = 64

// CheckReady returns nil if this server is a serving leader or an up-to-date voter, and otherwise an error
// that gives the reason.
func (n *Node) CheckReady() error {
	switch leadership := n.getLeadership(); {
	case n.ctx.Err() != nil:
		return errClosed
	case leadership.Leader == "":
		return errors.New("no leader is known")
	case leadership.Proposer != nil:
		return nil
	case leadership.Leader == n.options.Name:
		return errors.New("this server was elected, and is still applying earlier entries")
	case n.transport.LeaderCommitIndex() == 0:
		return errors.New("this server has not received the leader's commit index yet")
	case leadership.isNonVoter(n.options.Name):
		return errors.New("this server is not a voter yet")
	}
	if lag := n.Stats().Lag; lag > maxReadyLag {
		return fmt.Errorf("this server is %d entries behind the leader", lag)
	}
	return nil
}
