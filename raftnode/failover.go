package raftnode

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

const (
	// electionStagger is the delay between the elections that successive followers start after a
	// leader fails, which prevents a split vote. Normally only the first election is needed.
	electionStagger = 150 * time.Millisecond
	// transferTimeout limits how long TransferLeadership waits.
	transferTimeout = 3 * electionTimeout
)

// watchForLeaderCrash starts an election as soon as the leader's process exits, without waiting for
// leaderTimeout. An unnecessary election is safe, because no read relies on a leader lease.
func (n *Node) watchForLeaderCrash() {
	for n.ctx.Err() == nil {
		leadership, changed := n.Leadership()
		ctx, cancel := context.WithCancel(n.ctx)
		go func() {
			defer cancel()
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}()
		i := indexOfMember(leadership.Members, leadership.Leader)
		if i >= 0 && leadership.Leader != n.options.Name && n.transport.MonitorLeader(ctx, transport.Peer(leadership.Members[i])) {
			n.logger.Info("the leader's process has exited", "leader", leadership.Leader)
			n.startStaggeredElection(leadership, leadership.Leader, leadership.Term, 0)
		}
		<-ctx.Done()
	}
}

// getStaggerDelay returns electionStagger for each voter that precedes this server, not counting the
// one named excluded. isCandidate is false if this server is not one of those voters.
func (n *Node) getStaggerDelay(leadership Leadership, excluded string) (delay time.Duration, isCandidate bool) {
	candidates := slices.DeleteFunc(leadership.listVoters(), func(member Member) bool { return member.Name == excluded })
	position := indexOfMember(candidates, n.options.Name)
	return time.Duration(position) * electionStagger, position >= 0
}

// startStaggeredElection waits for initialDelay plus this server's stagger delay. It then starts an
// election, unless the current term exceeds term or a server other than excluded is the leader.
func (n *Node) startStaggeredElection(leadership Leadership, excluded string, term uint64, initialDelay time.Duration) {
	delay, isCandidate := n.getStaggerDelay(leadership, excluded)
	if !isCandidate {
		return
	}
	_ = wait.Sleep(n.ctx, initialDelay+delay)
	n.transport.AwaitMainLoop()
	if currentTerm, leader := n.getTermAndLeader(); currentTerm <= term && (leader == "" || leader == excluded) {
		n.startElection()
	}
}

// startElection starts an election without a pre-vote, unless this server is the leader.
func (n *Node) startElection() {
	// Only a higher term ends a candidacy before Raft's own, longer timeout.
	if n.raft.State() == raft.Candidate {
		n.transport.ClearLeader(n.raft.CurrentTerm() + 1)
	}
	if n.raft.State() == raft.Follower {
		n.transport.InjectTimeoutNow()
	}
}

// watchForStaleCandidates starts an election when another server starts an immediate one with a log
// that is behind this server's. That candidate cannot get this server's vote, so the cluster might
// otherwise have no leader until electionTimeout expires.
func (n *Node) watchForStaleCandidates() {
	observations := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, func(observation *raft.Observation) bool {
		// Raft sets LeadershipTransfer in every election that a TimeoutNow request started.
		request, ok := observation.Data.(raft.RequestVoteRequest)
		return ok && request.LeadershipTransfer && request.Term > n.raft.CurrentTerm()
	}))
	for {
		select {
		case observation := <-observations:
			request := observation.Data.(raft.RequestVoteRequest)
			n.transport.AwaitMainLoop()
			// The log is compared first, because it also grows once the candidate has won.
			isAhead := n.isLogAheadOf(request)
			term, leader := n.getTermAndLeader()
			switch leadership := n.getLeadership(); {
			case !isAhead, term > request.Term, term == request.Term && leader != "":
			case len(leadership.listVoters()) <= 3:
				// With the leader down, the candidate cannot reach a quorum.
				n.startElection()
			default:
				n.startStaggeredElection(leadership, string(request.ID), request.Term, electionStagger)
			}
		case <-n.ctx.Done():
			return
		}
	}
}

// isLogAheadOf reports whether this server's log is more up to date than that of request's sender.
func (n *Node) isLogAheadOf(request raft.RequestVoteRequest) bool {
	index, term := n.getLastEntry()
	return term > request.LastLogTerm || term == request.LastLogTerm && index > request.LastLogIndex
}

// getLastEntry returns the index and term of the last entry in the log or, if that is later, in the
// latest snapshot.
func (n *Node) getLastEntry() (index, term uint64) {
	index = n.raft.LastIndex()
	var lastLog raft.Log
	if err := n.store.GetLog(index, &lastLog); err == nil {
		return index, lastLog.Term
	}
	// Raft exposes the snapshot's term only as text.
	term, _ = strconv.ParseUint(n.raft.Stats()["last_snapshot_term"], 10, 64)
	return index, term
}

// TransferLeadership transfers leadership to the responsive voter with the longest log.
func (n *Node) TransferLeadership() error {
	term, leader := n.getTermAndLeader()
	if leader != n.options.Name {
		return ErrNotLeader
	}
	// Raft would choose by log position alone, and could pick a server that is down.
	var target Member
	var targetIndex uint64
	leadership := n.getLeadership()
	for _, member := range leadership.Members {
		if matchIndex, isResponsive := n.getPeerProgress(member); isResponsive && matchIndex > targetIndex && !leadership.isNonVoter(member.Name) {
			target, targetIndex = member, matchIndex
		}
	}
	if targetIndex == 0 {
		return newPreconditionError("cannot transfer leadership, because no other voter is responding")
	}
	ctx, cancel := context.WithTimeout(n.ctx, transferTimeout)
	defer cancel()
	n.logger.Info("transferring leadership", "to", target.Name)
	if err := awaitFuture(ctx, n.raft.LeadershipTransferToServer(raft.ServerID(target.Name), raft.ServerAddress(target.Address))); err != nil {
		if ctx.Err() != nil {
			n.transport.ClearLeader(term) // Raft would reject writes until its own, longer timeout
		}
		return newPreconditionError("the leadership transfer to %s failed: %w", target.Name, err)
	}
	return nil
}
