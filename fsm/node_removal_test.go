package fsm_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func removeNodeCommand(id uint32) *record.Command {
	return &record.Command{Op: &record.Command_RemoveNode{RemoveNode: &record.RemoveNode{Node: id}}}
}

func loseNodeCommand(id uint32) *record.Command {
	return &record.Command{Op: &record.Command_SetNodeState{SetNodeState: &record.SetNodeState{Node: id, State: spec.NodeState_NODE_STATE_LOST}}}
}

func registerNodeCommand(name, incarnation string) *record.Command {
	return &record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{Name: name}, Incarnation: incarnation}}}
}

func TestDrainedNodeStaysRemovedUntilItIsAddedAgain(t *testing.T) {
	h := newHarness(t)
	h.startAppWithTask(testTask)
	h.requireRejected(removeNodeCommand(1), "run `bobbin node drain n` first")
	drain := &record.Command{Op: &record.Command_Drain{Drain: &record.Drain{Node: 1, GraceMs: new(int64(1000))}}}
	h.mustExecute(drain)
	h.requireRejected(removeNodeCommand(1), "still draining, with 1 container")
	h.mustExecute(h.exitCommand(&spec.Exit{Code: 1}))
	h.mustExecute(removeNodeCommand(1))

	h = h.reloadFromSnapshot()
	require.Nil(t, h.NodeByName("n"))
	require.Empty(t, slices.Collect(h.NodesFrom("")))
	require.Zero(t, h.LiveNodeCount)
	h.requireRejected(drain, "unknown node")
	h.requireRejected(registerNodeCommand("n", "first"), "run `bobbin node add n`")

	h.mustExecute(&record.Command{Op: &record.Command_Enroll{Enroll: &record.Enroll{Node: true, Name: "n"}}})
	h.registerNode("first")
	require.True(t, h.NodeByName("n").Schedulable())
	require.EqualValues(t, 4000, h.Capacity.CPU)
}

func TestRemovedLostNodeCanRejoin(t *testing.T) {
	h := newHarness(t)
	h.mustExecute(loseNodeCommand(1))
	h.mustExecute(removeNodeCommand(1))
	h.registerNode("first")
	require.True(t, h.NodeByName("n").Schedulable())
}

func TestOldTombstonesAreDeletedUnlessReferenced(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	h.mustExecute(loseNodeCommand(1))
	h.mustExecute(removeNodeCommand(1))
	for id := uint32(2); id < 2+spec.RetainedRemovedNodes+1; id++ {
		for _, command := range []*record.Command{registerNodeCommand(fmt.Sprint("n", id), "first"), loseNodeCommand(id), removeNodeCommand(id)} {
			_, err := h.Execute(command)
			require.NoError(t, err)
		}
	}
	h = h.reloadFromSnapshot()
	require.Equal(t, "n", h.Node(h.App(app).Incidents[0].Node).Spec.Name)
	require.Nil(t, h.Node(2))
	require.NotNil(t, h.Node(3))
	require.Equal(t, h.LastNodeID()+1, fsm.NodeID(h.mustExecute(registerNodeCommand("n2", "first")).ID))
}

func TestRandomCommandsCoverNodeStatusAndRemoval(t *testing.T) {
	seenKinds := map[spec.Event_Kind]bool{}
	for seed := range uint64(5) {
		state, _ := runRandomCommands(seed, func(*fsm.State) {})
		for event := range state.EventsAfter(0) {
			seenKinds[event.Kind] = true
		}
	}
	for _, kind := range []spec.Event_Kind{spec.Event_KIND_NODE_UNHEALTHY, spec.Event_KIND_NODE_HEALTHY, spec.Event_KIND_NODE_REMOVED} {
		require.True(t, seenKinds[kind], kind)
	}
}
