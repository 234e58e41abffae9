package fsm

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// minNoticePeriodMs keeps a time limit notice ahead of its deadline when preemption_grace is 0.
const minNoticePeriodMs = 1000

// TimeLimit returns the time limit, in milliseconds, of a container granted to ask now, or Never if
// it would have none. Changes lists the ask whenever the result changes.
func (s *State) TimeLimit(ask *Ask) Time { return cmp.Or(ask.timeLimit, Never) }

// HasDeadlines reports whether any live container has a deadline.
func (s *State) HasDeadlines() bool { return s.deadlines.containerCount > 0 }

// NextTimeLimitAction returns when a container is next due its time limit notice or its stop, or Never.
func (s *State) NextTimeLimitAction() Time { return s.deadlines.nextExpiry() }

// FindDueTimeLimits returns up to maxCount containers for which EnforceTimeLimits is due, most
// overdue first.
func (s *State) FindDueTimeLimits(maxCount int) (containers []uint64) {
	for timer := range s.deadlines.allTimers() {
		if timer.expiry > s.Now || len(containers) == maxCount {
			break
		}
		containers = append(containers, uint64(timer.container))
	}
	return containers
}

// HasTimeLimitNotice reports whether the container's master has been told of its deadline, and the
// container is not yet stopping. That is independent of HasPreemptionNotice.
func (c *Container) HasTimeLimitNotice() bool { return c.hasDeadlineTimer() && c.noticeAt == 0 }

func (s *State) resolveTimeLimits(q *Queue) spec.TimeLimits {
	if q.ID == RootID {
		return spec.TimeLimits{}
	}
	return q.Spec.ResolveTimeLimits(s.Queue(q.Parent).TimeLimits)
}

// computeTimeLimit returns the value for ask.timeLimit. A managed master is exempt from its queue's
// limits, because it must outlive every container of its app.
func (s *State) computeTimeLimit(ask *Ask) Time {
	if q := s.Queue(s.App(ask.App).Queue); q != nil && !ask.Master {
		return q.TimeLimits.Apply(ask.Spec.TimeLimitMs)
	}
	return 0
}

// updateQueueTimeLimits recomputes the time limits of all queues and asks for a new configuration.
func (s *State) updateQueueTimeLimits() {
	changed := false
	for _, q := range slices.Collect(s.Queues()) {
		if limits := s.resolveTimeLimits(q); limits != q.TimeLimits {
			s.editQueue(q.ID).TimeLimits, changed = limits, true
		}
	}
	if changed {
		for app := range s.Apps() {
			s.updateAskTimeLimits(app)
		}
	}
}

func (s *State) updateAskTimeLimits(app *App) {
	for ask := range s.AsksOf(app) {
		if limit := s.computeTimeLimit(ask); limit != ask.timeLimit {
			s.editAsk(ask.ID).timeLimit = limit
		}
	}
}

// CheckTimeLimit returns a CommandError unless an ask in queue may specify limitMs. 0 means no limit.
func (s *State) CheckTimeLimit(queue *Queue, limitMs int64) error {
	if limitMs == 0 {
		return nil
	}
	if err := queue.TimeLimits.Check(limitMs, queue.Path); err != nil {
		return &CommandError{FailedPrecondition, err}
	}
	return s.RequireVersion(Version2, "a time limit")
}

// recordAppTimeLimit updates the fields by which the scheduler orders app, after a change to ask.
func (s *State) recordAppTimeLimit(app *App, ask *Ask) {
	if limit := s.TimeLimit(ask); limit > app.LongestTimeLimit && !ask.Master && s.ClusterVersion >= Version2 {
		s.editApp(app.ID).LongestTimeLimit = limit
		s.recordUntimedApp(app)
	}
}

func (s *State) recordUntimedApp(app *App) {
	if app.LongestTimeLimit == Never && !app.Blocked() && app.ID > s.Queue(app.Queue).LastUntimedApp {
		s.editQueue(app.Queue).LastUntimedApp = app.ID
	}
}

