package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

func TestServerWithReinitializedDirectoryCannotRejoin(t *testing.T) {
	c := newTestCluster(t, 3)
	c.commitCommand(newSubmitCommand("", 0))
	follower := c.pickFollower()
	c.waitUntil(func(t *assert.CollectT) {
		for name, node := range c.nodes {
			if name != follower {
				require.True(t, node.store.HasPeerInstance(follower), "%s has not pinned the instance ID of %s", name, follower)
			}
		}
	})
	members := c.nodes[follower].getLeadership().Members
	c.crashNode(follower)
	c.createDir(follower, BootstrapConfig{ClusterID: testClusterID, InitialMembers: members})
	require.NoError(t, c.startNode(follower))
	require.ErrorContains(t, c.waitForFatalError(follower), "must not rejoin")
	require.Zero(t, c.nodes[follower].CloneState().Seq)
}

func TestServerOfAnotherClusterCannotJoin(t *testing.T) {
	c := newTestCluster(t, 1)
	_, proposer := c.waitForLeader()
	for name, clusterID := range map[string]string{"foreign": "other", "valid": testClusterID} {
		c.createDir(name, BootstrapConfig{ClusterID: clusterID})
		require.NoError(t, c.startNode(name))
		require.NoError(t, proposer.AddMember(t.Context(), Member{name, name}, "admin"))
	}
	err := c.nodes["s0"].transport.ExchangeHandshakes(t.Context(), transport.Peer{Name: "foreign", Address: "foreign"})
	require.ErrorContains(t, err, "foreign belongs to another cluster")
	c.waitUntil(func(t *assert.CollectT) {
		require.Equal(t, []string{"foreign"}, c.nodes["s0"].getLeadership().NonVoters)
	})
	require.Zero(t, c.nodes["foreign"].raft.LastIndex())
}

func TestEveryServerExceptLastCanBeRemoved(t *testing.T) {
	c := newTestCluster(t, 3)
	for _, name := range []string{"s0", "s1"} {
		c.waitUntil(func(t *assert.CollectT) {
			_, proposer := c.waitForLeader()
			require.NoError(t, proposer.RemoveMember(c.Context(), name, "admin"))
		})
		require.ErrorContains(t, c.waitForFatalError(name), "has been removed")
		c.crashNode(name)
	}
	c.commitCommand(newSubmitCommand("", 0))
	_, proposer := c.waitForLeader()
	require.ErrorContains(t, proposer.RemoveMember(t.Context(), "s2", "admin"), "would leave no voter")
}

func TestRemovalIsDeferredWhileItWouldLoseQuorum(t *testing.T) {
	c := newTestCluster(t, 3)
	crashed := c.pickFollower()
	c.crashNode(crashed)
	c.waitForConvergence()
	retired := c.pickFollower()
	// Simulate a leader that retired the server, and crashed before it changed the Raft configuration.
	c.commitCommand(&record.Command{Op: &record.Command_RetireServer{RetireServer: &record.RetireServer{Server: retired}}})
	c.waitUntil(func(t *assert.CollectT) {
		_, proposer := c.waitForLeader()
		require.ErrorContains(t, proposer.RemoveMember(c.Context(), retired, "admin"), "no quorum")
	})
	c.commitCommand(newSubmitCommand("", 0))
	require.NoError(t, c.startNode(crashed))
	require.ErrorContains(t, c.waitForFatalError(retired), "has been removed")
}
