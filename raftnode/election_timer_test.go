package raftnode

import (
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPreVoteFailsWhileOtherVotersHaveLeader(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	// An overloaded machine can cause an unrelated election, so one successful attempt is enough.
	c.waitUntil(func(t *assert.CollectT) {
		c.waitForConvergence()
		node := c.nodes[c.pickFollower()]
		require.False(t, node.winPreVote(node.raft.CurrentTerm()+1, func() bool { return true }))
	})
}

func TestIsolatedLeaderStepsDownAndRejoins(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	leader, proposer := c.waitForLeader()
	thaw := c.freezeNode(leader)
	c.commitCommand(newSubmitCommand("", 0))
	require.ErrorIs(t, proposer.AwaitReadBarrier(t.Context()), ErrNotLeader)
	thaw()
	require.Equal(t, 1, c.waitForConvergence().Root().AppCount)
}

func TestCandidateCanRestartItsElection(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.crashNode("s1")
	c.crashNode("s2")
	node := c.nodes["s0"]
	for range 2 {
		term := node.raft.CurrentTerm()
		node.startElection()
		node.transport.AwaitMainLoop()
		require.Equal(t, raft.Candidate, node.raft.State())
		require.Greater(t, node.raft.CurrentTerm(), term)
	}
}
