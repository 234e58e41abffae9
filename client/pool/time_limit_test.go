package pool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// newTimedFixture returns a fixture with the group "k", whose containers have a limit of 100 s.
func newTimedFixture(t *testing.T, gang bool) (*fixture, *Group) {
	t.Helper()
	f := newFixture(t, Options{}, 4, "r")
	return f, f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1), TimeLimitMs: 100_000, Gang: gang})
}

// enforceTimeLimitsAfter advances the clock, and enforces the time limits that are then due.
func (f *fixture) enforceTimeLimitsAfter(duration time.Duration) {
	f.cluster.Advance(f.cluster.Now + duration.Milliseconds())
	f.execute(&record.Command{Op: &record.Command_EnforceTimeLimits{EnforceTimeLimits: &record.EnforceTimeLimits{Containers: f.cluster.FindDueTimeLimits(10)}}})
	f.runRoundTrip()
}

// startFirstTask queues the named tasks, and starts the first in the group's only container.
func (f *fixture) startFirstTask(g *Group, names ...string) {
	g.Limit(1)
	f.queueTasks(g, names...)
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	f.runRoundTrip()
}

func TestOnlyTaskThatHadWholeTimeLimitFails(t *testing.T) {
	for _, isFirstTask := range []bool{true, false} {
		for _, restartMaster := range []bool{true, false} {
			f, g := newTimedFixture(t, false)
			f.startFirstTask(g, "a", "b")
			if !isFirstTask {
				f.reportExit(f.findContainer("a"), successExit)
			}
			f.runRoundTrip()
			f.enforceTimeLimitsAfter(85 * time.Second)
			if restartMaster {
				f.attachNewMaster()
			}
			notices := f.filterEvents(Noticed)
			require.Len(t, notices, 1)
			assert.Equal(t, spec.Outcome_OUTCOME_TIME_LIMIT, notices[0].Outcome)
			assert.Equal(t, f.now().Add(15*time.Second), notices[0].Deadline)

			f.enforceTimeLimitsAfter(15 * time.Second)
			f.events = nil
			f.exitStoppingTasks()
			f.runRoundTrip()
			ended := f.filterEvents(TaskEnded)[0]
			assert.Equal(t, spec.Outcome_OUTCOME_TIME_LIMIT, ended.Outcome)
			assert.Equal(t, isFirstTask, ended.Failed())
			assert.Equal(t, !isFirstTask, ended.Interrupted())
		}
	}
}

func TestContainerIsReusedOnlyWithEnoughTimeLeft(t *testing.T) {
	f, g := newTimedFixture(t, false)
	f.startFirstTask(g, "a", "b", "c")
	for _, name := range []string{"a", "b"} {
		f.advanceTime(40 * time.Second)
		f.reportExit(f.findContainer(name), successExit)
		f.runRoundTrip()
	}
	assert.Empty(t, f.listLiveContainers(), "20 s are too few for a task of 40 s")
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	f.runRoundTrip()
	assert.Equal(t, []string{"c"}, f.listRunningTasks())
}

func TestContainerIsNotReusedAfterTimeLimitNotice(t *testing.T) {
	f, g := newTimedFixture(t, false)
	g.Warm(1)
	f.startFirstTask(g)
	f.enforceTimeLimitsAfter(85 * time.Second)
	assert.Empty(t, f.listLiveContainers())
	f.runRoundTrip()
	assert.Equal(t, 1, f.countPending("k"))
}

func TestExpiredGangIsRequestedAgainAsOne(t *testing.T) {
	f, g := newTimedFixture(t, true)
	f.queueTasks(g, "a", "b")
	f.runRoundTrip()
	f.execute(&record.Command{Op: &record.Command_Grant{Grant: &record.Grant{Ask: uint64(f.getAsk("k").ID), Nodes: []uint32{1, 1}}}})
	f.runRoundTrip()
	f.enforceTimeLimitsAfter(100 * time.Second)
	for i, name := range []string{"a", "b"} {
		f.reportExit(f.findContainer(name), &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED})
		f.queueTasks(g, name)
		f.runRoundTrip()
		assert.Equal(t, []int{0, 2}[i], f.countPending("k"))
	}
}
