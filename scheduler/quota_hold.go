package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// Quota under a max or a user_max is freed in small amounts, as a node's resources are.
// An ask that is next in line and that only such a limit blocks therefore holds the quota
// for its next grant; see fsm.QuotaHold. It is then served ahead of the scheduling order.

// holdQuotaOrWait handles an ask that has no reservations and whose next grant would
// exceed a limit. It makes or extends a quota hold that dates from since, or else dequeues
// the ask.
func (s *Scheduler) holdQuotaOrWait(a *ask, violation *limitViolation, since fsm.Time) {
	unit := clampToOneUnit(a.size)
	a.order.runnable.SetEnqueued(false)
	if violation.isHard() && !violation.scope.isCoveredBy(a.quotaHold) && s.state.ClusterVersion >= fsm.Version2 {
		// As with a reservation, there must be something to hold, under every limit and on
		// some node. Otherwise no other ask can take anything from this one.
		switch exhausted := a.checkLimits(unit); {
		case exhausted != nil:
			violation = exhausted
		case a.findBestNode(unit, a.allowsNode) == nil:
			a.joinCapacityWaitLists(partialFit, unit)
		default:
			hold := &record.HoldQuota{Ask: uint64(a.id), SinceMs: since}
			if a.quotaHold != nil {
				hold.SinceMs = a.quotaHold.Since
			}
			if violation.kind == queueMaxLimit {
				hold.Queue = uint32(violation.scope.queue.ID)
			}
			s.executeDecision(&record.Command{Op: &record.Command_HoldQuota{HoldQuota: hold}})
			return
		}
	}
	a.waitUntilBelowLimit(violation)
}

// setQuotaHold records the hold of the ask, or nil if it has none or is not waiting, and
// wakes the asks that the change may affect.
func (s *Scheduler) setQuotaHold(a *ask, hold *fsm.QuotaHold) {
	if a.quotaHold == nil && hold == nil {
		return
	}
	previous := a.quotaHold
	a.quotaHold, a.isQuotaForecastCurrent = hold, false
	s.waits.quotaHolders.setMembership(a, hold != nil)
	for scope := range a.owner.enclosingScopes() {
		tracker := scope.getTracker()
		if tracker.holders == nil {
			tracker.holders = set[*ask]{}
		}
		tracker.holders.setMembership(a, scope.isCoveredBy(hold))
		tracker.invalidateForecasts()
		tracker.belowLimit.wakeAll()
		if scope.isCoveredBy(previous) { // it has ended, or its gang may have shrunk
			scope.queue.order.runnable.SetBlocked(false)
			tracker.atLimit.wakeAll()
		}
	}
}

// canPassQuotaHold reports whether a backfill grant to the ask may use the quota of holder.
func (s *Scheduler) canPassQuotaHold(a, holder *ask) bool {
	// Like the exchange of reservations, this keeps a hold from overriding the order.
	if a.owner != holder.owner && s.wouldStillPrecede(a.owner, holder.owner, holder.grantSize()) {
		return true
	}
	f := s.getQuotaForecast(holder)
	return s.computeDeadline(a) <= f.getEarliestStart() || f.isStalled(s.state.Now) ||
		f.isBlockedByMasters && a.owner.Master != 0 && a.owner != holder.owner
}

// getQuotaForecast returns the forecast of the quota hold of holder.
func (s *Scheduler) getQuotaForecast(holder *ask) forecast {
	if !holder.isQuotaForecastCurrent {
		hold := holder.quotaHold
		isCovered := func(scope quotaScope) bool { return scope.isCoveredBy(hold) }
		f := s.computeQuotaForecast(holder, isCovered, claim{since: hold.Since, progressAt: hold.ProgressAt})
		if f.start == immediately {
			// It has its quota, and waits for nodes that it cannot reserve.
			f.start, f.stalledAt = fsm.Never, hold.ProgressAt+stallTimeoutMs
		}
		holder.quotaForecast, holder.isQuotaForecastCurrent = f, true
	}
	return holder.quotaForecast
}

// computeQuotaForecast returns when the next grant to the ask will be within each of its
// limits that passes filter. c gives the times of the claim.
func (s *Scheduler) computeQuotaForecast(a *ask, filter func(quotaScope) bool, c claim) forecast {
	result := forecast{start: immediately, stalledAt: fsm.Never}
	unlimited := a.size.Map(func(int64) int64 { return resource.Unlimited / 2 })
	for scope := range a.quotaScopes() {
		if filter(scope) {
			o := occupancy{scope.limits.Clamp(unlimited), scope.getUsage(countUsed), scope.getMasterUsage(), s.occupantsOf(scope)}
			c.size, c.preceding = a.grantSize(), scope.getReserved().Add(scope.sumHoldsAhead(a))
			f := o.computeForecast(c)
			result = forecast{
				start:              max(result.start, f.start),
				earliestStart:      max(result.earliestStart, f.getEarliestStart()),
				stalledAt:          min(result.stalledAt, f.stalledAt),
				isBlockedByMasters: result.isBlockedByMasters || f.isBlockedByMasters,
			}
		}
	}
	return result
}
