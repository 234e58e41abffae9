package rpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestNodeIdleAndEndedContainerListings(t *testing.T) {
	t.Parallel()
	c, ctx := startCluster(t), newTimeoutContext(t)
	c.startAgent(t, "n", newCPUResources(3))
	master := submitApp(t, c.Dial(t, ann), &spec.App{})
	master.requestContainers(t, "n", 3, nil)
	master.waitForCounts(t, 3, 0)
	busy, idle, released := master.grants[0].Id, master.grants[1].Id, master.grants[2].Id
	require.NoError(t, master.Start(busy, &spec.Task{Name: "private", Command: []string{"work"}}))
	require.NoError(t, master.Release(released))
	require.NoError(t, master.Ask(&spec.Ask{Key: "large", Total: 1, Resources: newCPUResources(2)}))
	require.NoError(t, master.Flush(ctx))

	node := must(c.Client.Nodes.Get(ctx, &api.GetNodeRequest{Node: "n"}))(t)
	require.Len(t, node.Containers, 2)
	assert.Equal(t, master.App, node.Containers[0].App)
	assert.Equal(t, "private", node.Containers[0].Container.Task)
	require.Len(t, node.Reservations, 1)
	assert.Equal(t, "large", node.Reservations[0].Key)
	assert.Empty(t, must(c.Dial(t, bob).Nodes.Get(ctx, &api.GetNodeRequest{Node: "n"}))(t).Containers[0].Container.Task)
	assertRejected(t, getError(c.Client.Nodes.Get(ctx, &api.GetNodeRequest{Node: "other"})), codes.NotFound, "other")

	idleContainers := must(c.Client.Apps.ListContainers(ctx, &api.ListContainersRequest{App: master.App, Idle: true}))(t).Containers
	require.Len(t, idleContainers, 1)
	assert.Equal(t, idle, idleContainers[0].Id)

	beforeFailover := must(c.Client.Apps.ListEnded(ctx, &api.ListEndedRequest{App: master.App}))(t).Containers[0]
	require.NotZero(t, beforeFailover.GrantedUnixMs)
	c.failOver(t)
	ended := must(c.Client.Apps.ListEnded(ctx, &api.ListEndedRequest{App: master.App}))(t).Containers
	require.Len(t, ended, 1, "a new leader must also have the record")
	expected := &api.EndedContainer{
		Id: released, Key: "n", Node: "n", GrantedMs: master.grants[2].GrantedMs, EndedMs: ended[0].EndedMs, Outcome: spec.Outcome_OUTCOME_RELEASED,
		GrantedUnixMs: beforeFailover.GrantedUnixMs, EndedUnixMs: beforeFailover.EndedUnixMs,
	}
	assert.True(t, expected.EqualVT(ended[0]), ended[0])
	assert.GreaterOrEqual(t, ended[0].EndedMs, ended[0].GrantedMs)
}
