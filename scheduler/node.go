package scheduler

import (
	"cmp"
	"iter"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/nodeindex"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// A node is the scheduler's view of an fsm.Node.
type node struct {
	*fsm.Node
	// Entry provides Free and Score. It is zero while the node is unschedulable or has
	// spec.MaxContainersPerNode containers.
	nodeindex.Entry
	memberships      []poolMembership
	membershipBuffer [1]poolMembership // backs memberships while the node is in one pool

	device string // see findDevice
	class  nodeClass

	// Copies from the last refresh.
	indexedSpec          *spec.Node
	indexedCapabilities  []string
	capacity             resource.Vector
	countsTowardCapacity bool
	reservationCount     int
	lastFreedAt          fsm.Time
	isSchedulable        bool

	// Only for a GPU node; see refreshGPUDemand.
	gpuContainers   []gpuContainer
	lastContainerID fsm.ContainerID

	visitedAtSeq uint64 // the last nodeIndex.visitSeq at which a search collected it

	wasResized      bool // since the last refresh
	areWindowsStale bool // it is in backfillIndex.staleNodes
	hasTerminating  bool // it is in nodeIndex.withTerminating

	forecast    *nodeForecast          // nil until it is first needed
	waiters     capacityWaitLists      // asks that wait for this node in particular
	noticeTimer rankheap.Element[node] // in timers.noticeDeadlines
}

// refreshNode updates n and its pools from stored, its current version in the state,
// and wakes the asks that could use it now.
func (s *Scheduler) refreshNode(n *node, stored *fsm.Node) {
	n.Node, s.nodes.unused[stored.ID] = stored, stored.Size.Sub(stored.Used)
	previous := n.Entry
	n.Entry = nodeindex.Entry{}
	if n.isSchedulable = n.Schedulable(); n.isSchedulable && len(n.Slots) < spec.MaxContainersPerNode {
		n.Entry = nodeindex.NewEntry(n.capacity.Sub(n.Used).Sub(n.Reserved), n.capacity, uint32(n.ID))
	}
	if n.class == gpuNode {
		s.nodes.refreshGPUDemand(n)
	}
	entryChanged := !previous.Equal(n.Entry)
	// A node can become more useful to an ask only if it is resized or becomes available,
	// or if a container or reservation on it ends. The last two count even if Free is
	// unchanged, because they affect which reservations can be made or moved.
	mayHaveImproved := n.wasResized || n.lastFreedAt != n.FreedAt || n.ReservationCount < n.reservationCount ||
		entryChanged && (previous.Score == 0 || !n.Free.SubClamped(previous.Free).IsZero())
	if n.wasResized || previous.Score == 0 {
		s.overheadMasters.needsCheck = true
	}
	for _, membership := range n.memberships {
		if entryChanged {
			membership.pool.groups[n.class].updateLeaf(membership.leaf, n.Entry)
		}
		if mayHaveImproved {
			s.waits.signalFreeResources(membership.pool, n.Free)
		}
	}
	if mayHaveImproved {
		n.waiters.wakeIfFits(n.Free)
	}
	if n.lastFreedAt != n.FreedAt && n.FreedAt == s.state.Now {
		s.nodes.justFreed.add(s.state.Now, n)
	}
	if n.reservationCount > 0 {
		s.backfillIndex.invalidateNode(n) // updateForecasts does this only if it still has a holder
	}
	n.lastFreedAt, n.reservationCount, n.wasResized = n.FreedAt, n.ReservationCount, false

	if n.forecast != nil {
		n.forecast.isCurrent = false
	}
	for holder, isSatisfied := range s.reservationsOn(n) {
		s.forecasts.invalidateHolder(holder)
		if isSatisfied {
			holder.addSatisfiedNode(n)
			holder.wake()
		}
	}
	if n.TerminatingCount > 0 || n.hasTerminating {
		s.refreshTerminating(n)
	}
}

// refreshTerminating records whether n has containers that have a preemption notice or
// are stopping, and sets its timer to the earliest deadline of a notice.
func (s *Scheduler) refreshTerminating(n *node) {
	deadline := fsm.Never
	if n.TerminatingCount > 0 {
		for _, c := range s.containersOn(n, hasNotice) {
			deadline = min(deadline, c.Termination.Deadline)
		}
	}
	n.hasTerminating = n.TerminatingCount > 0
	s.nodes.withTerminating.setMembership(n, n.hasTerminating)
	s.timers.noticeDeadlines.set(&n.noticeTimer, n, int64(n.ID), deadline)
}

// containersOn yields the live containers on n whose slots pass filter, oldest first,
// each with its app.
func (s *Scheduler) containersOn(n *node, filter func(fsm.Slot) bool) iter.Seq2[*app, fsm.Container] {
	return func(yield func(*app, fsm.Container) bool) {
		for _, slot := range n.Slots {
			if filter(slot) {
				owner := s.apps.get(slot.App)
				if c, _ := s.state.Container(owner.App, slot.Container); !yield(owner, c) {
					return
				}
			}
		}
	}
}

// getUnused returns the resources of n that no container uses, whether reserved or not.
func (n *node) getUnused() resource.Vector { return n.capacity.Sub(n.Used) }

func compareNodeIDs(a, b *node) int { return cmp.Compare(a.ID, b.ID) }

func hasNotice(slot fsm.Slot) bool { return slot.HasPreemptionNotice }

func (n *node) isEmpty() bool { return len(n.Slots) == 0 }

func (n *node) countFreeDevices() int64 { return max(0, n.Free.Get(n.device)) }

func (n *node) isInPool(pool *nodePool) bool {
	return slices.ContainsFunc(n.memberships, func(m poolMembership) bool { return m.pool == pool })
}
