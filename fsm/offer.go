package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// An offer is resources that an external resource manager lends to a node. It is opened, used and
// closed within one log entry, so a failover never leaves one open. It is immutable.
type offer struct {
	total, remaining resource.Vector
}

func (s *State) applyOpenOffer(command *record.OpenOffer) error {
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	offered := command.Resources.Vector()
	if node.offer != nil {
		return rejectf(FailedPrecondition, "node %s already has an open offer", node.Spec.Name)
	}
	if err := spec.NewResources(node.Capacity().Add(offered)).Check(); err != nil {
		return rejectf(LimitExceeded, "the offer would take node %s over a resource limit: %w", node.Spec.Name, err)
	}
	node = s.editNode(node.ID)
	s.updateNodeCapacity(node, func() { node.offer = &offer{offered, offered} })
	return nil
}

func (s *State) applyCloseOffer(command *record.CloseOffer, result *Result) error {
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	if node.offer == nil {
		return rejectf(FailedPrecondition, "node %s has no open offer", node.Spec.Name)
	}
	node = s.editNode(node.ID)
	result.Resources = node.offer.total.Sub(node.offer.remaining)
	s.updateNodeCapacity(node, func() { node.offer = nil })
	return nil
}

// borrowFromOffer takes from the open offer the part of size that exceeds the node's own free
// resources, and returns it. It returns nil if nothing is borrowed.
func (n *Node) borrowFromOffer(size resource.Vector) *resource.Vector {
	if n.offer == nil {
		return nil
	}
	shortfall := n.Used.Add(size).SubClamped(n.Size.Add(n.Borrowed)).Min(size)
	if shortfall.IsZero() {
		return nil
	}
	n.offer = &offer{n.offer.total, n.offer.remaining.Sub(shortfall)}
	n.Borrowed = n.Borrowed.Add(shortfall)
	return new(shortfall)
}
