package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// The classes of holder, in the order in which they are served.
const (
	preemptingHolder int64 = iota
	regainingHolder
	reservationHolder
	quotaHolder
)

// isHolder reports whether the ask is served ahead of the scheduling order.
func (a *ask) isHolder() bool {
	return a.hasReservations || a.quotaHold != nil || a.isRegainingMember()
}

// updateHolder updates everything that is derived from the claims of the ask.
// reservations are its reservations, oldest first.
func (s *Scheduler) updateHolder(a *ask, reservations []fsm.Reservation) {
	if len(reservations) == 0 && a.QuotaHold == nil && !a.HasLostMember && !a.wasHolder {
		return // the usual case
	}
	var hold *fsm.QuotaHold
	if a.isWaiting {
		hold = a.QuotaHold
	}
	s.setQuotaHold(a, hold)
	a.hasReservations, a.preemptingCount = len(reservations) > 0, 0
	key := rankheap.Key{First: quotaHolder, ID: int64(a.id)}
	switch {
	case a.isRegainingMember():
		key.First, key.Second = regainingHolder, a.WaitingSince
	case a.hasReservations:
		key.First, key.ID = reservationHolder, int64(reservations[0].ID)
	case hold != nil:
		key.Second = hold.Since
	}
	for _, r := range slices.Backward(reservations) {
		if r.Preempting {
			a.preemptingCount++
			key = rankheap.Key{First: preemptingHolder, ID: int64(r.ID)}
		}
	}
	a.holderElement.SetKey(key)
	s.waits.preemptingAsks.setMembership(a, a.preemptingCount > 0)
	s.waits.regainingGangs.setMembership(a, a.isRegainingMember())
	s.forecasts.invalidateHolder(a)
	a.updateWideHolders()
	s.updateHolderTimer(a)
	a.wasHolder = a.isHolder()
}

// updateHolderTimer sets the next time at which the ask must be examined again because it
// has held its claims for longer.
func (s *Scheduler) updateHolderTimer(a *ask) {
	now, next := s.state.Now, fsm.Never
	switch {
	case a.quotaHold != nil:
		// The exact time at which it stalls can change with every container under the limit.
		next = now + stallTimeoutMs - (now-a.quotaHold.ProgressAt)%stallTimeoutMs
	case a.hasReservations:
		extraCount := max(1, int64(len(a.HeldReservations))-a.Pending()+1)
		for _, t := range [...]fsm.Time{s.findTimeOfExtraReservations(a, 1), s.findTimeOfExtraReservations(a, extraCount), a.getPromiseExpiry()} {
			if t > now {
				next = min(next, t)
			}
		}
	}
	s.timers.holderWaits.setLazily(&a.holderTimer, a, int64(a.id), next)
}
