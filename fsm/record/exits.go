package record

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// NewExitsCommand returns the command that reports exits on node. It uses the compact CleanExits form if
// every exit is clean.
func NewExitsCommand(node uint32, exits []*spec.TaskExit) *Command {
	if slices.ContainsFunc(exits, func(e *spec.TaskExit) bool { return e.GetExit() == nil || e.Exit.SizeVT() > 0 }) {
		return &Command{Op: &Command_Exits{Exits: &Exits{Node: node, Exits: exits}}}
	}
	n := len(exits)
	batch := &CleanExits{Nodes: make([]uint32, n), Apps: make([]uint64, n), Containers: make([]uint64, n), Numbers: make([]uint32, n)}
	for i, e := range exits {
		batch.Nodes[i], batch.Apps[i], batch.Containers[i], batch.Numbers[i] = node, e.Task.GetApp(), e.Task.GetContainer(), e.Task.GetNumber()
	}
	return &Command{Op: &Command_CleanExits{CleanExits: batch}}
}

// Append adds the exits of other to batch.
func (batch *CleanExits) Append(other *CleanExits) {
	batch.Nodes = append(batch.Nodes, other.Nodes...)
	batch.Apps = append(batch.Apps, other.Apps...)
	batch.Containers = append(batch.Containers, other.Containers...)
	batch.Numbers = append(batch.Numbers, other.Numbers...)
}