// checkAskTimeLimits rejects an update that sets a time limit above the maximum of its app's queue.
// An ask may keep a limit that it already has, which is then capped: a running app must survive a
// move, or a lower maximum.
func (s *State) checkAskTimeLimits(command *record.Update) error {
	for _, requested := range command.GetUpdate().GetAsks() {
		if requested.TimeLimitMs == 0 {
			continue
		}
		app := s.App(AppID(command.App))
		if app == nil || app.State.Ended() || command.Update.Seq <= app.ConfirmedSeq {
			return nil
		}
		if old := s.AskByKey(app, requested.Key); old != nil && old.Spec.TimeLimitMs == requested.TimeLimitMs {
			continue
		}
		if err := s.CheckTimeLimit(s.Queue(app.Queue), requested.TimeLimitMs); err != nil {
			return err
		}
	}
	return nil
}

// setDeadline starts the time limit of the new container c. Its notice comes preemption_grace before
// the deadline, but not in the first half of a short limit.
func (s *State) setDeadline(c *Container, limitMs Time) {
	noticePeriodMs := min(max(s.Config.Settings.PreemptionGraceMs, minNoticePeriodMs), limitMs/2)
	c.Deadline = s.Now + limitMs
	c.noticeAt = c.Deadline - noticePeriodMs
	s.deadlines.add(c)
}

func (s *State) applyEnforceTimeLimits(command *record.EnforceTimeLimits) error {
	isDue := func(id uint64) bool {
		c := s.containers.Get(ContainerID(id))
		return c != nil && c.hasDeadlineTimer() && newDeadlineTimer(c).expiry <= s.Now
	}
	for _, id := range command.Containers {
		if !isDue(id) {
			return rejectf(FailedPrecondition, "container %d is not due a time limit notice or stop at %d ms", id, s.Now)
		}
	}
	for _, id := range command.Containers {
		if isDue(id) { // false for a repeated ID
			s.enforceTimeLimit(s.containers.Edit(ContainerID(id)))
		}
	}
	return nil
}

// enforceTimeLimit gives c its notice if it has had none, and stops it if it has reached its deadline.
func (s *State) enforceTimeLimit(c *Container) {
	app, limit := s.editApp(c.App), spec.FormatDuration(c.Deadline-c.GrantedAt)
	if c.noticeAt != 0 {
		s.deadlines.cancelTimer(c)
		c.noticeAt = 0
		s.deadlines.setTimer(c)
		app.addReport(c, &spec.Report{Notice: &spec.Notice{DeadlineMs: c.Deadline, TimeLimit: true}, Message: "it is near its time limit of " + limit})
	}
	if c.Deadline <= s.Now {
		termination := &PendingTermination{Outcome: spec.Outcome_OUTCOME_TIME_LIMIT, Message: "it reached its time limit of " + limit, Deadline: c.Deadline}
		s.recordTerminationEvent(spec.Event_KIND_CONTAINER_EXPIRED, c, termination)
		s.stopContainer(app, c, termination)
	}
}

func (c *checker) checkTimeLimits() {
	for q := range c.Queues() {
		if q.ID != RootID && c.Queue(q.Parent) != nil && q.TimeLimits != c.resolveTimeLimits(q) {
			c.failf("queue %s: time limits are %+v, expected %+v", q.Path, q.TimeLimits, c.resolveTimeLimits(q))
		}
	}
	for ask := range c.Asks() {
		if app := c.App(ask.App); app != nil && !app.Done() && ask.timeLimit != c.computeTimeLimit(ask) {
			c.failf("%s: the time limit of ask %d is %d ms, expected %d", app.ID, ask.ID, ask.timeLimit, c.computeTimeLimit(ask))
		}
	}
	var deadlineCount, expectedTimerCount, timerCount int
	for container := range c.containers.All() {
		if container.Deadline != Never && !container.Ended {
			deadlineCount++
		}
		if container.hasDeadlineTimer() {
			expectedTimerCount++
		}
	}
	for timer := range c.deadlines.allTimers() {
		timerCount++
		if container := c.containers.Get(timer.container); container == nil || !container.hasDeadlineTimer() || timer != newDeadlineTimer(container) {
			c.failf("container %d has a stale deadline timer at %d ms", timer.container, timer.expiry)
		}
	}
	c.checkCount("cluster", "count of containers with a deadline", c.deadlines.containerCount, deadlineCount)
	c.checkCount("cluster", "deadline timer count", timerCount, expectedTimerCount)
}
