package pool

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A poolState is a master's view of its app. The methods in this file apply the leader's messages
// to it, and planUpdate makes decisions from it. Pool.mu guards it.
type poolState struct {
	options          Options
	groups           map[string]*groupState // by ask key
	groupsByPriority []*groupState          // sorted unless needsSort is set; see sortGroups
	needsSort        bool
	containers       map[uint64]*containerState // granted and not completed
	idleContainers   map[uint64]*containerState // those that have no task and are not released
	rackByNode       map[string]string          // for the nodes of all grants so far
	heldResources    resource.Vector            // sum of the sizes of containers
	headroom         resource.Vector
	appEnded         bool

	pendingUpdate *spec.Update  // decisions that planUpdate has not yet returned
	nextPlanTime  time.Time     // earliest time at which a decision could change; zero if none
	events        []Event       // not yet returned by takeEvents
	staleGroups   []*groupState // not yet returned by takeStaleGroups
}

// A containerState tracks one container from its grant to its completion.
type containerState struct {
	Container
	grantedAsk     *spec.Ask   // the ask that it was granted for
	group          *groupState // the group that counts it: that of its latest task, or of grantedAsk
	task           *spec.Task  // nil while it runs no task
	lastTransition time.Time   // time of its grant, or of the latest start or end of a task
	hasRunTask     bool
	hasNotice      bool   // it has a preemption notice
	released       bool   // released by the pool, and not yet completed
	preemptReason  string // set if preemptLowerPriority released it

	// These are zero unless it has a time limit.
	deadline           time.Time
	hasTimeLimitNotice bool
	startedLate        bool // as in Event, for its latest task
}

func newPoolState(options Options) *poolState {
	return &poolState{
		options:        options,
		groups:         map[string]*groupState{},
		containers:     map[uint64]*containerState{},
		idleContainers: map[uint64]*containerState{},
		rackByNode:     map[string]string{},
		pendingUpdate:  &spec.Update{},
	}
}

// defineGroup creates the group for ask.Key, or replaces the ask of the existing one.
func (s *poolState) defineGroup(ask *spec.Ask) *groupState {
	g := s.groups[ask.Key]
	if g == nil {
		g = newGroupState()
		s.groups[ask.Key] = g
		s.groupsByPriority = append(s.groupsByPriority, g)
	}
	g.ask, g.containerSize, g.askSent = ask, ask.Resources.Vector(), false
	s.needsSort = true
	return g
}

// sortGroups returns the groups by descending priority, and oldest first within a priority.
func (s *poolState) sortGroups() []*groupState {
	if s.needsSort {
		slices.SortStableFunc(s.groupsByPriority, func(a, b *groupState) int { return cmp.Compare(b.ask.Priority, a.ask.Priority) })
		s.needsSort = false
	}
	return s.groupsByPriority
}

// applyInitialSnapshot initializes s from the first message of a session. The snapshot's grants
// describe the containers' current state, while its reports concern earlier tasks. So the reports
// are applied first, and the current tasks and notices after them.
func (s *poolState) applyInitialSnapshot(inheritance *api.Inheritance, snapshot *api.MasterNews, now time.Time) {
	for _, ask := range inheritance.GetAsks() {
		g := s.defineGroup(&spec.Ask{Key: ask.Key, Resources: ask.Resources, Priority: ask.Priority, Gang: ask.Gang})
		g.requestedTotal, g.grantedTotal, g.askSent = ask.Total, ask.Granted, true
	}
	for _, grant := range snapshot.Grants {
		s.addContainer(grant, snapshot.NowMs, now)
	}
	for _, report := range snapshot.Reports {
		if report.Notice == nil {
			s.applyReport(report, snapshot.NowMs, now)
		}
	}
	for _, grant := range snapshot.Grants {
		if c := s.containers[grant.Id]; c != nil {
			if grant.Busy {
				s.recordTaskStart(c, &spec.Task{Name: grant.Task}, c.lastTransition)
			}
			if grant.Notice != nil {
				s.applyNotice(c, &spec.Report{Notice: grant.Notice}, snapshot.NowMs, now)
			}
			if grant.HasTimeLimitNotice {
				s.applyNotice(c, &spec.Report{Notice: &spec.Notice{DeadlineMs: grant.DeadlineMs, TimeLimit: true}}, snapshot.NowMs, now)
			}
		}
	}
	s.headroom, s.appEnded = snapshot.Headroom.Vector(), snapshot.State.Ended()
}

// applyMessage applies any message after the initial snapshot.
func (s *poolState) applyMessage(message *api.MasterNews, now time.Time) {
	for _, grant := range message.Grants {
		if c := s.addContainer(grant, message.NowMs, now); c != nil {
			c.group.grantedTotal++
		}
	}
	for _, report := range message.Reports {
		s.applyReport(report, message.NowMs, now)
	}
	s.headroom, s.appEnded = message.Headroom.Vector(), message.State.Ended()
}

