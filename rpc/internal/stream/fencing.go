package stream

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/liveness"
)

// awaitPreviousAgent returns once hello's agent may take over its node. Registering from another data
// directory declares the node's tasks lost, and that agent cannot stop them. If any is fenced, it
// therefore waits for the node to expire. A reboot keeps the directory, and leaves no task running.
func (h *Handler) awaitPreviousAgent(tracker *liveness.Tracker, session *liveness.AgentSession, hello *api.NodeHello) error {
	for isFirst := true; ; isFirst = false {
		if err := tracker.AwaitPreviousSession(hello.Node.Name, session); err != nil {
			return err
		}
		var mustWait bool
		h.Node.ReadState(func(state *fsm.State) {
			node := state.NodeByName(hello.Node.Name)
			mustWait = node != nil && node.Incarnation != hello.Incarnation && !node.HasDirectoryOf(hello.Incarnation) && state.HasFencedTasks(node)
		})
		if !mustWait {
			return nil
		}
		if isFirst {
			h.Logger.Warn("an agent with a new data directory joins once the lease of its node's tasks has expired", "node", hello.Node.Name)
		}
		if err := wait.Sleep(session.Context, liveness.TickInterval); err != nil {
			return err
		}
	}
}

// isLaunchDelayed reports whether the task in slot must wait for the leases from before a restore.
func isLaunchDelayed(state *fsm.State, slot fsm.Slot, now fsm.Time) bool {
	if state.FencingDelayMs(slot.App, now) == 0 {
		return false
	}
	container, _ := state.Container(state.App(slot.App), slot.Container)
	return container.Task.Fenced
}

// adaptTaskToNode clears Fenced for a node that does not support it. An agent of the first release
// rejects a task with an unknown field.
func adaptTaskToNode(task *spec.Task, node *fsm.Node) *spec.Task {
	if task.Fenced && !node.SupportsFencing() {
		task = task.CloneVT()
		task.Fenced = false
	}
	return task
}
