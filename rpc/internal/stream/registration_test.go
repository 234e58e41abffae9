package stream

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestUnhealthyNodeIsUnschedulableAtEveryClusterVersion(t *testing.T) {
	state, hello := fsm.NewAtVersion(fsm.Version1), &api.NodeHello{Node: &spec.Node{Name: "n"}}
	register := func(unhealthyReason string) *fsm.Node {
		t.Helper()
		result, err := executeRegistration(state, state.Execute, hello, spec.NewNodeStatus(unhealthyReason, []string{"tty"}))
		require.NoError(t, err)
		node := state.Node(fsm.NodeID(result.ID))
		require.Equal(t, unhealthyReason == "", node.Schedulable())
		return node
	}
	for _, reason := range []string{"disk full", "", "disk full", "disk full"} {
		require.Nil(t, register(reason).Status(), "version 1 cannot store a status")
	}

	state.ClusterVersion = fsm.Version2
	node := register("disk full")
	require.Equal(t, spec.NodeState_NODE_STATE_READY, node.State)
	require.Equal(t, "disk full", node.UnhealthyReason)
	require.Equal(t, []string{"tty"}, register("").Capabilities)
}