// addContainer records grant as an idle container. It returns nil if the container is already
// known, or if grant.Key belongs to no group.
func (s *poolState) addContainer(grant *api.Container, clusterNowMs int64, now time.Time) *containerState {
	g := s.groups[grant.Key]
	if g == nil || s.containers[grant.Id] != nil {
		return nil
	}
	c := &containerState{
		ID:             grant.Id,
		Node:           grant.Node,
		Rack:           grant.Rack,
		Size:           grant.Resources.Vector(),
		Endpoint:       grant.Endpoint,
		grantedAsk:     g.ask,
		group:          g,
		lastTransition: toLocalTime(grant.SinceMs, clusterNowMs, now),
	}
	if grant.DeadlineMs != 0 {
		c.initTimeLimit(grant, toLocalTime(grant.DeadlineMs, clusterNowMs, now))
	}
	s.containers[c.ID], s.idleContainers[c.ID], s.rackByNode[c.Node] = c, c, c.Rack
	s.heldResources = s.heldResources.Add(c.Size)
	g.heldCount++
	return c
}

// toLocalTime converts clusterMs from the cluster's clock, which read clusterNowMs at local time now.
func toLocalTime(clusterMs, clusterNowMs int64, now time.Time) time.Time {
	return now.Add(time.Duration(clusterMs-clusterNowMs) * time.Millisecond)
}

// applyReport applies a notice, a task exit or a container completion. It ignores a
// report for an unknown container.
func (s *poolState) applyReport(report *spec.Report, clusterNowMs int64, now time.Time) {
	c := s.containers[report.Container]
	if c == nil {
		return
	}
	if report.Notice != nil {
		s.applyNotice(c, report, clusterNowMs, now)
	}
	completed := report.Outcome != spec.Outcome_OUTCOME_RUNNING
	// If a start reached the leader after its container had ended, the completion report names no
	// task and has no exit. The task still needs its TaskEnded event.
	if report.Exit != nil || completed && c.task != nil {
		s.recordTaskEnd(c, report, now)
	}
	if completed {
		delete(s.containers, c.ID)
		delete(s.idleContainers, c.ID)
		s.heldResources = s.heldResources.Sub(c.Size)
		c.group.heldCount--
		if c.released {
			c.group.releasedCount--
		}
		if c.hasTimeLimitNotice {
			c.group.expiringCount--
		}
		s.emitEvent(c, Event{Kind: ContainerEnded, Outcome: report.Outcome, Message: report.Message})
	}
}

// applyNotice sets c's time limit notice, or sets or withdraws its preemption notice.
func (s *poolState) applyNotice(c *containerState, report *spec.Report, clusterNowMs int64, now time.Time) {
	event := Event{Kind: NoticeWithdrawn, Task: c.task, Message: report.Message}
	if !report.Notice.Withdrawn {
		event.Kind, event.Deadline = Noticed, toLocalTime(report.Notice.DeadlineMs, clusterNowMs, now)
	}
	if report.Notice.TimeLimit {
		event.Outcome, c.hasTimeLimitNotice = spec.Outcome_OUTCOME_TIME_LIMIT, true
		c.group.expiringCount++
	} else {
		c.hasNotice = !report.Notice.Withdrawn
	}
	s.emitEvent(c, event)
}

// recordTaskStart records that task is running in c, which was idle.
func (s *poolState) recordTaskStart(c *containerState, task *spec.Task, start time.Time) {
	delete(s.idleContainers, c.ID)
	c.task, c.lastTransition, c.hasRunTask = task, start, true
	c.group.runningCount++
	c.group.placement.addRunningTasks(c.Node, +1)
	s.emitEvent(c, Event{Kind: TaskStarted, Task: task})
}

// recordTaskEnd records that c's task has ended as report describes.
func (s *poolState) recordTaskEnd(c *containerState, report *spec.Report, now time.Time) {
	event := Event{Kind: TaskEnded, Task: c.task, Outcome: getTaskOutcome(report), Exit: report.Exit, Message: report.Message}
	if c.preemptReason != "" && event.Outcome == spec.Outcome_OUTCOME_RELEASED {
		event.Outcome, event.Message = spec.Outcome_OUTCOME_PREEMPTED, c.preemptReason
	}
	event.time, event.hadPreemptionNotice = now, c.hasNotice
	c.hasRunTask, event.StartedLate = true, c.startedLate && event.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT
	if g := c.group; c.task == nil { // an earlier master started the task
		event.Task = &spec.Task{Name: report.Task}
	} else {
		event.runTime = now.Sub(c.lastTransition)
		g.recordTaskDuration(event, event.runTime)
		c.task, c.lastTransition = nil, now
		g.runningCount--
		g.placement.addRunningTasks(c.Node, -1)
		if !c.released {
			s.idleContainers[c.ID] = c
		}
		if g.replicaTask != nil && event.Failed() {
			g.restartTimes = append(g.restartTimes, now.Add(restartDelay))
		}
	}
	s.emitEvent(c, event)
}

func (s *poolState) emitEvent(c *containerState, event Event) {
	event.Container, event.Group = c.Container, c.group.ask.Key
	s.events = append(s.events, event)
}

func (s *poolState) takeEvents() []Event {
	events := s.events
	s.events = nil
	return events
}
