package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// Apps that tie in a fair leaf go by the shorter time limit, which cuts the mean wait. An
// app leaves that order, and goes first in order of arrival, once it is maxOvertakenMs old
// or a later app has no time limit. Long jobs therefore cannot starve, and apps with and
// without limits never overtake each other.

const maxOvertakenMs = 2 * 24 * 60 * 60 * 1000

// updateTimeLimitRank sets the field of the app's sort key that depends on its time limit.
// The caller must then update the sort key.
func (s *Scheduler) updateTimeLimitRank(a *app) {
	rank := a.LongestTimeLimit
	if rank == fsm.Never || a.leaf.config.IsFIFO || a.EligibleSince()+maxOvertakenMs <= s.state.Now || a.ID < s.state.Queue(a.leaf.ID).LastUntimedApp {
		rank = 0
	}
	s.setTimeLimitRank(a, rank)
}

func (s *Scheduler) setTimeLimitRank(a *app, rank int64) {
	if rank == a.timeLimitRank {
		return
	}
	expiry := fsm.Never
	if a.timeLimitRank = rank; rank != 0 {
		expiry = a.EligibleSince() + maxOvertakenMs
	}
	s.timers.timeLimitRanks.setLazily(&a.rankTimer, a, int64(a.ID), expiry)
	if a.rankElement == nil {
		a.rankElement = new(a.leaf.appsRankedByTimeLimit.NewChild(a))
		a.rankElement.SetKey(rankheap.Key{ID: int64(a.ID)})
	}
	a.rankElement.SetEnqueued(rank != 0)
}

// applyLastUntimedApps returns to the order of arrival the apps that are older than the
// LastUntimedApp of their leaf.
func (s *Scheduler) applyLastUntimedApps() {
	if s.timers.timeLimitRanks.isEmpty() {
		return
	}
	for _, q := range s.queues.all {
		for ranked := &q.appsRankedByTimeLimit; !ranked.IsEmpty() && ranked.First().Item().ID < s.state.Queue(q.ID).LastUntimedApp; {
			s.clearTimeLimitRank(ranked.First().Item())
		}
	}
}

func (s *Scheduler) clearTimeLimitRank(a *app) {
	s.setTimeLimitRank(a, 0)
	a.updateSortKey(s.capacity)
}
