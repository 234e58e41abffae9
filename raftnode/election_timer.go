package raftnode

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

// Raft requires its leader lease to be no longer than its followers' timeout, and a leader whose
// heartbeat goroutines are delayed beyond the lease steps down even if every follower still receives
// its keepalives. Raft's own timers are therefore long, and elections are timed here instead.
const (
	// leaderTimeout is how long a follower receives nothing from the leader before it starts a
	// pre-vote. It determines the failover time for a frozen or partitioned leader; a crash is
	// detected immediately. A leader may pause for leaderTimeout minus one keepalive interval.
	leaderTimeout = 550 * time.Millisecond
	// electionTimeout is the minimum time between a server's pre-votes while no leader is known.
	electionTimeout = 400 * time.Millisecond
	// leaderLease is how long a leader continues without responses from a quorum. It exceeds any
	// garbage collection, and is also the value of Raft's own heartbeat and election timeouts.
	leaderLease = 3 * time.Second

	electionTickInterval = leaderTimeout / 20
)

// A contactState changes whenever this server accepts a leader's message, votes or changes its term.
type contactState struct {
	term        uint64
	leader      string
	lastContact time.Time
}

func (n *Node) getContactState() contactState {
	term, leader := n.getTermAndLeader()
	return contactState{term, leader, n.raft.LastContact()}
}

// runElectionTimer replaces a leader that is silent or cannot connect to a quorum, and repeats
// elections that produce no leader.
func (n *Node) runElectionTimer() {
	for n.ctx.Err() == nil {
		switch state := n.getContactState(); state.leader {
		case "":
			n.campaignAfter(electionTimeout+rand.N(electionTimeout), state)
		case n.options.Name:
			if n.holdsFor(leaderTimeout, func() bool { return n.getContactState() == state && n.isQuorumUnreachable(state.term) }) {
				n.logger.Warn("stepping down, because connections to a majority of the voters are failing")
				n.transport.ClearLeader(state.term)
			}
		default:
			if n.holdsFor(leaderTimeout, func() bool { return n.getContactState() == state }) {
				n.replaceSilentLeader(state)
			}
		}
	}
}

// holdsFor reports whether condition is true at every tick for duration. It counts ticks rather than
// reading the clock, so a pause of this process or of Raft's main loop counts as at most one tick,
// and is not attributed to the leader.
func (n *Node) holdsFor(duration time.Duration, condition func() bool) bool {
	ticker := time.NewTicker(electionTickInterval)
	defer ticker.Stop()
	for range duration / electionTickInterval {
		select {
		case <-ticker.C:
		case <-n.ctx.Done():
			return false
		}
		if n.transport.AwaitMainLoop(); !condition() {
			return false
		}
	}
	return true
}

// isQuorumUnreachable reports whether the latest requests in term have failed for so many voters
// that the others are not a quorum. A request that is merely unanswered has not failed.
func (n *Node) isQuorumUnreachable(term uint64) bool {
	voters := n.getLeadership().listVoters()
	reachableCount := 0
	for _, voter := range voters {
		if !n.transport.HasFailed(transport.Peer(voter), term) {
			reachableCount++
		}
	}
	return reachableCount < getQuorumSize(voters)
}

func (n *Node) replaceSilentLeader(silent contactState) {
	n.logger.Warn("received nothing from the leader", "leader", silent.leader, "timeout", leaderTimeout)
	n.transport.ClearLeader(silent.term)
	delay, isCandidate := n.getStaggerDelay(n.getLeadership(), silent.leader)
	if state := n.getContactState(); isCandidate && state.term == silent.term && state.leader == "" {
		n.campaignAfter(delay, state)
	}
}

// campaignAfter starts an election if state stays unchanged for delay and during a successful pre-vote.
func (n *Node) campaignAfter(delay time.Duration, state contactState) {
	isUnchanged := func() bool { return n.getContactState() == state }
	if !n.holdsFor(delay, isUnchanged) || !n.winPreVote(state.term+1, isUnchanged) {
		return
	}
	if n.transport.AwaitMainLoop(); isUnchanged() {
		n.startElection()
	}
}

// winPreVote reports whether a quorum would vote for this server in term. A voter refuses while it
// knows of a leader, so a server that alone has lost contact does not disrupt the cluster. It gives
// up after electionTimeout, or once isCurrent returns false.
func (n *Node) winPreVote(term uint64, isCurrent func() bool) bool {
	voters := n.getLeadership().listVoters()
	if indexOfMember(voters, n.options.Name) < 0 {
		return false
	}
	request := raft.RequestPreVoteRequest{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.options.Name), Addr: []byte(n.transport.LocalAddr()), Term: term,
	}
	request.LastLogIndex, request.LastLogTerm = n.getLastEntry()
	ctx, cancel := context.WithTimeout(n.ctx, electionTimeout)
	defer cancel()
	grants := make(chan struct{}, len(voters))
	for _, voter := range voters {
		if voter.Name != n.options.Name {
			// This is not joined, because a request to a frozen voter cannot be canceled.
			go func() {
				if n.pollPreVote(ctx, voter, request, isCurrent) {
					grants <- struct{}{}
				}
			}()
		}
	}
	for range getQuorumSize(voters) - 1 {
		select {
		case <-grants:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// pollPreVote repeats request while voter refuses it, because voter's leaderTimeout may expire a few
// ticks after this server's. It reports whether voter granted it.
func (n *Node) pollPreVote(ctx context.Context, voter Member, request raft.RequestPreVoteRequest, isCurrent func() bool) bool {
	for ; ctx.Err() == nil && isCurrent(); _ = wait.Sleep(ctx, electionTickInterval) {
		var response raft.RequestPreVoteResponse
		err := n.transport.RequestPreVote(raft.ServerID(voter.Name), raft.ServerAddress(voter.Address), &request, &response)
		if err != nil || response.Granted {
			return err == nil
		}
		if response.Term > max(request.Term, n.raft.CurrentTerm()) {
			n.transport.ClearLeader(response.Term) // voter refuses every request for an earlier term
		}
	}
	return false
}
