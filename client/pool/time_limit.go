package pool

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// startAllowance is how long after a grant its first task can start and still count as having had the
// whole time limit. It covers the round trip to the master.
const startAllowance = time.Second

// initTimeLimit records the time limit of grant, and whether its latest task, which an earlier master
// may have started, was late.
func (c *containerState) initTimeLimit(grant *api.Container, deadline time.Time) {
	c.TimeLimit, c.deadline = time.Duration(grant.DeadlineMs-grant.GrantedMs)*time.Millisecond, deadline
	c.hasRunTask = grant.TaskCount > 0
	c.startedLate = grant.TaskCount > 1 || grant.SinceMs-grant.GrantedMs > startAllowance.Milliseconds()
}

// isLateToStart reports whether a task that starts in c now would have only part of c's time limit.
func (c *containerState) isLateToStart(now time.Time) bool {
	return c.TimeLimit != 0 && (c.hasRunTask || c.deadline.Sub(now) < c.TimeLimit-startAllowance)
}

// hasTimeFor reports whether a task of g is expected to end before c's deadline. A new container always
// qualifies, because no other would have more time.
func (g *groupState) hasTimeFor(c *containerState, now time.Time) bool {
	return !c.isLateToStart(now) || !c.hasTimeLimitNotice && c.deadline.Sub(now) > g.taskDurationEstimate
}

// recordTaskDuration raises g's estimate to cover a task that ran for duration and ended with event.
func (g *groupState) recordTaskDuration(event Event, duration time.Duration) {
	switch {
	case event.StartedLate:
		// It needed an unknown amount more. Doubling bounds how often that can happen to it again.
		g.taskDurationEstimate = max(g.taskDurationEstimate, 2*duration)
	case event.Outcome == spec.Outcome_OUTCOME_FINISHED:
		g.taskDurationEstimate = max(g.taskDurationEstimate, duration)
	}
}
