package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// findNodesForGang returns the ID of a node for each pending container of gang, or nil
// if they do not all fit. It uses satisfied reservations first, and then free resources.
func (s *Scheduler) findNodesForGang(gang *ask) (nodeIDs []uint32) {
	gang.satisfiedNodes = slices.DeleteFunc(gang.satisfiedNodes, func(id fsm.NodeID) bool {
		satisfiedCount := s.countSatisfiedReservations(gang, s.nodes.byID[id])
		for range satisfiedCount {
			nodeIDs = append(nodeIDs, uint32(id))
		}
		return satisfiedCount == 0
	})
	if int64(len(nodeIDs)) >= gang.containersPerGrant {
		return nodeIDs[:gang.containersPerGrant]
	}
	slots, isEnough := s.nodes.gangCandidates.collect(&s.nodes, gang, gang.containersPerGrant-int64(len(nodeIDs)))
	if s.stepCount += len(slots) / visitsPerStep; !isEnough {
		return nil
	}
	return gang.assignPacked(nodeIDs, slots, gang.containersPerGrant)
}

// countFreeSlots returns how many containers of the ask fit in the free resources of n.
func (a *ask) countFreeSlots(n *node) int64 {
	return max(0, min(a.size.CountIn(n.Free), int64(spec.MaxContainersPerNode-len(n.Slots)-len(n.HeldReservations))))
}

// strandsGPUsOn reports whether nodes of class have GPUs that the ask does not use.
func (a *ask) strandsGPUsOn(class nodeClass) bool {
	return class == gpuNode && a.size.Get(resource.GPU) == 0
}
