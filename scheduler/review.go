package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

// reviewIntervalMs is the period of reviews, which are due at its multiples.
const reviewIntervalMs = 1000

// nextReviewTime returns when the next review is due. That is fsm.Never if a review
// would have no effect, so that a cluster in which nothing changes writes no log entries.
func (s *Scheduler) nextReviewTime() fsm.Time {
	countsReReservations := s.state.ClusterVersion == fsm.Version1 && s.state.Root().ReservationCount > 0
	if !countsReReservations && s.timers.noticeDeadlines.isEmpty() && !s.preemptor.needsPass() {
		return fsm.Never
	}
	return (s.state.ReviewedAt + reviewIntervalMs) / reviewIntervalMs * reviewIntervalMs
}

// runTimedWork runs the review if it is due, and a preemption pass if the review needs
// one or a preemption notice has expired. It reports whether it ran either.
func (s *Scheduler) runTimedWork() bool {
	isReviewDue := s.nextReviewTime() <= s.state.Now
	hasExpiredNotice := s.timers.noticeDeadlines.nextExpiry() <= s.state.Now
	// The Review command resets the state that needsPass reads, so this comes first.
	needsPreemptionPass := hasExpiredNotice || isReviewDue && s.preemptor.needsPass()
	if isReviewDue {
		s.executeDecision(&record.Command{Op: &record.Command_Review{Review: &record.Review{}}})
		s.recordLocalityMisses()
	}
	if needsPreemptionPass {
		s.preemptor.runPass(isReviewDue)
	}
	return isReviewDue || hasExpiredNotice
}

// recordLocalityMisses counts a missed opportunity for each ask that could be granted
// if it were not in its locality wait.
func (s *Scheduler) recordLocalityMisses() {
	for _, a := range sortMembers(s.waits.inLocalityWait, getAskID) {
		if a.locality.level != anyNode && a.checkLimits(a.grantSize()) == nil && a.pool.findBest(a.size, a.allowsNode) != nil {
			miss := &record.RecordLocalityMiss{Ask: uint64(a.id)}
			s.executeDecision(&record.Command{Op: &record.Command_RecordLocalityMiss{RecordLocalityMiss: miss}})
		}
		s.updateLocalityLevel(a) // removes the ask from inLocalityWait if its wait is over
	}
}
