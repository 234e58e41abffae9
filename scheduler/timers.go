package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// timers holds the times at which a decision can become due without any command, apart
// from the periodic review. They are times on the cluster's clock, and nothing fires by
// itself: NextPlanTime reports the earliest, and Plan handles those that have expired.
type timers struct {
	localityWaits   timerHeap[ask]  // when each ask's locality level next changes
	holderWaits     timerHeap[ask]  // see updateHolderTimer
	stalls          timerHeap[ask]  // when each holder of reservations starts to lend
	overdueAsks     timerHeap[ask]  // when each wide ask becomes overdue
	timeLimitRanks  timerHeap[app]  // when each app stops being ordered by its time limit
	noticeDeadlines timerHeap[node] // the earliest deadline of a preemption notice on each node
}

func (t *timers) nextExpiry() fsm.Time {
	return min(t.localityWaits.nextExpiry(), t.holderWaits.nextExpiry(), t.stalls.nextExpiry(),
		t.overdueAsks.nextExpiry(), t.timeLimitRanks.nextExpiry(), t.noticeDeadlines.nextExpiry())
}

// handleExpiredTimers updates what depends on the timers that have expired, apart from
// noticeDeadlines, which need a preemption pass.
func (s *Scheduler) handleExpiredTimers() {
	t, now := &s.timers, s.state.Now
	for t.localityWaits.nextExpiry() <= now {
		s.refreshAsk(t.localityWaits.first().id)
	}
	for t.holderWaits.nextExpiry() <= now {
		s.refreshAsk(t.holderWaits.first().id)
	}
	for t.stalls.nextExpiry() <= now {
		s.forecasts.invalidateHolder(t.stalls.first())
		s.updateForecasts()
	}
	for t.overdueAsks.nextExpiry() <= now {
		s.updateOverdue(t.overdueAsks.first())
	}
	for t.timeLimitRanks.nextExpiry() <= now {
		s.clearTimeLimitRank(t.timeLimitRanks.first())
	}
}

// A timerHeap orders items by expiry time.
type timerHeap[T any] struct{ root rankheap.Element[T] }

// set sets the timer of item to expiry, or cancels it if expiry is fsm.Never. timer is
// storage that item owns, initially zero. id must be unique in the heap, and breaks ties.
func (h *timerHeap[T]) set(timer *rankheap.Element[T], item *T, id int64, expiry fsm.Time) {
	if timer.Item() == nil {
		*timer = h.root.NewChild(item)
	}
	timer.SetKey(rankheap.Key{First: expiry, ID: id})
	timer.SetEnqueued(expiry != fsm.Never)
}

// setLazily is set for a timer that most items never need. *timer is nil until it is first set.
func (h *timerHeap[T]) setLazily(timer **rankheap.Element[T], item *T, id int64, expiry fsm.Time) {
	if *timer == nil && expiry != fsm.Never {
		*timer = &rankheap.Element[T]{}
	}
	if *timer != nil {
		h.set(*timer, item, id, expiry)
	}
}

func (h *timerHeap[T]) isEmpty() bool { return h.root.IsEmpty() }

// first returns the item that expires first. h must not be empty.
func (h *timerHeap[T]) first() *T { return h.root.First().Item() }

// nextExpiry returns the earliest expiry time, or fsm.Never.
func (h *timerHeap[T]) nextExpiry() fsm.Time {
	if h.root.IsEmpty() {
		return fsm.Never
	}
	return h.root.First().Key().First
}
