package stream

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// registerNode proposes the registration of hello's node with status, at the start of a session and
// whenever the status changes. Even if that changes nothing it acts as a read barrier, which is
// required because orders computed from a stale state could relaunch a finished task.
func (h *Handler) registerNode(sessionCtx context.Context, l *leader.Leader, hello *api.NodeHello, status *spec.NodeStatus) (fsm.Result, error) {
	// Rebuilding the status discards any field from a later release.
	status = spec.NewNodeStatus(status.GetUnhealthyReason(), status.GetCapabilities()).WithNetwork(status.GetNetwork())
	result, err := l.ExecuteAs(sessionCtx, ratelimit.CallFromContext(sessionCtx), func(speculative *raftnode.SpeculativeState) (fsm.Result, error) {
		// A session that has been replaced must not register after its successor.
		if err := context.Cause(sessionCtx); err != nil {
			return fsm.Result{}, err
		}
		return executeRegistration(speculative.State(), speculative.Execute, hello, status)
	})
	if reason := status.GetUnhealthyReason(); result.Changed && reason != "" {
		h.Logger.Warn("a node is unhealthy", "node", hello.Node.Name, "reason", reason)
	} else if result.Changed {
		h.Logger.Debug("a node has joined", "node", hello.Node.Name)
	}
	return result, err
}

// executeRegistration passes execute the commands that register the node in state.
//
// Cluster version 1 cannot store a status, so an unhealthy node is marked silent instead, which also
// keeps new containers off it. Raising the version restarts every stream, which stores the status.
func executeRegistration(state *fsm.State, execute func(*record.Command) (fsm.Result, error), hello *api.NodeHello, status *spec.NodeStatus) (fsm.Result, error) {
	register := &record.Register{Node: hello.Node, Incarnation: hello.Incarnation}
	if node := state.NodeByName(hello.Node.Name); node != nil && node.Restored {
		register.Known = hello.Tasks
	}
	canStoreStatus := state.ClusterVersion >= fsm.Version2
	if canStoreStatus {
		register.Status = status
	}
	result, err := execute(&record.Command{Op: &record.Command_Register{Register: register}})
	if err == nil && !canStoreStatus && status.GetUnhealthyReason() != "" {
		result.Changed = true
		markSilent := &record.SetNodeState{Node: uint32(result.ID), State: spec.NodeState_NODE_STATE_SILENT}
		_, err = execute(&record.Command{Op: &record.Command_SetNodeState{SetNodeState: markSilent}})
	}
	return result, err
}
