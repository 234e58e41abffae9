package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestAskThatStopsBeingGangHasNoMemberToRegain(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a}]")
	app := c.submitAndPlan("u1", "a", &spec.Ask{Total: 2, Gang: true, Resources: newResources(4, 1)})
	lost := &record.SetNodeState{Node: uint32(c.state.NodeByName("n1").ID), State: spec.NodeState_NODE_STATE_LOST}
	c.mustExecute(&record.Command{Op: &record.Command_SetNodeState{SetNodeState: lost}})
	require.True(t, c.state.AskByKey(c.state.App(app), "k").HasLostMember)

	c.setAsk(app, &spec.Ask{Key: "k", Total: 3, Resources: newResources(4, 1)})
	require.False(t, c.state.AskByKey(c.state.App(app), "k").HasLostMember)
}
