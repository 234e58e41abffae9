package fsm

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Node is a worker machine.
type Node struct {
	ID            NodeID
	Spec          *spec.Node
	Incarnation   string // changes when the agent may have lost track of its tasks
	State         spec.NodeState
	DrainDeadline Time   // when its containers are preempted; Never unless draining
	FreedAt       Time   // when a container on it last ended
	ProgressAt    Time   // see recordProgress; equal to FreedAt at Version1, which does not store it
	Restored      bool   // its agent has not registered since PrepareForRestore
	removalSeq    uint64 // the seq of the event of its removal, or 0; see Removed

	// As its agent last reported them.
	UnhealthyReason string
	Capabilities    []string          // sorted; immutable
	Network         *spec.NodeNetwork // immutable; may be nil

	// Size is the node's own capacity: the amount that its agent registered, or the last Resize. It
	// may shrink below Used, but a grant never raises Used above Capacity.
	Size     resource.Vector
	Borrowed resource.Vector // taken from offers by its live containers
	offer    *offer          // non-nil only while an entry is being applied

	Usage
	Slots            []Slot        // its live containers, in ID order
	TerminatingCount int           // slots that have a preemption notice or are stopping
	HeldReservations []Reservation // sorted by compareReservationPriority
}

// A Slot is the per-node summary of a live container, from which the agent's orders are derived.
type Slot struct {
	App                 AppID
	Container           ContainerID
	TaskNumber          uint32 // number of the running task, or 0 if idle
	HasPreemptionNotice bool
	Stopping            bool
}

// Copy implements [cowtable.Copier].
func (n *Node) Copy() *Node {
	c := *n
	c.Slots, c.HeldReservations = slices.Clone(n.Slots), slices.Clone(n.HeldReservations)
	return &c
}

// Capacity returns the node's size plus its borrowed resources and the rest of any open offer.
func (n *Node) Capacity() resource.Vector {
	capacity := n.Size.Add(n.Borrowed)
	if n.offer != nil {
		capacity = capacity.Add(n.offer.remaining)
	}
	return capacity
}

// Draining reports whether the node has a drain deadline.
func (n *Node) Draining() bool { return n.DrainDeadline != Never }

// Schedulable reports whether the node accepts new containers and reservations.
func (n *Node) Schedulable() bool {
	return n.State == spec.NodeState_NODE_STATE_READY && !n.Draining() && n.Healthy()
}

// CountsTowardCapacity reports whether the node is included in State.Capacity. A silent node is,
// because it soon becomes ready or lost. An unhealthy one is not, because nothing bounds how long a
// gang would hold other nodes while it waits for that one.
func (n *Node) CountsTowardCapacity() bool {
	return n.State != spec.NodeState_NODE_STATE_LOST && !n.Draining() && n.Healthy()
}

// slotIndex returns the index in n.Slots at which container id is, or would be inserted.
func (n *Node) slotIndex(id ContainerID) int {
	i, _ := slices.BinarySearchFunc(n.Slots, id, func(slot Slot, id ContainerID) int { return cmp.Compare(slot.Container, id) })
	return i
}

func newSlot(c *Container) Slot {
	slot := Slot{App: c.App, Container: c.ID, HasPreemptionNotice: c.HasPreemptionNotice(), Stopping: c.Stopping()}
	if c.Task != nil {
		slot.TaskNumber = c.TaskCount
	}
	return slot
}

// updateSlot refreshes the slot of the live container c.
func (s *State) updateSlot(c *Container) {
	n := s.editNode(c.Node)
	slot := &n.Slots[n.slotIndex(c.ID)]
	n.TerminatingCount -= slot.terminatingCount()
	*slot = newSlot(c)
	n.TerminatingCount += slot.terminatingCount()
}

func (n *Node) addSlot(slot Slot) {
	n.Slots = append(n.Slots, slot)
	n.TerminatingCount += slot.terminatingCount()
}

func (n *Node) removeSlot(id ContainerID) {
	i := n.slotIndex(id)
	n.TerminatingCount -= n.Slots[i].terminatingCount()
	n.Slots = slices.Delete(n.Slots, i, i+1)
}

// terminatingCount returns the slot's contribution, 1 or 0, to Node.TerminatingCount.
func (s Slot) terminatingCount() int {
	if s.HasPreemptionNotice || s.Stopping {
		return 1
	}
	return 0
}

// updateNodeCapacity calls mutate, which may change node's capacity, state, health or drain deadline,
// and adjusts s.Capacity and s.LiveNodeCount to match.
func (s *State) updateNodeCapacity(node *Node, mutate func()) {
	s.adjustClusterTotals(node, resource.Vector.Sub, -1)
	mutate()
	s.adjustClusterTotals(node, resource.Vector.Add, +1)
}

// adjustClusterTotals adds node to s.Capacity and s.LiveNodeCount (Vector.Add, +1), or removes it
// (Vector.Sub, -1).
func (s *State) adjustClusterTotals(node *Node, combine func(a, b resource.Vector) resource.Vector, sign int) {
	if node.CountsTowardCapacity() {
		s.Capacity = combine(s.Capacity, node.Capacity())
	}
	if node.State != spec.NodeState_NODE_STATE_LOST {
		s.LiveNodeCount += sign
	}
}

