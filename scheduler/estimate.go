package scheduler

import "github.com/bobbin-sched/bobbin/fsm"

// estimateStart returns when the ask will get its next grant if every container runs until
// its deadline and no other ask goes first, or fsm.Never if that is unknown. It is for
// display, and affects no decision.
func (s *Scheduler) estimateStart(a *ask) fsm.Time {
	if !a.isWaiting || a.preemptingCount > 0 || !s.state.HasDeadlines() || a.checkMasterLimits(countUsedAndReserved) != nil {
		return fsm.Never
	}
	var start fsm.Time
	if a.hasReservations {
		start = s.computeHolderForecast(a).start
	} else if start = s.estimateStartOnNodes(a); start != fsm.Never {
		start = max(start, s.computeQuotaForecast(a, func(quotaScope) bool { return true }, claim{}).start)
	}
	if start == immediately {
		return fsm.Never // it waits for something other than a container
	}
	return max(start, s.state.Now)
}

// estimateStartOnNodes returns when enough unreserved slots will be free for the next grant.
func (s *Scheduler) estimateStartOnNodes(a *ask) fsm.Time {
	var slots []reservableSlots
	for _, n := range a.pool.nodes {
		slots = s.appendReservableSlots(slots, a, n, fsm.Never)
	}
	if start, isEnough := findStartOfSlots(slots, a.containersPerGrant); isEnough {
		return start
	}
	return fsm.Never
}
