package scheduler

import "github.com/bobbin-sched/bobbin/fsm/resource"

// findNodesForGrant returns the ID of a node for each container in the next grant to the
// ask, or nil if the grant does not fit now. It prefers nodes on which a reservation of
// the ask is satisfied, and does not check limits. The result is valid until the next
// call.
func (s *Scheduler) findNodesForGrant(a *ask) []uint32 {
	if a.isGang {
		return s.findNodesForGang(a)
	}
	for ; len(a.satisfiedNodes) > 0; a.satisfiedNodes = a.satisfiedNodes[1:] {
		if id := a.satisfiedNodes[0]; s.countSatisfiedReservations(a, s.nodes.byID[id]) > 0 {
			return append(s.nodeIDBuffer[:0], uint32(id))
		}
	}
	if n := a.findBestNode(a.size, a.allowsNode); n != nil {
		return append(s.nodeIDBuffer[:0], uint32(s.packContainer(a, n).ID))
	}
	return nil
}

// findBestNode returns the best node on which required fits and that passes filter, or
// nil. It tries each locality level that the ask accepts now, closest first, and takes
// the least allocated node of the lowest class within a level. filter must imply
// a.allowsNode.
func (a *ask) findBestNode(required resource.Vector, filter func(*node) bool) (best *node) {
	keepIfBetter := func(n *node) {
		if n != nil && (best == nil || n.class < best.class || n.class == best.class && n.Score > best.Score) {
			best = n
		}
	}
	for _, n := range a.locality.nodes {
		if n.Score > 0 && required.FitsIn(n.Free) && filter(n) {
			keepIfBetter(n)
		}
	}
	if best == nil && a.locality.level >= rackLocal {
		for _, rack := range a.locality.racks {
			keepIfBetter(rack.findBest(required, filter))
		}
	}
	if best == nil && a.locality.level == anyNode {
		return a.pool.findBest(required, filter)
	}
	return best
}

// allowsNode reports whether n meets the hard constraints of the ask: require, avoid and
// capabilities.
func (a *ask) allowsNode(n *node) bool {
	for _, pool := range a.requiredPools {
		if !n.isInPool(pool) {
			return false
		}
	}
	return !a.avoidsNode(n)
}

func (a *ask) avoidsNode(n *node) bool {
	return a.avoidedNodes != nil && a.avoidedNodes.contains(n.Spec.Name)
}

// acceptsNodeNow reports whether the ask allows n and n is within its current locality
// level.
func (a *ask) acceptsNodeNow(n *node) bool {
	return a.allowsNode(n) && (a.locality.level == anyNode || a.locality.distanceTo(n) <= a.locality.level)
}

// subtractOwnMaster returns available minus the master of the ask's app, if that runs on
// n. The master ends only after its asks are granted, so waiting for its resources would
// be a deadlock.
func (a *ask) subtractOwnMaster(n *node, available resource.Vector) resource.Vector {
	if master := &a.owner.masterContainer; master.Node == n.ID && !a.Master {
		return available.Sub(master.Size)
	}
	return available
}

// clampToOneUnit returns the smallest positive amount of each resource in size. It fits
// on the nodes that have some free amount of all those resources, which are the nodes
// that an ask of that size may reserve.
func clampToOneUnit(size resource.Vector) resource.Vector {
	return size.Map(func(amount int64) int64 { return min(amount, 1) })
}
