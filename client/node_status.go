package client

import "github.com/bobbin-sched/bobbin/fsm/spec"

// SetUnhealthy reports why the node cannot run new containers, or that it is healthy if reason is
// empty. An unhealthy node keeps its containers. Each change of reason is committed and recorded as
// an event, so reason should not include a measurement that keeps changing.
//
// It never blocks, and may be called from any goroutine, before or during [Client.ServeNode].
func (n *Node) SetUnhealthy(reason string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setStatusLocked(spec.NewNodeStatus(reason, n.status.GetCapabilities()).WithNetwork(n.status.GetNetwork()))
}

// SetCapabilities reports the optional features that the node implements. The Runner is never given
// a task that needs any other. Call it before [Client.ServeNode], and again after any change: the
// cluster ends the containers that need a capability which the node no longer reports.
func (n *Node) SetCapabilities(capabilities []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setStatusLocked(spec.NewNodeStatus(n.status.GetUnhealthyReason(), capabilities).WithNetwork(n.status.GetNetwork()))
}

// SetNetwork reports how tasks on other nodes reach this one. Masters receive it with the grants of a gang.
func (n *Node) SetNetwork(network *spec.NodeNetwork) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setStatusLocked(n.status.WithNetwork(network))
}

func (n *Node) setStatusLocked(status *spec.NodeStatus) {
	if !status.EqualVT(n.status) {
		n.status, n.isStatusUnsent = status, true
		n.sendSignal.Notify()
	}
}

// takeUnsentStatusLocked returns the status if it has changed since it was last sent, or nil.
func (n *Node) takeUnsentStatusLocked() *spec.NodeStatus {
	if !n.isStatusUnsent {
		return nil
	}
	n.isStatusUnsent = false
	if n.status == nil {
		return &spec.NodeStatus{} // in NodeNews, an unset status means no change
	}
	return n.status
}

// findMissingCapability returns a capability that task needs and the node lacks, or "". The leader
// may have sent task before it learned of a change.
func (n *Node) findMissingCapability(task *spec.Task) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return spec.FindMissingCapability(n.status.GetCapabilities(), task.GetCapabilities())
}