// addNode adds an unregistered node for the agent with the given name and incarnation.
func (s *State) addNode(name, incarnation string) (*Node, error) {
	tombstone := s.findTombstone(name)
	switch {
	case s.nodes.Len() >= spec.MaxNodes && len(slices.Collect(s.Nodes())) >= spec.MaxNodes:
		return nil, rejectf(LimitExceeded, "the cluster has reached its limit of %d nodes; delete lost ones with `bobbin node remove`", spec.MaxNodes)
	case tombstone == nil:
		s.lastIDs.node++
		node := new(newUnregisteredNode(s.lastIDs.node))
		s.nodes.Add(node.ID, node)
		s.nodeIDsByName.Set(name, node.ID)
		return node, nil
	case incarnation != "" && incarnation == tombstone.Incarnation:
		return nil, rejectf(FailedPrecondition, "node %s was removed from the cluster; to let this agent join again, run `bobbin node add %[1]s`", name)
	}
	node := s.editNode(tombstone.ID)
	*node = newUnregisteredNode(node.ID)
	return node, nil
}

func (s *State) applyRegister(command *record.Register, result *Result) error {
	node := s.NodeByName(command.Node.Name)
	if node == nil {
		var err error
		if node, err = s.addNode(command.Node.Name, command.Incarnation); err != nil {
			return err
		}
	}
	result.ID = uint64(node.ID)
	if node.State == spec.NodeState_NODE_STATE_READY && node.Incarnation == command.Incarnation && node.Spec.EqualVT(command.Node) && !node.Restored {
		if !s.setNodeStatus(node, command.Status) {
			return errNoChange
		}
		return nil
	}

	node = s.editNode(node.ID)
	s.removeNodeReservations(node)
	previousContainerCount := node.ContainerCount
	if node.Incarnation != command.Incarnation {
		s.loseContainers(slices.Clone(node.Slots), "node "+command.Node.Name+" was restarted")
	}
	if node.Restored {
		node.Restored = false
		s.loseContainers(slotsWithUnknownTasks(node, command.Known), "its task ended after the state was saved from which the cluster was restored")
	}
	s.updateNodeCapacity(node, func() {
		// A resize survives reconnection, but not a change in the capacity that the agent reports.
		if !node.Spec.GetCapacity().EqualVT(command.Node.Capacity) {
			node.Size = command.Node.Capacity.Vector()
		}
		node.Spec, node.Incarnation, node.State = command.Node, command.Incarnation, spec.NodeState_NODE_STATE_READY
	})
	s.recordNodeJoinedEvent(node, previousContainerCount-node.ContainerCount)
	s.setNodeStatus(node, command.Status)
	return nil
}

func (s *State) applySetNodeState(command *record.SetNodeState) error {
	node, err := s.findNodeByID(command.Node)
	switch {
	case err != nil:
		return err
	case spec.NodeState_name[int32(command.State)] == "":
		return rejectf(InvalidArgument, "unknown node state %d", command.State)
	case node.State == command.State:
		return errNoChange
	case node.State == spec.NodeState_NODE_STATE_LOST:
		return rejectf(FailedPrecondition, "node %s is lost, and must register again", node.Spec.Name)
	}
	node = s.editNode(node.ID)
	s.recordNodeStateEvent(node, command.State)
	s.removeNodeReservations(node)
	if command.State == spec.NodeState_NODE_STATE_LOST {
		s.loseContainers(slices.Clone(node.Slots), "node "+node.Spec.Name+" was lost")
	}
	s.updateNodeCapacity(node, func() { node.State = command.State })
	return nil
}

// loseContainers ends the containers in slots as lost, without waiting for their agent.
func (s *State) loseContainers(slots []Slot, message string) {
	for _, slot := range slots {
		c := s.containers.Edit(slot.Container)
		if c == nil || c.Ended {
			continue // it ended with its master, which was lost earlier in this loop
		}
		report := &spec.Report{Outcome: spec.Outcome_OUTCOME_LOST, Message: message}
		if c.keepsOutcomeIfLost() {
			report.Outcome, report.Message = c.Termination.Outcome, c.Termination.Message
		}
		if c.Task != nil {
			report.Exit = &spec.Exit{Cause: spec.Exit_CAUSE_LOST}
			recordChange(c.Node, &s.changes.NodesWithOrders)
		}
		s.endContainer(s.editApp(c.App), c, report)
	}
}

func (s *State) applyResize(command *record.Resize, result *Result) error {
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	size := command.Capacity.Vector()
	result.Resources = size
	if size.Equal(node.Size) {
		return errNoChange
	}
	node = s.editNode(node.ID)
	if !node.Reserved.FitsIn(size) {
		s.removeNodeReservations(node)
	}
	s.recordCallerEvent(node.newEvent(spec.Event_KIND_NODE_RESIZED, "from "+node.Size.String()+" to "+size.String()))
	s.updateNodeCapacity(node, func() { node.Size = size })
	return nil
}

func (s *State) applyDrain(command *record.Drain) error {
	node, err := s.findNodeByID(command.Node)
	if err != nil {
		return err
	}
	deadline := Never
	if command.GraceMs != nil {
		deadline = s.Now + command.GetGraceMs()
	}
	if deadline == node.DrainDeadline {
		return errNoChange
	}
	node = s.editNode(node.ID)
	s.removeNodeReservations(node)
	s.updateNodeCapacity(node, func() { node.DrainDeadline = deadline })
	s.recordDrainEvent(node, command)

	var termination *PendingTermination
	if node.Draining() {
		termination = &PendingTermination{Deadline: deadline, Message: "node " + node.Spec.Name + " is drained"}
	}
	for _, slot := range node.Slots {
		if !slot.Stopping {
			s.setNotice(s.containers.Edit(slot.Container), termination)
		}
	}
	return nil
}
