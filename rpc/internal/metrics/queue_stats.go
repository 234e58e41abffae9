package metrics

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// queueStats are container counts and maximum ages over a queue and its descendants. The state does
// not maintain them, because only scrapes need them.
type queueStats struct {
	idleCount    int
	noticedCount int     // containers that have a preemption notice
	pendingCount float64 // the sum could overflow an integer

	maxWaitMs, maxStarvationMs, maxReservationMs, maxIdleMs int64
}

func computeQueueStats(state *fsm.State, nowUnixMs int64) map[fsm.QueueID]*queueStats {
	statsByQueue := map[fsm.QueueID]*queueStats{}
	queues := slices.Collect(state.Queues())
	for _, queue := range queues {
		statsByQueue[queue.ID] = &queueStats{}
	}
	for app := range state.Apps() {
		if !app.Done() && !app.Blocked() {
			statsByQueue[app.Queue].addApp(state, app, nowUnixMs)
		}
	}
	for _, queue := range slices.Backward(queues[1:]) { // children before parents, excluding the root
		statsByQueue[queue.Parent].addChild(statsByQueue[queue.ID])
	}
	return statsByQueue
}

func (s *queueStats) addApp(state *fsm.State, app *fsm.App, nowUnixMs int64) {
	updateMaxAge := func(maxAgeMs *int64, since fsm.Time) {
		*maxAgeMs = max(*maxAgeMs, state.ComputeAgeMs(app, since, nowUnixMs))
	}
	if app.StarvedSince != fsm.Never {
		updateMaxAge(&s.maxStarvationMs, app.StarvedSince)
	}
	if app.State == spec.AppState_APP_STATE_QUEUED {
		updateMaxAge(&s.maxWaitMs, app.EligibleSince())
	}
	for ask := range state.AsksOf(app) {
		if ask.Pending() > 0 {
			s.pendingCount += float64(ask.Pending())
			updateMaxAge(&s.maxWaitMs, ask.ServedAt)
		}
		if len(ask.HeldReservations) > 0 {
			updateMaxAge(&s.maxReservationMs, ask.HeldReservations[0].Since)
		}
	}
	for container := range state.ContainersAfter(app, 0) {
		if container.HasPreemptionNotice() {
			s.noticedCount++
		}
		if container.Idle() {
			s.idleCount++
			updateMaxAge(&s.maxIdleMs, container.TaskChangedAt)
		}
	}
}

func (s *queueStats) addChild(child *queueStats) {
	s.idleCount += child.idleCount
	s.noticedCount += child.noticedCount
	s.pendingCount += child.pendingCount
	s.maxWaitMs = max(s.maxWaitMs, child.maxWaitMs)
	s.maxStarvationMs = max(s.maxStarvationMs, child.maxStarvationMs)
	s.maxReservationMs = max(s.maxReservationMs, child.maxReservationMs)
	s.maxIdleMs = max(s.maxIdleMs, child.maxIdleMs)
}
