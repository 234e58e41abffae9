package fsmtest

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// The commands in this file need fsm.Version2. At Version1 they cause no random draw, so that the
// pinned sequences stay the same.

func (g CommandGenerator) randomCapabilities() []string {
	return pickOne(g, []string{"cwd"}, []string{spec.CapabilityFencing}, []string{"cwd", spec.CapabilityFencing})
}

// randomNodeCommand returns a command that changes a node's status or removes a node.
func (g CommandGenerator) randomNodeCommand(state *fsm.State) *record.Command {
	node := g.randomNode(state)
	if node.Spec == nil || g.OneIn(2) {
		for candidate := range state.Nodes() {
			if !candidate.CountsTowardCapacity() { // any other would be rejected
				node = candidate
			}
		}
		return &record.Command{Op: &record.Command_RemoveNode{RemoveNode: &record.RemoveNode{Node: uint32(node.ID)}}}
	}
	status := spec.NewNodeStatus(pickOne(g, "", "", "", "disk full", "no supervisor"), g.randomCapabilities())
	if status != nil && node.ID%2 == 0 {
		status.Network = &spec.NodeNetwork{Address: "192.0.2.1", Interface: "eth0"}
	}
	return &record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node.Spec, Incarnation: node.Incarnation, Status: status}}}
}

// randomTask returns testTask or, rarely, a fenced task that needs capabilities.
func (g CommandGenerator) randomTask(state *fsm.State) *spec.Task {
	if state.ClusterVersion < fsm.Version2 || !g.OneIn(8) {
		return testTask
	}
	return &spec.Task{Command: testTask.Command, Capabilities: g.randomCapabilities(), Fenced: true}
}
