package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// noProgress is the progress time of a reservation that has never made progress. A
// reservation makes progress when a container that preceded it ends on its node.
const noProgress fsm.Time = -1

// moveReservation moves a stalled reservation of holder to another node, and reports
// whether it did. It is for a holder that qualifies for an extra reservation, but is
// blocked by the reservation cap or a limit.
//
// The only targets are nodes on which a container has just ended, so in a cluster where
// nothing ends, nothing moves.
func (s *Scheduler) moveReservation(holder *ask) bool {
	if len(s.nodes.justFreed.itemsAt(s.state.Now)) == 0 {
		return false
	}
	stalled, progressAt, found := s.findStalledReservation(holder)
	if !found {
		return false
	}
	target := s.nodes.getJustFreedPool().findBest(clampToOneUnit(holder.size), func(n *node) bool {
		return n.ID != stalled.Node && holder.canReserve(n) && holder.acceptsNodeNow(n) &&
			(progressAt == noProgress || s.wouldFitIfReservedAt(holder, n, progressAt))
	})
	if target == nil {
		return false
	}
	s.releaseReservation(stalled)
	s.addReservation(&record.Reserve{Ask: uint64(holder.id), Node: uint32(target.ID), Moved: true})
	return true
}

// findStalledReservation returns the ordinary, unsatisfied reservation of holder that has
// been stalled longest, and the time of its last progress. A move counts as progress.
//
// A reservation that has never made progress is stalled at once. Any other has a timeout
// equal to the time that holder had already waited at its last progress. The timeout
// therefore grows until it exceeds the task durations on any node that does drain.
func (s *Scheduler) findStalledReservation(holder *ask) (stalled fsm.Reservation, stalledProgressAt fsm.Time, found bool) {
	start := fsm.Never
	if s.state.HasDeadlines() {
		start = s.computeHolderForecast(holder).start
	}
	for _, r := range holder.HeldReservations {
		if start != fsm.Never && s.getReservationForecast(r).start <= start {
			continue // moving it would delay a start that is known
		}
		n, progressAt := s.nodes.byID[r.Node], noProgress
		if r.Moved || n.ProgressAt > r.Since {
			progressAt = max(r.Since, n.ProgressAt)
		}
		isStalled := progressAt == noProgress || s.state.Now-progressAt > max(0, progressAt-holder.ServedAt)
		if isStalled && !r.Preempting && (!found || progressAt < stalledProgressAt) && s.countSatisfiedReservations(holder, n) == 0 {
			stalled, stalledProgressAt, found = r, progressAt, true
		}
	}
	return stalled, stalledProgressAt, found
}

// wouldFitIfReservedAt reports whether the ask would fit on n now if n had been granted
// no container since reservedAt. That distinguishes a node that drains from one on which
// short tasks run beside a long-running service.
func (s *Scheduler) wouldFitIfReservedAt(a *ask, n *node, reservedAt fsm.Time) bool {
	available := n.Size.Sub(n.Reserved)
	for _, c := range s.containersOn(n, func(fsm.Slot) bool { return true }) {
		if c.GrantedAt >= reservedAt {
			break
		}
		if available = available.Sub(c.Size); !a.size.FitsIn(available) {
			break
		}
	}
	return a.size.FitsIn(available)
}
