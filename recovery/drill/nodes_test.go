package drill

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The frozen agent's node stays ready, and rejoins when the round restores the cluster.
func TestNodeThatDoesNotReconnectFailsRound(t *testing.T) {
	t.Parallel()
	d, ctx := startTestDrill(t)
	d.checkTimeout = 200 * time.Millisecond
	round, err := d.runRound(ctx, Fault{inject: func(d *drill, ctx context.Context, leader *localcluster.Process) (string, error) {
		d.cluster.Process("agent-3").Freeze()
		return d.killLeader(ctx, leader)
	}}, false)
	require.NoError(t, err)
	assert.Equal(t, round.Before.Nodes, round.After.Nodes)
	assert.Contains(t, listProblems(round.Checks), "agent-3 has not connected to the leader")
}

func TestFindAbsentNodes(t *testing.T) {
	nodes := []*api.NodeInfo{
		{Node: &spec.Node{Name: "a"}, State: spec.NodeState_NODE_STATE_READY, Connected: true},
		{Node: &spec.Node{Name: "b"}, State: spec.NodeState_NODE_STATE_READY},
		{Node: &spec.Node{Name: "c"}, State: spec.NodeState_NODE_STATE_LOST},
	}
	problems, areAllReady := findAbsentNodes([]string{"a", "b"}, nodes)
	assert.Equal(t, problemList{"b has not connected to the leader"}, problems)
	assert.True(t, areAllReady)

	problems, areAllReady = findAbsentNodes([]string{"a", "c", "d"}, nodes)
	assert.Equal(t, problemList{"c is lost, not ready", "d is no longer listed"}, problems)
	assert.False(t, areAllReady)
}

func TestContainerMayBeLostOnlyOnceAndOnlyOnLostNode(t *testing.T) {
	tracker := newGrantTracker()
	tracker.lostNode = "a"
	tracker.handleUpdate(&api.MasterNews{Grants: append(newContainers("a", 1), newContainers("b", 2)...)})
	reportLost := func(containerID uint64) {
		tracker.handleUpdate(&api.MasterNews{Reports: []*spec.Report{{Container: containerID, Outcome: spec.Outcome_OUTCOME_LOST}}})
	}
	reportLost(1)
	assert.Empty(t, tracker.invalidUpdates)
	reportLost(1)
	reportLost(2)
	assert.Equal(t, problemList{"container 1 has a report after it ended", "container 2 on b ended as lost: "}, tracker.invalidUpdates)

	actual, expected := map[uint64]runCount{1: {starts: 2}, 2: {starts: 1}}, map[uint64]runCount{}
	tracker.addExpectedRunCounts(expected, actual)
	problems := compareRunCounts(actual, expected)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0], "container 1 started 2 times")
}
