package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A backfillIndex bounds, for each size class and reserved node, the deadline of a container
// that can be backfilled there. It lets a search reject most asks without visiting a node,
// and never affects a decision.
type backfillIndex struct {
	classes    []classWindows // parallel to index.sizeClasses
	staleNodes []*node
}

// A backfillWindow is the latest deadline with which a container can pass the reservations
// of other asks on a node. It is zero if the container does not fit in the unused resources,
// or if no holder there is passable.
type backfillWindow struct {
	ordinary fsm.Time
	favored  fsm.Time // if every holder favors its ask; see isFavoredBy
}

func (w backfillWindow) admits(deadline fsm.Time, isFavored bool) bool {
	return deadline <= w.ordinary || isFavored && deadline <= w.favored
}

// classWindows has the windows of one size class.
type classWindows struct {
	minSize        resource.Vector
	byNodeID       []backfillWindow
	longest        backfillWindow // the maximum of each field
	isLongestStale bool
}

func (x *backfillIndex) invalidateNode(n *node) {
	if !n.areWindowsStale {
		n.areWindowsStale, x.staleNodes = true, append(x.staleNodes, n)
	}
}

// updateBackfillIndex must be called after updateForecasts.
func (s *Scheduler) updateBackfillIndex() {
	x := &s.backfillIndex
	x.classes = append(x.classes, make([]classWindows, len(s.sizeClasses)-len(x.classes))...)
	for i := range x.classes {
		class, nodes := &x.classes[i], x.staleNodes
		if minSize := s.sizeClasses[i].minSize; class.byNodeID == nil || !minSize.Equal(class.minSize) {
			class.minSize, nodes = minSize, s.nodes.all.nodes
		}
		class.byNodeID = append(class.byNodeID, make([]backfillWindow, len(s.nodes.byID)-len(class.byNodeID))...)
		for _, n := range nodes {
			class.setWindow(n.ID, s.computeWindow(n, class.minSize))
		}
		class.updateLongest()
		s.stepCount += len(nodes) / visitsPerStep
	}
	for _, n := range x.staleNodes {
		n.areWindowsStale = false
	}
	x.staleNodes = x.staleNodes[:0]
}

func (c *classWindows) setWindow(id fsm.NodeID, window backfillWindow) {
	if c.byNodeID[id] != window {
		c.byNodeID[id], c.isLongestStale = window, true
	}
}

func (c *classWindows) updateLongest() {
	if !c.isLongestStale {
		return
	}
	var longest backfillWindow
	for _, window := range c.byNodeID {
		longest = backfillWindow{max(longest.ordinary, window.ordinary), max(longest.favored, window.favored)}
	}
	c.longest, c.isLongestStale = longest, false
}

// computeWindow returns the window on n for a container of size. It is the inverse of
// backfillSearch.countSlots.
func (s *Scheduler) computeWindow(n *node, size resource.Vector) backfillWindow {
	if !n.isSchedulable || !size.FitsIn(n.getUnused()) || !s.isReservedByAny(n, s.forecasts.passableHolders) {
		return backfillWindow{}
	}
	f := s.getNodeForecast(n)
	findLatestDeadline := func(isFavored bool) fsm.Time {
		latest, reserved := fsm.Never, resource.Vector{}
		for _, r := range f.reservations {
			reserved = reserved.Add(r.holder.size)
			neededAt := r.extendTimeNeeded(r.holder.computeTimeNeeded(s.state.Now, isFavored))
			if neededAt < latest && !size.FitsIn(f.getUnusedAt(neededAt).Sub(reserved)) {
				latest = neededAt
			}
		}
		return max(latest, immediately+1) // not zero, because the container fits
	}
	return backfillWindow{findLatestDeadline(false), findLatestDeadline(true)}
}

func (s *Scheduler) isReservedByAny(n *node, holders set[*ask]) bool {
	return slices.ContainsFunc(n.HeldReservations, func(r fsm.Reservation) bool { return holders.contains(s.asks.get(r.Ask)) })
}

// findNextNode returns the lowest ID, from firstID on, of a node whose window admits deadline.
func (c *classWindows) findNextNode(firstID fsm.NodeID, deadline fsm.Time, isFavored bool) (id fsm.NodeID, found bool) {
	if c.longest.admits(deadline, isFavored) {
		for i, window := range c.byNodeID[firstID:] {
			if window.admits(deadline, isFavored) {
				return firstID + fsm.NodeID(i), true
			}
		}
	}
	return 0, false
}
