package raftnode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

const (
	// proposerRestartDelay is the delay between two Proposers in one period of leadership.
	proposerRestartDelay = 20 * time.Millisecond
	// maxBlockedRestarts is how many consecutive Proposers a leadership transfer may block before
	// the server stops. It amounts to ten election timeouts.
	maxBlockedRestarts = int(10 * electionTimeout / proposerRestartDelay)
)

// Leadership is the local server's view of the leader and the membership. It may be stale.
type Leadership struct {
	Term      uint64
	Leader    string // empty while no leader is known
	Members   []Member
	NonVoters []string // the names of the Members that are not voters yet
	// Proposer is set while this server is the leader and has applied the entries of earlier terms.
	Proposer *Proposer
}

func (l Leadership) hasMember(name string) bool { return indexOfMember(l.Members, name) >= 0 }

func (l Leadership) isNonVoter(name string) bool { return slices.Contains(l.NonVoters, name) }

func (l Leadership) listVoters() []Member {
	return slices.DeleteFunc(slices.Clone(l.Members), func(member Member) bool { return l.isNonVoter(member.Name) })
}

func getQuorumSize(voters []Member) int { return len(voters)/2 + 1 }

func (l Leadership) equal(other Leadership) bool {
	return l.Term == other.Term && l.Leader == other.Leader && l.Proposer == other.Proposer &&
		slices.Equal(l.Members, other.Members) && slices.Equal(l.NonVoters, other.NonVoters)
}

// Leadership returns the current view, and a channel that is closed when it changes.
func (n *Node) Leadership() (Leadership, <-chan struct{}) {
	n.leadershipMu.Lock()
	defer n.leadershipMu.Unlock()
	return n.leadership, n.leadershipChanged.Changed()
}

// getLeadership returns the current view without a channel, and so never allocates.
func (n *Node) getLeadership() Leadership {
	n.leadershipMu.Lock()
	defer n.leadershipMu.Unlock()
	return n.leadership
}

// getTermAndLeader returns Raft's current term, and the leader of that term if it is known.
func (n *Node) getTermAndLeader() (term uint64, leader string) {
	for {
		// Raft clears the leader before it changes the term.
		term = n.raft.CurrentTerm()
		if _, id := n.raft.LeaderWithID(); n.raft.CurrentTerm() == term {
			return term, string(id)
		}
	}
}

// findMemberAt returns the member at address. Its Name is empty if there is none.
func (n *Node) findMemberAt(address string) Member {
	for _, member := range n.getLeadership().Members {
		if member.Address == address {
			return member
		}
	}
	return Member{Address: address}
}

// observeRaft keeps n.leadership up to date.
func (n *Node) observeRaft() {
	// A buffer of one is enough, because an observation only triggers a refresh.
	observations := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, func(observation *raft.Observation) bool {
		switch observation.Data.(type) {
		case raft.LeaderObservation, raft.RaftState, raft.PeerObservation:
			return true
		}
		return false
	}))
	// If the same leader is re-elected, the term increases without an observation.
	ticker := time.NewTicker(electionTimeout)
	defer ticker.Stop()
	for {
		n.refreshLeadership()
		select {
		case <-observations:
		case <-ticker.C:
		case <-n.ctx.Done():
			return
		}
	}
}

// refreshLeadership rereads the term, leader and membership from Raft.
func (n *Node) refreshLeadership() {
	n.leadershipMu.Lock()
	defer n.leadershipMu.Unlock()
	n.updateLeadershipLocked(n.leadership.Proposer)
}

// publishProposer is refreshLeadership that also replaces the Proposer, which may be nil.
func (n *Node) publishProposer(proposer *Proposer) {
	n.leadershipMu.Lock()
	defer n.leadershipMu.Unlock()
	n.updateLeadershipLocked(proposer)
}

