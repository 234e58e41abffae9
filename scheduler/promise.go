package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// An ask that reserves for its first grant is promised a latest start, if the deadlines
// give one. Backfill never delays the forecast start. The difference between the two is
// slack for shorter jobs that precede the holder in scheduling order: without it, they
// would wait for the holder to start and then to end.

// wideHolderFraction is the inverse of the fraction of a pool that makes a holder wide.
const wideHolderFraction = 10

// promiseStart promises a latest start to holder, which has just made reservations.
func (s *Scheduler) promiseStart(holder *ask) {
	if holder.Granted > 0 || holder.LatestStart != 0 || !s.state.HasDeadlines() {
		return
	}
	start, now := s.computeHolderForecast(holder).start, s.state.Now
	if start == fsm.Never || start <= now {
		return
	}
	// A start that is near is not worth postponing.
	if limit := s.state.TimeLimit(holder.Ask); limit != fsm.Never && start-now > stallTimeoutMs && !holder.owner.leaf.config.IsFIFO {
		start += limit / 2
	}
	promise := &record.PromiseStart{Ask: uint64(holder.id), LatestStartMs: start}
	s.executeDecision(&record.Command{Op: &record.Command_PromiseStart{PromiseStart: promise}})
}

// getPromiseExpiry returns when the promise to the ask has clearly failed. Containers take
// a while to stop, so that is later than the promised start.
func (a *ask) getPromiseExpiry() fsm.Time {
	if a.LatestStart == 0 {
		return immediately
	}
	return a.LatestStart + stallTimeoutMs
}

// mayUseSlack reports whether the ask may delay holder until its latest start.
func (s *Scheduler) mayUseSlack(a, holder *ask) bool {
	return holder.LatestStart != 0 && a.owner.leaf == holder.owner.leaf &&
		s.state.TimeLimit(a.Ask) < s.state.TimeLimit(holder.Ask) && a.order.waiting.Precedes(&holder.order.waiting)
}

// isBehindWideHolder reports whether the ask must not reserve until a wide holder with a
// promised start is served. The nodes that such a holder leaves are all that shorter jobs
// can run on, and further reservations would close them too.
func (a *ask) isBehindWideHolder() bool {
	return !a.HasLostMember && a.owner.leaf.wideHolders.containsFunc(func(holder *ask) bool {
		return holder != a && holder.pool == a.pool && holder.owner.Spec.Priority >= a.owner.Spec.Priority &&
			clampToOneUnit(holder.size).Equal(clampToOneUnit(a.size))
	})
}

// updateWideHolders records whether the ask is wide and has a promised start.
func (a *ask) updateWideHolders() {
	leaf := a.owner.leaf
	switch isMember := a.hasReservations && a.LatestStart != 0 && a.isWide(); {
	case isMember:
		leaf.wideHolders.add(a)
	case len(leaf.wideHolders) > 0 && leaf.wideHolders.contains(a):
		leaf.wideHolders.setMembership(a, false)
		leaf.behindWideHolder.wakeAll()
	}
}

func (a *ask) isWide() bool {
	return a.grantSize().DominantShare(a.pool.totalCapacity) >= resource.FullShare/wideHolderFraction
}
