package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Healthy reports whether the node's agent has reported no problem.
func (n *Node) Healthy() bool { return n.UnhealthyReason == "" }

// Status returns the health, capabilities and network that the node's agent last reported.
func (n *Node) Status() *spec.NodeStatus {
	return spec.NewNodeStatus(n.UnhealthyReason, n.Capabilities).WithNetwork(n.Network)
}

// setNodeStatus stores status, and reports whether it differs from the previous one.
func (s *State) setNodeStatus(node *Node, status *spec.NodeStatus) (changed bool) {
	status = spec.NewNodeStatus(status.GetUnhealthyReason(), status.GetCapabilities()).WithNetwork(status.GetNetwork())
	if status.EqualVT(node.Status()) {
		return false
	}
	node = s.editNode(node.ID)
	if status.GetUnhealthyReason() != "" || spec.FindMissingCapability(status.GetCapabilities(), node.Capabilities) != "" {
		s.removeNodeReservations(node) // a node that only gains capabilities, as in an upgrade, keeps them
	}
	s.setUnhealthyReason(node, status.GetUnhealthyReason())
	s.setCapabilities(node, status.GetCapabilities())
	node.Network = status.GetNetwork()
	return true
}

func (s *State) setUnhealthyReason(node *Node, reason string) {
	switch reason {
	case node.UnhealthyReason:
		return
	case "":
		s.recordEvent(node.newEvent(spec.Event_KIND_NODE_HEALTHY, ""))
	default:
		s.recordEvent(node.newEvent(spec.Event_KIND_NODE_UNHEALTHY, reason))
	}
	s.updateNodeCapacity(node, func() { node.UnhealthyReason = reason })
}

// setCapabilities also ends the containers that need a capability that node no longer has, as after
// a downgrade. Their tasks may not have been sent yet, and the agent would ignore the requirement.
func (s *State) setCapabilities(node *Node, capabilities []string) {
	for _, name := range node.Capabilities {
		if slices.Contains(capabilities, name) {
			continue
		}
		s.loseContainers(slices.DeleteFunc(slices.Clone(node.Slots), func(slot Slot) bool {
			c := s.containers.Get(slot.Container)
			return !slices.Contains(c.Task.GetCapabilities(), name) && !slices.Contains(s.Ask(c.Ask).Spec.Capabilities, name)
		}), "node "+node.Spec.Name+" no longer has the capability "+name)
		if name == spec.CapabilityFencing {
			s.stopFencedTasks(node)
		}
	}
	node.Capabilities = capabilities
}

// failTaskIfUnsupported ends the task that was just started in c, before any agent is sent it, if
// c's node lacks one of its capabilities.
func (s *State) failTaskIfUnsupported(c *Container) {
	node := s.Node(c.Node)
	if missing := spec.FindMissingCapability(node.Capabilities, c.Task.Capabilities); missing != "" {
		s.handleTaskExit(c.ID, spec.NewMissingCapabilityExit(node.Spec.Name, missing))
	}
}