// updateLeadershipLocked rebuilds n.leadership from Raft, and notifies watchers if it has changed.
// It includes proposer only if this server is still the leader in proposer's term.
func (n *Node) updateLeadershipLocked(proposer *Proposer) {
	var updated Leadership
	updated.Term, updated.Leader = n.getTermAndLeader()
	for _, server := range n.raft.GetConfiguration().Configuration().Servers {
		updated.Members = append(updated.Members, Member{string(server.ID), string(server.Address)})
		if server.Suffrage != raft.Voter {
			updated.NonVoters = append(updated.NonVoters, string(server.ID))
		}
	}
	if proposer != nil && proposer.term == updated.Term && updated.Leader == n.options.Name {
		updated.Proposer = proposer
	}
	if !updated.equal(n.leadership) {
		n.leadership = updated
		n.leadershipChanged.Notify()
	}
}

// watchLeadership starts runProposers each time this server is elected. It cancels and joins the
// previous call first, because two consecutive elections may arrive with no loss of leadership
// reported between them.
func (n *Node) watchLeadership() {
	stopProposers := func() {}
	for n.ctx.Err() == nil {
		select {
		case isLeader := <-n.raft.LeaderCh():
			stopProposers()
			stopProposers = func() {}
			if isLeader {
				ctx, cancel := context.WithCancel(n.ctx)
				var running sync.WaitGroup
				running.Go(func() { n.runProposers(ctx) })
				stopProposers = func() { cancel(); running.Wait() }
			}
		case <-n.ctx.Done():
			stopProposers()
		}
	}
}

// runProposers runs one Proposer after another until ctx ends. A Proposer stops early if one of its
// entries fails to apply, and the next one starts from the committed state.
func (n *Node) runProposers(ctx context.Context) {
	for blockedCount := 0; ctx.Err() == nil; _ = wait.Sleep(ctx, proposerRestartDelay) {
		term := n.raft.CurrentTerm()
		err := n.awaitLogApplied(ctx)
		if err == nil {
			proposer := newProposer(ctx, n, term)
			n.publishProposer(proposer)
			n.logger.Info("leading", "term", term)
			var workers sync.WaitGroup
			workers.Go(proposer.reconcileMembership)
			workers.Go(proposer.upgradeClusterVersion)
			workers.Go(proposer.runComparisonLoop)
			err = proposer.runLoop()
			workers.Wait()
			n.publishProposer(nil)
			n.logger.Info("no longer leading", "term", term, "cause", err)
		}
		// A failed leadership transfer can leave Raft rejecting writes permanently (raft#696).
		if blockedCount++; !errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			blockedCount = 0
		} else if blockedCount > maxBlockedRestarts {
			n.stop(errors.New("a leadership transfer is stuck, so this server is stopping to let another be elected; restart it"))
		}
	}
}

// awaitLogApplied waits until every entry in the log has been applied, which is not yet so when Raft
// announces leadership. It halts a replica that has skipped the last commands. No later entry has
// revealed that gap, and this leader's next one would repeat a sequence number and halt every follower.
func (n *Node) awaitLogApplied(ctx context.Context) error {
	barrier := n.raft.Barrier(0)
	if err := awaitFuture(ctx, barrier); err != nil {
		return err
	}
	var appliedIndex uint64
	n.ReadState(func(state *fsm.State) { appliedIndex = state.Index })
	var log raft.Log
	for index := barrier.(raft.IndexFuture).Index(); index > appliedIndex && n.store.GetLog(index, &log) == nil; index-- {
		if log.Type == raft.LogCommand {
			n.stateMu.Lock()
			defer n.stateMu.Unlock()
			return n.haltLocked(fmt.Errorf("this replica is out of sequence: log entry %d is committed, but the last one applied is %d; %s",
				index, appliedIndex, logstore.ReplaceAdvice))
		}
	}
	return nil
}

// awaitFuture waits for future or for ctx to end. Raft never completes a future that is still queued
// when it shuts down (raft#498), so the goroutine that waits for it is not joined.
func awaitFuture(ctx context.Context, future raft.Future) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
