package raftnode

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

// injectDivergence changes one field of the first app on the named node only. No total depends on
// that field, and no later entry touches the app.
func (c *testCluster) injectDivergence(name string) {
	node := c.nodes[name]
	node.stateMu.Lock()
	defer node.stateMu.Unlock()
	node.state.App(1).Message = "changed on " + name
}

// waitForDivergence compares the replicas until the result is expected.
func (c *testCluster) waitForDivergence(expected *record.Divergence) {
	c.Helper()
	c.waitUntil(func(t *assert.CollectT) {
		_, proposer := c.waitForLeader()
		_, err := proposer.compareReplicas()
		require.NoError(t, err)
		actual := proposer.node.CloneState().Divergence
		require.True(t, expected.EqualVT(actual), "actual: %v", actual)
	})
}

func TestDivergedLeaderStopsAndStaysStopped(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.commitCommand(newSubmitCommand("", 0))
	c.waitForDivergence(nil)
	c.waitForConvergence()
	leader, _ := c.waitForLeader()
	c.injectDivergence(leader)
	// The leader's own timer starts the comparison.
	require.ErrorContains(t, c.waitForFatalError(leader), "replica has diverged")
	require.NoError(t, c.startNode(leader))
	require.ErrorContains(t, c.waitForFatalError(leader), "replica has diverged")
	c.crashNode(leader)
	_, err := Recover(c.dirs[leader], Member{leader, leader}, fsm.Revocations{}, func([]Member, uint64) error { return nil })
	require.ErrorContains(t, err, "has diverged")

	require.Empty(t, c.waitForConvergence().App(1).Message)
	c.waitForDivergence(&record.Divergence{Diverged: []string{leader}})
}

func TestDisputeStopsNoServerUntilMajorityDecidesIt(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.commitCommand(newSubmitCommand("", 0))
	absent := c.pickFollower()
	c.crashNode(absent)
	c.waitForConvergence()
	diverged := c.pickFollower()
	c.injectDivergence(diverged)
	c.waitForDivergence(&record.Divergence{Disputed: slices.Sorted(maps.Keys(c.nodes))})
	c.commitCommand(newSubmitCommand("", 0))

	require.NoError(t, c.startNode(absent))
	c.waitForDivergence(&record.Divergence{Diverged: []string{diverged}})
	require.ErrorContains(t, c.waitForFatalError(diverged), "replica has diverged")
}

func TestUpdateDivergence(t *testing.T) {
	type digests = map[string]transport.Digest
	diverged := func(names ...string) *record.Divergence { return &record.Divergence{Diverged: names} }
	disputed := func(names ...string) *record.Divergence { return &record.Divergence{Disputed: names} }
	leadership := Leadership{Members: []Member{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "joining"}}, NonVoters: []string{"joining"}}
	for name, test := range map[string]struct {
		previous *record.Divergence
		digests  digests
		expected *record.Divergence
	}{
		"one response":                {nil, digests{"a": {1}}, diverged()},
		"all differ":                  {nil, digests{"a": {1}, "b": {2}, "c": {3}}, disputed("a", "b", "c")},
		"a non-voter has no vote":     {nil, digests{"a": {1}, "b": {2}, "joining": {2}}, disputed("a", "b", "joining")},
		"a non-voter differs":         {nil, digests{"a": {1}, "b": {1}, "joining": {2}}, diverged("joining")},
		"a disputed server is absent": {disputed("a", "b"), digests{"a": {1}, "c": {1}}, disputed("b")},
		"a diverged server is absent": {diverged("b"), digests{"a": {1}, "c": {1}}, diverged("b")},
		"a server was removed":        {diverged("removed"), digests{"a": {1}, "c": {1}}, diverged()},
	} {
		require.Equal(t, test.expected, updateDivergence(test.previous, leadership, test.digests), name)
	}
}
