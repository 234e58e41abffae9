package scheduler

import "github.com/bobbin-sched/bobbin/fsm"

// A wide ask runs only if it gets a turn to reserve. Apps with less usage, and users with
// less recent usage, could keep it from that turn forever, even with the cluster half idle.
// It therefore becomes overdue, which puts its app first in a fair leaf. A narrow ask needs
// no such rule, and with one, a user's long backlog would shut out everyone else.

// updateOverdue records whether the ask is overdue, and sets its timer.
func (s *Scheduler) updateOverdue(a *ask) {
	dueAt := fsm.Never
	if a.isWaiting && a.Granted == 0 && a.isWide() {
		dueAt = a.WaitingSince + maxOvertakenMs
	}
	if isOverdue := dueAt <= s.state.Now; isOverdue != a.isOverdue {
		if a.isOverdue = isOverdue; isOverdue {
			a.owner.overdueAskCount++
		} else {
			a.owner.overdueAskCount--
		}
		a.owner.updateSortKey(s.capacity)
		a.wake() // it may displace other reservations now
	}
	if a.isOverdue {
		dueAt = fsm.Never
	}
	s.timers.overdueAsks.setLazily(&a.overdueTimer, a, int64(a.id), dueAt)
}
