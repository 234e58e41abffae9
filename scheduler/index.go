package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// An index is everything that a Scheduler derives from the state. It is rebuilt when
// the queue configuration or a node's spec changes, or a node is removed, and is otherwise
// updated incrementally from fsm.Changes.
//
// The types queue, app, ask and node each embed a pointer to their fsm counterpart,
// which is where their exported fields come from. The state may modify that object in
// place, so they keep copies of the fields whose changes they must detect.
type index struct {
	capacity      resource.Vector // of the cluster, as used by the limits and sort keys
	liveNodeCount int
	changeSetSeq  uint64 // from 1, and incremented by each applyChanges

	apps        idTable[fsm.AppID, app]
	asks        idTable[fsm.AskID, ask]
	sizeClasses sizeClasses

	queues        queueTree
	admission     admissionIndex
	nodes         nodeIndex
	waits         waitSets
	timers        timers
	forecasts     forecasts
	backfillIndex backfillIndex
	slotBounds    slotBounds
	preemptor     preemptor

	overheadMasters overheadMasters
}

// syncIndex brings the index up to date with the state's clock, and with the commands
// that others have executed since the last call.
func (s *Scheduler) syncIndex() {
	changes := s.state.TakeChanges()
	if s.index == nil || changes.QueuesChanged {
		s.rebuildIndex()
		return
	}
	changes.Apps, changes.Asks, changes.Nodes = sortUnique(changes.Apps), sortUnique(changes.Asks), sortUnique(changes.Nodes)
	s.nodes.expireFreedNodes()
	capacityChange := s.nodes.syncCapacities(changes.Nodes)
	if capacityChange.needsRebuild {
		s.rebuildIndex()
		return
	}
	needsRescale := capacityChange != nodeCapacityChange{} || s.liveNodeCount != s.state.LiveNodeCount
	s.capacity, s.liveNodeCount = s.state.Capacity, s.state.LiveNodeCount
	s.applyChanges(changes)
	if needsRescale {
		s.rescale(capacityChange)
	}
	s.applyLastUntimedApps()
	s.handleExpiredTimers()
}

// applyChanges refreshes the objects that changes lists. Apps go first because asks
// refer to them, and nodes go last because their reservations refer to asks.
func (s *Scheduler) applyChanges(changes fsm.Changes) {
	s.changeSetSeq++
	s.waits.anyChange.wakeAll()
	for _, id := range changes.Apps {
		s.refreshApp(id)
	}
	for _, target := range changes.MoveTargets {
		s.refreshMoveTarget(target)
	}
	for _, id := range changes.Asks {
		s.refreshAsk(id)
	}
	for _, id := range changes.Nodes {
		s.refreshNode(s.nodes.byID[id], s.state.Node(id))
	}
	s.preemptor.recordEndedContainers(changes.Ended)
	// A decision changes the queue tree only if it ends the last container of a draining
	// queue, and the capacity only if it ends a container with borrowed resources.
	if changes.QueuesChanged || !s.state.Capacity.Equal(s.capacity) {
		s.rebuildIndex()
	}
}

// rebuildIndex replaces the index with a new one, in which every waiting ask is runnable.
func (s *Scheduler) rebuildIndex() {
	s.index = &index{capacity: s.state.Capacity, liveNodeCount: s.state.LiveNodeCount, changeSetSeq: 1}
	s.queues.init(s.state, s.capacity)
	s.admission.leavesWithCandidates = set[*queue]{}
	s.nodes.init(s.state)
	s.waits.init()
	s.forecasts.init()
	s.overheadMasters.init()
	s.preemptor = preemptor{scheduler: s, state: s.state, nodes: &s.nodes}
	for app := range s.state.Apps() {
		s.refreshApp(app.ID)
	}
	for ask := range s.state.Asks() {
		s.refreshAsk(ask.ID)
	}
	for _, n := range s.nodes.all.nodes {
		s.refreshNode(n, n.Node)
	}
}

// sortUnique sorts ids in place and removes duplicates.
func sortUnique[ID cmp.Ordered](ids []ID) []ID {
	slices.Sort(ids)
	return slices.Compact(ids)
}
