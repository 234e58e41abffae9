package fsm

import (
	"cmp"
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Removed reports whether n is the tombstone of a removed node. Only State.Node returns one, so that
// the IDs in incidents, visited nodes and ended containers still resolve to a name.
//
// A tombstone is lost and has no resources. Its Incarnation is that of the agent that must not
// rejoin, or empty. If the name registers again, it gets the same ID.
func (n *Node) Removed() bool { return n.removalSeq != 0 }

// newUnregisteredNode returns a node that has no spec, and is included in no total.
func newUnregisteredNode(id NodeID) Node {
	return Node{ID: id, State: spec.NodeState_NODE_STATE_LOST, DrainDeadline: Never, FreedAt: -1, ProgressAt: -1}
}

func excludeRemoved(nodes iter.Seq[*Node]) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for node := range nodes {
			if !node.Removed() && !yield(node) {
				return
			}
		}
	}
}

// findTombstone returns the tombstone with the given name, or nil.
func (s *State) findTombstone(name string) *Node {
	if node := s.Node(getOrZero(&s.nodeIDsByName, name)); node != nil && node.Removed() {
		return node
	}
	return nil
}

func (s *State) applyRemoveNode(command *record.RemoveNode) error {
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	isLost := node.State == spec.NodeState_NODE_STATE_LOST
	switch {
	case !isLost && !node.Draining():
		return rejectf(FailedPrecondition, "node %s is %s, and only a lost or drained node can be removed; run `bobbin node drain %[1]s` first",
			node.Spec.Name, node.State.Label())
	case node.ContainerCount > 0:
		return rejectf(FailedPrecondition, "node %s is still draining, with %s; wait until it is drained, or preempt them with `bobbin node drain %[1]s --deadline 0`",
			node.Spec.Name, spec.FormatCount(node.ContainerCount, "container"))
	}
	s.recordCallerEvent(node.newEvent(spec.Event_KIND_NODE_REMOVED, ""))
	tombstone := newUnregisteredNode(node.ID)
	tombstone.Spec, tombstone.removalSeq = node.Spec, s.LastEventSeq()
	// A drained node's agent would otherwise reconnect immediately, and get containers. A lost node's
	// agent must be able to join, because that is how it learns to kill its old tasks.
	if !isLost {
		tombstone.Incarnation = node.Incarnation
	}
	node = s.editNode(node.ID)
	s.updateNodeCapacity(node, func() { *node = tombstone })
	recordChange(node.ID, &s.changes.NodesWithOrders) // to close its agent's stream
	s.pruneTombstones()
	return nil
}

// allowNodeToRejoin lets any agent register under name, if a node with that name was removed.
func (s *State) allowNodeToRejoin(name string) {
	if tombstone := s.findTombstone(name); tombstone != nil {
		s.nodes.Edit(tombstone.ID).Incarnation = ""
	}
}

// pruneTombstones deletes the tombstones that are not among the newest spec.RetainedRemovedNodes,
// unless an app refers to them.
func (s *State) pruneTombstones() {
	var tombstones []*Node
	for node := range s.nodes.All() {
		if node.Removed() {
			tombstones = append(tombstones, node)
		}
	}
	if len(tombstones) <= spec.RetainedRemovedNodes {
		return
	}
	slices.SortFunc(tombstones, func(a, b *Node) int { return cmp.Compare(b.removalSeq, a.removalSeq) })
	referenced := s.collectReferencedNodes()
	for _, tombstone := range tombstones[spec.RetainedRemovedNodes:] {
		if !referenced.contains(tombstone.ID) {
			s.nodeIDsByName.Delete(tombstone.Spec.Name)
			s.nodes.Remove(tombstone.ID)
		}
	}
}

// collectReferencedNodes returns the nodes of all containers, incidents and apps' visited sets.
func (s *State) collectReferencedNodes() denseNodeSet {
	referenced := make(denseNodeSet, s.lastIDs.node/64+1)
	for c := range s.containers.All() {
		referenced.add(c.Node)
	}
	for app := range s.Apps() {
		referenced.addAll(app.visitedNodes)
		for _, incident := range app.Incidents {
			referenced.add(incident.Node)
		}
	}
	return referenced
}
