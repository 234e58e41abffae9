package liveness

import (
	"fmt"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
)

// An Expirer proposes the commands for nodes, masters and unused containers that have timed out
// during one leadership term.
type Expirer struct {
	Node     *raftnode.Node
	Proposer *raftnode.Proposer
	Tracker  *Tracker
	Logger   hclog.Logger
}

// An expiryCheck returns the command for a timeout that has expired in the given state, or nil. It
// runs on the committed state, so that the proposer gets a request only when something has expired,
// and again on the speculative state, so that an expiry which no longer holds is dropped.
type expiryCheck func(*fsm.State) *record.Command

// ProposeExpirations proposes a command for each timeout that has expired, without waiting for the
// commits. It scans for unused containers only if includeContainers is set.
func (e *Expirer) ProposeExpirations(includeContainers bool) {
	for _, check := range e.findExpired(includeContainers) {
		// Errors are ignored: if the term has ended, the next leader detects the timeout itself.
		_ = e.Proposer.ProposeAsync(e.Proposer.Context(), func(speculative *raftnode.SpeculativeState) (err error) {
			if command := check(speculative.State()); command != nil {
				e.logAndDisconnect(speculative.State(), command)
				_, err = speculative.Execute(command)
			}
			return err
		}, func(error) {})
	}
}

// nodesPerRead is how many nodes findExpired examines per ReadState call, which blocks commits.
const nodesPerRead = 256

func (e *Expirer) findExpired(includeContainers bool) (expired []expiryCheck) {
	e.Node.ReadState(func(state *fsm.State) {
		e.Tracker.setHeartbeatInterval(HeartbeatInterval(state))
		for app := range state.Apps() {
			if id := app.ID; !app.CleanedUp() && e.checkApp(state, id) != nil {
				expired = append(expired, func(state *fsm.State) *record.Command { return e.checkApp(state, id) })
			}
		}
		e.Tracker.pruneMasters(state)
	})
	for start, more := fsm.NodeID(1), true; more; start += nodesPerRead {
		end := start + nodesPerRead
		e.Node.ReadState(func(state *fsm.State) {
			for _, id := range e.Tracker.listSuspectNodes(start, end) {
				if e.checkNode(state, id) != nil {
					expired = append(expired, func(state *fsm.State) *record.Command { return e.checkNode(state, id) })
				}
			}
			for id := start; includeContainers && id < end; id++ {
				if node := state.Node(id); node != nil {
					expired = e.appendUnusedContainers(expired, state, node)
				}
			}
			more = end <= state.LastNodeID()
		})
	}
	return expired
}

func (e *Expirer) appendUnusedContainers(expired []expiryCheck, state *fsm.State, node *fsm.Node) []expiryCheck {
	for _, slot := range node.Slots {
		if slot.TaskNumber == 0 && e.checkUnusedContainer(state, slot) != nil {
			expired = append(expired, func(state *fsm.State) *record.Command { return e.checkUnusedContainer(state, slot) })
		}
	}
	return expired
}

// checkNode returns the command that marks the node silent or lost, or nil.
func (e *Expirer) checkNode(state *fsm.State, id fsm.NodeID) *record.Command {
	node := state.Node(id)
	if node == nil || node.State == spec.NodeState_NODE_STATE_LOST {
		return nil
	}
	newState := node.State
	switch silence, isDisconnected := e.Tracker.getNodeSilence(node.Spec.Name); {
	case silence > toDuration(state.Config.Settings.NodeExpiryMs) && !e.mayHoldLongerLease(state, node, silence):
		newState = spec.NodeState_NODE_STATE_LOST
	case silence > maxMissedHeartbeats*HeartbeatInterval(state), isDisconnected && silence > reconnectGracePeriod:
		newState = spec.NodeState_NODE_STATE_SILENT
	}
	if newState == node.State {
		return nil
	}
	return &record.Command{Op: &record.Command_SetNodeState{SetNodeState: &record.SetNodeState{Node: uint32(id), State: newState}}}
}

// checkApp returns the command that fails a running app whose unmanaged master has timed out, or
// that cleans up an ended app whose master has disconnected or has not exited in time, or nil.
func (e *Expirer) checkApp(state *fsm.State, id fsm.AppID) *record.Command {
	app := state.App(id)
	if app == nil {
		return nil
	}
	masterTimeout := toDuration(state.Config.Settings.MasterExpiryMs)
	var shouldCleanUp bool
	switch {
	case app.Done():
		shouldCleanUp = e.Tracker.getMasterAbsence(id) > masterTimeout
	case app.State.Ended():
		master, isRunning := state.Container(app, app.Master)
		shouldCleanUp = isRunning && !master.Stopping() && toDuration(e.Proposer.Now()-app.EndedAt) > masterExitGracePeriod
	case app.Blocked() && app.Session == "":
		// Its first master need not attach until it is released, so the timeout starts then.
	case !app.Managed() && e.Tracker.getMasterAbsence(id) > masterTimeout:
		return &record.Command{Op: &record.Command_End{End: &record.End{
			App: uint64(id), State: spec.AppState_APP_STATE_FAILED, Message: fmt.Sprintf("its master was gone for %s", masterTimeout),
		}}}
	}
	if !shouldCleanUp {
		return nil
	}
	return &record.Command{Op: &record.Command_CleanUpApp{CleanUpApp: &record.CleanUpApp{App: uint64(id)}}}
}

// checkUnusedContainer returns the command that reclaims the container in slot if it has run no task
// within UnusedExpiryMs of its grant, or nil.
func (e *Expirer) checkUnusedContainer(state *fsm.State, slot fsm.Slot) *record.Command {
	app := state.App(slot.App)
	if app == nil {
		return nil
	}
	container, exists := state.Container(app, slot.Container)
	if !exists || container.Ended || container.TaskCount > 0 || e.Proposer.Now()-container.GrantedAt <= state.Config.Settings.UnusedExpiryMs {
		return nil
	}
	return &record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{
		App: uint64(app.ID), Container: uint64(container.ID), Outcome: spec.Outcome_OUTCOME_UNUSED,
	}}}
}

var errHeartbeatTimeout = status.Error(codes.Unavailable, "the node's heartbeat timed out; it must join again")

// logAndDisconnect logs an expiry command. If a node has timed out it also closes the node's session,
// which forces the agent to register again.
func (e *Expirer) logAndDisconnect(state *fsm.State, command *record.Command) {
	if setNodeState := command.GetSetNodeState(); setNodeState != nil {
		nodeName := state.Node(fsm.NodeID(setNodeState.Node)).Spec.Name
		e.Logger.Warn("a node is "+setNodeState.State.Label(), "node", nodeName)
		if session := e.Tracker.FindSession(nodeName); session != nil {
			session.Cancel(errHeartbeatTimeout)
		}
	}
	if end := command.GetEnd(); end != nil {
		e.Logger.Warn("ending an app", "app", fsm.AppID(end.App), "cause", end.Message)
	}
}
