package fsm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const minuteMs = 60_000

func (h harness) configureQueuesCommand(queues ...*spec.Queue) *record.Command {
	config := spec.DefaultConfig()
	config.Queues = queues
	return &record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: h.ConfigVersion}}}
}

func newTimedAsk(limitMs int64) *spec.Ask {
	return &spec.Ask{Key: "k", Total: 1, Resources: oneCore, Task: testTask, TimeLimitMs: limitMs}
}

// startTimedApp starts an app with container 1, which runs a task and has the given time limit.
func (h harness) startTimedApp(limitMs int64) fsm.AppID {
	app := h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(h.askCommand(app, newTimedAsk(limitMs)))
	h.mustExecute(h.grantCommand(app, "k", 1))
	return app
}

func enforceCommand(containers ...uint64) *record.Command {
	return &record.Command{Op: &record.Command_EnforceTimeLimits{EnforceTimeLimits: &record.EnforceTimeLimits{Containers: containers}}}
}

func (h harness) enforceAt(now fsm.Time) {
	h.Advance(now)
	h.mustExecute(enforceCommand(h.FindDueTimeLimits(10)...))
}

func TestTimeLimitGivesNoticeAndThenStopsAcrossSnapshots(t *testing.T) {
	h := newHarness(t)
	h.Advance(1000)
	app := h.startTimedApp(minuteMs)
	h = h.reloadFromSnapshot()
	require.EqualValues(t, 46_000, h.NextTimeLimitAction(), "the notice is due preemption_grace before the deadline")
	h.Advance(45_999)
	h.requireRejected(enforceCommand(1), "is not due")

	h.enforceAt(46_000)
	h = h.reloadFromSnapshot()
	notice := slices.Collect(h.App(app).ReportsAfter(0))[0].Notice
	assert.True(t, notice.EqualVT(&spec.Notice{DeadlineMs: 61_000, TimeLimit: true}), "%v", notice)
	assert.Zero(t, h.Node(1).TerminatingCount, "it is not a preemption notice")
	require.EqualValues(t, 61_000, h.NextTimeLimitAction())

	h.enforceAt(61_000)
	h = h.reloadFromSnapshot()
	assert.True(t, h.Node(1).Slots[0].Stopping)
	assert.True(t, h.HasDeadlines())
	assert.Equal(t, fsm.Never, h.NextTimeLimitAction())
	h.mustExecute(h.exitCommand(&spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}))
	assert.Equal(t, []spec.Outcome{spec.Outcome_OUTCOME_RUNNING, spec.Outcome_OUTCOME_TIME_LIMIT}, h.reportedOutcomes(app))
	assert.Equal(t, fsm.Counters{Granted: 1, Expired: 1}, h.reloadFromSnapshot().Root().Counters)
	assert.False(t, h.HasDeadlines())
}

func TestShortTimeLimitGivesNoticeAtHalfTime(t *testing.T) {
	h := newHarness(t)
	h.startTimedApp(4000)
	assert.EqualValues(t, 2000, h.NextTimeLimitAction())
}

func TestDrainNeitherReplacesNorWithdrawsTimeLimitNotice(t *testing.T) {
	h := newHarness(t)
	app := h.startTimedApp(minuteMs)
	h.enforceAt(45_000)
	for _, graceMs := range []*int64{new(int64(minuteMs)), nil} {
		h.mustExecute(&record.Command{Op: &record.Command_Drain{Drain: &record.Drain{Node: 1, GraceMs: graceMs}}})
		c, _ := h.Container(h.App(app), 1)
		assert.Equal(t, graceMs != nil, c.HasPreemptionNotice())
		assert.True(t, c.HasTimeLimitNotice())
		assert.EqualValues(t, minuteMs, h.NextTimeLimitAction())
	}
}

