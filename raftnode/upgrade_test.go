package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
)

func TestClusterVersionRisesOnlyWhenEveryMemberSupportsIt(t *testing.T) {
	c := newTestCluster(t, 0)
	members := []Member{{"s0", "s0"}, {"s1", "s1"}, {"s2", "s2"}}
	for _, member := range members {
		c.createDir(member.Name, BootstrapConfig{ClusterID: testClusterID, InitialMembers: members, Version: fsm.Version1})
	}
	waitForRejection := func(expectedAdvice string) {
		t.Helper()
		c.waitUntil(func(t *assert.CollectT) {
			_, proposer := c.waitForLeader()
			require.ErrorContains(t, proposer.Propose(c.Context(), func(speculative *SpeculativeState) error {
				return speculative.State().RequireVersion(fsm.Version2, "this test")
			}), "this test requires cluster version 2, but the cluster is at version 1; "+expectedAdvice)
		})
	}
	require.NoError(t, c.startNode("s0"))
	require.NoError(t, c.startNode("s1"))
	waitForRejection("start or remove s2")

	c.oldServers.Store("s2", true)
	require.NoError(t, c.startNode("s2"))
	waitForRejection("upgrade s2")
	require.Equal(t, fsm.Version1, c.waitForConvergence().ClusterVersion)

	c.oldServers.Delete("s2")
	c.waitUntil(func(t *assert.CollectT) {
		require.Equal(t, fsm.MaxSupportedVersion, c.waitForConvergence().ClusterVersion)
	})
}

func TestNewClusterStartsAtNewestVersionWithoutAllMembers(t *testing.T) {
	c := newTestCluster(t, 0)
	c.createDir("s0", BootstrapConfig{ClusterID: testClusterID, InitialMembers: []Member{{"s0", "s0"}, {"s1", "s1"}, {"s2", "s2"}}})
	c.createDir("s1", BootstrapConfig{ClusterID: testClusterID, InitialMembers: []Member{{"s0", "s0"}, {"s1", "s1"}, {"s2", "s2"}}})
	require.NoError(t, c.startNode("s0"))
	require.NoError(t, c.startNode("s1"))
	require.Equal(t, fsm.MaxSupportedVersion, c.waitForConvergence().ClusterVersion)
}
