package scheduler

import (
	"cmp"
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// overheadDivisor divides a node's memory to give its allowance for overhead masters.
const overheadDivisor = 8

// overheadMasters indexes the masters that are node overhead; see spec.Master.Overhead. Their asks
// have no size, so they are outside the scheduling order. They are bounded instead by each node's
// allowance, against which their memory limits count. A user's first may exceed it, so
// that other users' masters cannot starve it.
type overheadMasters struct {
	pending      set[*ask]
	running      map[*ask]overheadPlacement
	memoryByNode map[fsm.NodeID]int64
	countByUser  map[string]int // by name, so that moving an app does not renew the exemption
	needsCheck   bool           // one of pending may have become grantable
}

type overheadPlacement struct {
	node fsm.NodeID
	user string
}

func (x *overheadMasters) init() {
	*x = overheadMasters{
		pending: set[*ask]{}, running: map[*ask]overheadPlacement{},
		memoryByNode: map[fsm.NodeID]int64{}, countByUser: map[string]int{},
	}
}

func (a *ask) isOverhead() bool { return a.size.IsZero() }

func (a *ask) getMemoryLimit() int64 { return a.indexedSpec.Resources.Memory }

// updateAsk must be called when the ask of an overhead master has changed, and after it is removed.
func (x *overheadMasters) updateAsk(a *ask) {
	if placement, wasRunning := x.running[a]; wasRunning {
		delete(x.running, a)
		x.memoryByNode[placement.node] -= a.getMemoryLimit()
		if x.countByUser[placement.user]--; x.countByUser[placement.user] == 0 {
			delete(x.countByUser, placement.user)
		}
	}
	if a.Ask != nil && a.owner.Master != 0 {
		x.running[a] = overheadPlacement{a.owner.masterContainer.Node, a.owner.User}
		x.memoryByNode[a.owner.masterContainer.Node] += a.getMemoryLimit()
		x.countByUser[a.owner.User]++
	}
	x.pending.setMembership(a, a.Ask != nil && a.Pending() > 0 && a.checkEligibility() == eligible)
	x.needsCheck = true
}

// getAllowance returns the unused allowance of n, which is negative once it is exceeded.
func (x *overheadMasters) getAllowance(n *node) int64 {
	return n.Size.Memory/overheadDivisor - x.memoryByNode[n.ID]
}

// findNode returns the node with the most unused allowance among those that the ask may use, or nil.
func (x *overheadMasters) findNode(a *ask) (best *node) {
	for _, n := range a.pool.nodes {
		if canRunOverhead(n) && a.getMemoryLimit() <= n.Size.Memory && a.allowsNode(n) &&
			(best == nil || cmp.Or(cmp.Compare(x.getAllowance(n), x.getAllowance(best)), cmp.Compare(best.ID, n.ID)) > 0) {
			best = n
		}
	}
	if best == nil || !x.isWithinAllowance(a, x.getAllowance(best)) {
		return nil
	}
	return best
}

func (x *overheadMasters) isWithinAllowance(a *ask, allowance int64) bool {
	return a.getMemoryLimit() <= allowance || x.countByUser[a.owner.User] == 0
}

func canRunOverhead(n *node) bool { return n.Schedulable() && len(n.Slots) < spec.MaxContainersPerNode }

// stepOverheadMasters grants the pending overhead master with the highest priority, and then the oldest,
// among those that have a node. It reports whether there was one.
func (s *Scheduler) stepOverheadMasters() bool {
	x := &s.overheadMasters
	if !x.needsCheck || len(x.pending) == 0 {
		return false
	}
	x.needsCheck = false
	var maxAllowance int64 // saves a search for each ask when the allowances are used up
	for _, n := range s.nodes.all.nodes {
		if canRunOverhead(n) {
			maxAllowance = max(maxAllowance, x.getAllowance(n))
		}
	}
	s.stepCount += len(s.nodes.all.nodes) / visitsPerStep
	var first *ask
	var firstNode *node
	for a := range x.pending {
		if (first == nil || a.owner.fifoKey.Compare(first.owner.fifoKey) < 0) && x.isWithinAllowance(a, maxAllowance) {
			if n := x.findNode(a); n != nil {
				first, firstNode = a, n
			}
		}
	}
	if first != nil {
		s.grantContainers(first, []uint32{uint32(firstNode.ID)})
	}
	return first != nil
}

func (s *Scheduler) explainOverheadMaster(a *ask) string {
	if s.overheadMasters.findNode(a) != nil {
		return "resources are available, and it is about to be granted"
	}
	return fmt.Sprintf("no ready node that it may use has %s left for the masters of gangs, which get 1/%d of each node's memory",
		resource.Describe(resource.Memory, a.getMemoryLimit()), overheadDivisor)
}