func TestOutcomeOfContainerThatEndsOtherwiseAfterItsDeadline(t *testing.T) {
	for expected, end := range map[spec.Outcome]func(harness){
		spec.Outcome_OUTCOME_FINISHED: func(h harness) { h.mustExecute(h.exitCommand(&spec.Exit{})) },
		spec.Outcome_OUTCOME_FAILED:   func(h harness) { h.mustExecute(h.exitCommand(&spec.Exit{Cause: spec.Exit_CAUSE_TIMED_OUT})) },
		spec.Outcome_OUTCOME_LOST:     func(h harness) { h.registerNode("restarted") },
	} {
		h := newHarness(t)
		app := h.startTimedApp(minuteMs)
		h.enforceAt(minuteMs)
		end(h)
		assert.Equal(t, []spec.Outcome{spec.Outcome_OUTCOME_RUNNING, expected}, h.reportedOutcomes(app))
	}
}

func TestQueueTimeLimits(t *testing.T) {
	h := newHarness(t)
	parent := &spec.Queue{Name: "p", DefaultTimeLimitMs: new(int64(2 * minuteMs)), MaxTimeLimitMs: new(int64(5 * minuteMs)), Queues: []*spec.Queue{
		{Name: "inherits"},
		{Name: "short", MaxTimeLimitMs: new(int64(minuteMs))},
		{Name: "long", DefaultTimeLimitMs: new(int64(0))},
		{Name: "unlimited", DefaultTimeLimitMs: new(int64(0)), MaxTimeLimitMs: new(int64(0))},
	}}
	h.mustExecute(h.configureQueuesCommand(parent))
	app := h.startApp(&spec.App{Queue: "p.inherits", Master: &spec.Master{Resources: oneCore, Task: testTask}})
	getLimit := func(key string) fsm.Time { return h.TimeLimit(h.AskByKey(h.App(app), key)) }
	moveApp := func(queue string) {
		h.mustExecute(&record.Command{Op: &record.Command_Move{Move: &record.Move{App: uint64(app), Queue: queue}}})
	}
	h.mustExecute(h.askCommand(app, newTimedAsk(0)))
	assert.EqualValues(t, 2*minuteMs, getLimit("k"))
	assert.Equal(t, fsm.Never, getLimit(spec.MasterKey))
	for queue, expected := range map[string]fsm.Time{"p.short": minuteMs, "p.long": 5 * minuteMs, "p.unlimited": fsm.Never} {
		moveApp(queue)
		assert.Equal(t, expected, getLimit("k"), queue)
	}

	moveApp("p.inherits")
	h.requireRejected(h.askCommand(app, newTimedAsk(6*minuteMs)), "the time limit of 6m exceeds the max_time_limit of 5m in queue root.p.inherits")
	h.mustExecute(h.askCommand(app, newTimedAsk(5*minuteMs)))

	h.TakeChanges()
	parent = parent.CloneVT()
	parent.MaxTimeLimitMs = new(int64(3 * minuteMs))
	h.mustExecute(h.configureQueuesCommand(parent))
	assert.Contains(t, h.TakeChanges().Asks, h.AskByKey(h.App(app), "k").ID)
	h.mustExecute(h.askCommand(app, newTimedAsk(5*minuteMs))) // a restarted master repeats its ask
	assert.EqualValues(t, 3*minuteMs, getLimit("k"))

	parent = parent.CloneVT()
	parent.Queues[0].DefaultTimeLimitMs = new(int64(4 * minuteMs))
	h.requireRejected(h.configureQueuesCommand(parent), "root.p.inherits: its default_time_limit of 4m exceeds its max_time_limit of 3m")
}

func TestTimeLimitsRequireVersion2(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	app := h.startApp(&spec.App{Queue: "default"})
	h.requireRejected(h.askCommand(app, newTimedAsk(minuteMs)), "requires cluster version 2")
	h.requireRejected(h.configureQueuesCommand(&spec.Queue{Name: "default", MaxTimeLimitMs: new(int64(0))}), "requires cluster version 2")
	require.ErrorContains(t, h.CheckTimeLimit(h.QueueByPath("default"), minuteMs), "a time limit requires cluster version 2")
}
