package raftnode

import (
	"errors"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/internal/leaktest"
)

// checkGoroutineLeaks fails t if a goroutine is still blocked after its cluster has stopped. It allows
// only the two that wait for a Raft future, which Raft may never complete at shutdown (raft#498).
func checkGoroutineLeaks(t *testing.T) {
	t.Helper()
	leaktest.Check(t, "raftnode.awaitFuture.func1", "raftnode.(*Proposer).awaitCommits")
}

func TestAcknowledgedWritesSurviveLeaderCrash(t *testing.T) {
	checkGoroutineLeaks(t)
	c := newTestCluster(t, 3)
	for round := range 4 {
		c.commitCommand(newSubmitCommand(fmt.Sprint(round), 0))
		leader, proposer := c.waitForLeader()
		c.crashNode(leader)
		require.ErrorIs(t, proposer.AwaitReadBarrier(t.Context()), ErrNotLeader)
		c.commitCommand(newSubmitCommand(fmt.Sprint(round), 0)) // a retry, as if the response had been lost
		require.NoError(t, c.startNode(leader))
		require.Equal(t, round+1, c.waitForConvergence().Root().RunningAppCount)
	}
}

func TestLeadershipTransferSkipsCrashedServer(t *testing.T) {
	checkGoroutineLeaks(t)
	c := newTestCluster(t, 5)
	c.crashNode(c.pickFollower())
	c.waitForConvergence()
	oldLeader, _ := c.waitForLeader()
	oldLeaderNode := c.nodes[oldLeader]
	c.waitUntil(func(t *assert.CollectT) {
		_ = oldLeaderNode.TransferLeadership() // a concurrent election can make it fail
		newLeader, _ := c.waitForLeader()
		require.NotEqual(t, oldLeader, newLeader)
	})
	c.commitCommand(newSubmitCommand("", 0))
	require.Equal(t, 1, c.waitForConvergence().Root().AppCount)
}

func TestLeaderWithoutQuorumReturnsNoSpeculativeResult(t *testing.T) {
	checkGoroutineLeaks(t)
	c := newTestCluster(t, 3)
	leader, proposer := c.waitForLeader()
	for name := range c.nodes {
		if name != leader {
			c.crashNode(name)
		}
	}
	require.ErrorIs(t, proposer.Propose(t.Context(), func(speculative *SpeculativeState) error {
		_, err := speculative.Execute(newSubmitCommand("", 0))
		return errors.Join(err, errors.New("an error that depends on the speculative state"))
	}), ErrNotLeader)
	require.Zero(t, c.nodes[leader].CloneState().Root().AppCount)
}

func TestLeaderThatReadsResponsesSlowlyKeepsLeadership(t *testing.T) {
	checkGoroutineLeaks(t)
	c := newTestCluster(t, 3)
	// An overloaded machine can cause an unrelated election, so one successful attempt is enough.
	c.waitUntil(func(t *assert.CollectT) {
		c.waitForConvergence()
		leader, proposer := c.waitForLeader()
		c.slowReader.Store(&leader)
		defer c.slowReader.Store(nil)
		require.NoError(t, proposer.AwaitReadBarrier(c.Context()))
		require.NoError(t, proposer.AwaitReadBarrier(c.Context()))
	})
}

func TestVoteRequestReachesRestartedPeer(t *testing.T) {
	checkGoroutineLeaks(t)
	c := newTestCluster(t, 3)
	leader, _ := c.waitForLeader()
	peer := c.pickFollower()
	var sender *Node
	for name, node := range c.nodes {
		if name != leader && name != peer {
			sender = node
		}
	}
	requestVote := func() error {
		// Its term is 0, so the request does not start an election.
		request := &raft.RequestVoteRequest{ProtocolVersion: raft.ProtocolVersionMax}
		return sender.transport.RequestVote(raft.ServerID(peer), raft.ServerAddress(peer), request, &raft.RequestVoteResponse{})
	}
	require.NoError(t, requestVote())
	c.crashNode(peer)
	require.NoError(t, c.startNode(peer))
	require.NoError(t, requestVote())
}
