package pool

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestInFlightGrantsCountTowardRaisedKeepCount(t *testing.T) {
	f := newFixture(t, Options{}, 20, "r")
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	require.NoError(t, g.Keep(10, workerTask))
	f.runRoundTrip()
	f.grantOnNodes("k", "n1", "n1")
	require.NoError(t, g.Keep(11, workerTask))
	f.planUpdate()
	f.deliverUpdate(true)
	f.deliverUpdate(false)
	assert.Equal(t, 9, f.countPending("k"))
}

func TestLoweringKeepCountWithdrawsPendingBeforeStoppingNewestTask(t *testing.T) {
	f := newFixture(t, Options{}, 20, "r")
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	require.NoError(t, g.Keep(5, workerTask))
	f.runRoundTrip()
	for range 3 {
		f.grantOnNodes("k", "n1")
		f.advanceTime(time.Second)
	}
	require.NoError(t, g.Keep(3, workerTask))
	f.runRoundTrip()
	assert.Zero(t, f.countPending("k"))
	assert.Len(t, f.listRunningTasks(), 3)

	require.NoError(t, g.Keep(2, workerTask))
	f.runRoundTrip()
	assert.Len(t, f.listRunningTasks(), 2)
	assert.True(t, f.listLiveContainers()[2].Stopping())

	require.NoError(t, g.Keep(3, workerTask))
	f.runRoundTrip()
	assert.Zero(t, f.countPending("k"), "a stopping task still counts against the limit")
	f.exitStoppingTasks()
	f.runRoundTrip()
	assert.Equal(t, 1, f.countPending("k"))
	assert.False(t, f.filterEvents(TaskEnded)[0].Interrupted())
}

func TestFailedReplicaIsReplacedAfterRestartDelay(t *testing.T) {
	f := newFixture(t, Options{}, 20, "r")
	require.NoError(t, f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}).Keep(2, workerTask))
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	f.runRoundTrip()
	f.reportExit(f.listLiveContainers()[0], failureExit)
	f.runRoundTrip()
	assert.Equal(t, 1, f.countPending("k"))
	assert.Equal(t, f.now().Add(restartDelay), f.nextPlanTime)
	f.advanceTime(restartDelay)
	assert.Equal(t, 2, f.countPending("k"))
}

func TestClearWithdrawsAskAndReleasesLateGrant(t *testing.T) {
	f := newFixture(t, Options{}, 20, "r")
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	f.queueTasks(g, "a", "b", "c")
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	g.Clear()
	f.runRoundTrip()
	assert.Zero(t, f.countPending("k"))
	assert.Empty(t, f.filterEvents(TaskStarted))
	assert.Zero(t, f.poolState.computeUsage(f.now()))
}

func TestIdleContainerGoesToHighestPriorityCompatibleTask(t *testing.T) {
	f := newFixture(t, Options{}, 2, "r")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "first", Resources: newCPUResources(2)}), "a", "last")
	f.runRoundTrip()
	f.grantOnNodes("first", "n1")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "large", Resources: newCPUResources(3), Priority: 9}), "large")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "labeled", Resources: newCPUResources(1), Priority: 9, Require: map[string]string{"os": "bsd"}}), "labeled")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "tty", Resources: newCPUResources(1), Priority: 9, Capabilities: []string{"tty"}}), "tty")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "avoiding", Resources: newCPUResources(1), Priority: 9, Avoid: []string{"n1"}}), "avoiding")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "gang", Resources: newCPUResources(1), Priority: 9, Gang: true}), "gang")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "small", Resources: newCPUResources(1), Priority: 5}), "small")
	for _, expectedTask := range []string{"a", "small", "last"} {
		f.runRoundTrip()
		require.Equal(t, []string{expectedTask}, f.listRunningTasks())
		f.reportExit(f.findContainer(expectedTask), successExit)
	}
	f.runRoundTrip()
	assert.Empty(t, f.listLiveContainers())
	assert.Zero(t, f.countPending("first")+f.countPending("small"))
	assert.EqualValues(t, 1, f.cluster.App(appID).Counters.Granted)
}

func TestIdleContainersAreCountedAndReleasedDownToWarmCount(t *testing.T) {
	f := newFixture(t, Options{IdleTimeout: 5 * time.Second}, 20, "r")
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	g.Warm(1)
	f.runRoundTrip()
	assert.Equal(t, 1, f.countPending("k"))
	f.queueTasks(g, "a", "b", "c")
	f.runRoundTrip()
	f.grantOnNodes("k", "n1", "n1", "n1")
	f.runRoundTrip()
	for _, c := range f.listLiveContainers() {
		f.reportExit(c, successExit)
	}
	f.runRoundTrip()
	f.advanceTime(4 * time.Second)
	assert.Equal(t, Usage{Containers: 3, Held: newCPUResources(3).Vector(), Idle: 3, LongestIdle: 4 * time.Second}, f.poolState.computeUsage(f.now()))
	assert.Equal(t, f.now().Add(time.Second), f.nextPlanTime)
	f.advanceTime(time.Second)
	assert.Len(t, f.listLiveContainers(), 1)
	g.Warm(0)
	f.runRoundTrip()
	assert.Zero(t, f.poolState.computeUsage(f.now()))
}

func TestReuseFallsBackFromNodeToRackToAnyWithOneAsk(t *testing.T) {
	f := newFixture(t, Options{IdleTimeout: time.Hour}, 1, "east", "east", "west")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "any", Resources: newCPUResources(1)}), "a", "b", "c")
	f.runRoundTrip()
	f.grantOnNodes("any", "n1", "n2", "n3")
	f.runRoundTrip()
	for _, c := range f.listLiveContainers() {
		f.reportExit(c, successExit)
	}
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "store", Resources: newCPUResources(1), Prefer: []string{"n1"}, LocalityWaitMs: new(int64(2000))}), "x", "y", "z")
	f.runRoundTrip()
	for i, node := range []string{"n1", "n2", "n3"} {
		require.Len(t, f.listRunningTasks(), i+1)
		assert.Equal(t, node, f.filterEvents(TaskStarted)[3+i].Container.Node)
		assert.Equal(t, 2-i, f.countPending("store"))
		f.advanceTime(2 * time.Second)
	}
}

func TestLocalityBreaksPriorityTieForIdleContainer(t *testing.T) {
	f := newFixture(t, Options{}, 1, "r")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "any", Resources: newCPUResources(1)}), "a", "b")
	f.runRoundTrip()
	f.grantOnNodes("any", "n1")
	f.runRoundTrip()
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "local", Resources: newCPUResources(1), Prefer: []string{"n1"}}), "local")
	f.reportExit(f.findContainer("a"), successExit)
	f.runRoundTrip()
	assert.Equal(t, []string{"local"}, f.listRunningTasks())
}

// newBusyFixture returns a fixture with one node of capacity cores, on which a one-core task was
// started for each of taskNames, in order. The first character of a name is the task's priority and
// its group's key.
func newBusyFixture(t *testing.T, capacity int64, taskNames ...string) *fixture {
	t.Helper()
	f := newFixture(t, Options{PreemptAfter: time.Second}, capacity, "r")
	for _, name := range taskNames {
		f.queueTasks(f.defineGroup(&spec.Ask{Key: name[:1], Resources: newCPUResources(1), Priority: int32(name[0] - '0')}), name)
		f.runRoundTrip()
		f.grantOnNodes(name[:1], "n1")
		f.advanceTime(time.Millisecond)
	}
	return f
}

func TestPreemptionWithinApp(t *testing.T) {
	tasks := []string{"1old", "2old", "1new", "2new", "5peer"}
	for name, test := range map[string]struct {
		capacity, taskCores int64
		expectedRunning     []string
	}{
		"task fits in the headroom":             {7, 2, tasks},
		"headroom reduces the victims":          {6, 2, []string{"1old", "2old", "2new", "5peer"}},
		"lowest priority first, then newest":    {5, 3, []string{"2old", "5peer"}},
		"task cannot fit even with all victims": {5, 5, tasks},
	} {
		t.Run(name, func(t *testing.T) {
			f := newBusyFixture(t, test.capacity, tasks...)
			f.queueTasks(f.defineGroup(&spec.Ask{Key: "high", Resources: newCPUResources(test.taskCores), Priority: 5}), "high")
			f.runRoundTrip()
			require.Equal(t, tasks, f.listRunningTasks(), "nothing is preempted before PreemptAfter")
			f.advanceTime(time.Second)
			assert.Equal(t, test.expectedRunning, f.listRunningTasks())
			f.advanceTime(time.Minute)
			assert.Equal(t, test.expectedRunning, f.listRunningTasks(), "containers already released count as free resources")
			f.exitStoppingTasks()
			f.advanceTime(time.Minute)
			assert.Equal(t, test.expectedRunning, f.listRunningTasks())
			for _, event := range f.filterEvents(TaskEnded) {
				assert.True(t, event.Interrupted())
				assert.Contains(t, event.Message, `"high"`)
			}
		})
	}
}

func TestSmallCandidateIsKeptIfLargeVictimSuffices(t *testing.T) {
	f := newBusyFixture(t, 4, "1small")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "large", Resources: newCPUResources(3), Priority: 2}), "large")
	f.runRoundTrip()
	f.grantOnNodes("large", "n1")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "high", Resources: newCPUResources(3), Priority: 5}), "high")
	f.runRoundTrip()
	f.advanceTime(time.Second)
	assert.Equal(t, []string{"1small"}, f.listRunningTasks())
}

func TestVictimsAreOnOneNodeIfPossible(t *testing.T) {
	for name, test := range map[string]struct {
		taskCores       int64
		expectedRunning []string
	}{
		"task fits on one node": {2, []string{"a", "c"}},
		"task fits on no node":  {3, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{PreemptAfter: time.Second}, 2, "r", "r")
			f.queueTasks(f.defineGroup(&spec.Ask{Key: "low", Resources: newCPUResources(1)}), "a", "b", "c", "d")
			f.runRoundTrip()
			f.grantOnNodes("low", "n1", "n2", "n1", "n2")
			f.queueTasks(f.defineGroup(&spec.Ask{Key: "high", Resources: newCPUResources(test.taskCores), Priority: 1}), "high")
			f.runRoundTrip()
			f.advanceTime(time.Second)
			assert.Equal(t, test.expectedRunning, f.listRunningTasks())
			f.advanceTime(time.Minute)
			assert.Equal(t, test.expectedRunning, f.listRunningTasks(), "containers already released count as free resources")
		})
	}
}

func TestIneffectivePreemptionBacksOff(t *testing.T) {
	f := newFixture(t, Options{PreemptAfter: time.Second}, 1, "r")
	require.NoError(t, f.defineGroup(&spec.Ask{Key: "low", Resources: newCPUResources(1)}).Keep(1, workerTask))
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "high", Resources: newCPUResources(1), Priority: 1, Require: map[string]string{"no": "such"}}), "high")
	for range 120 {
		f.advanceTime(time.Second)
		f.exitStoppingTasks()
		f.runRoundTrip()
		f.tryGrant("low", "n1")
	}
	assert.Len(t, f.filterEvents(TaskEnded), 6)
}

func TestPreemptionNoticeEmitsEventAndBlocksReuse(t *testing.T) {
	f := newFixture(t, Options{IdleTimeout: time.Hour}, 1, "r")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}), "a", "b")
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	f.runRoundTrip()
	c := f.findContainer("a")
	f.setPreemptionNotice(c, 15*time.Second)
	f.execute(&record.Command{Op: &record.Command_CancelPreemptionNotice{CancelPreemptionNotice: &record.CancelPreemptionNotice{App: appID, Container: uint64(c.ID)}}})
	f.setPreemptionNotice(c, 9*time.Second)
	f.runRoundTrip()
	notices := f.filterEvents(Noticed)
	require.Len(t, notices, 2)
	assert.Len(t, f.filterEvents(NoticeWithdrawn), 1)
	assert.Equal(t, "a", notices[1].Task.Name)
	assert.Equal(t, f.now().Add(9*time.Second), notices[1].Deadline)

	f.attachNewMaster()
	require.Len(t, f.filterEvents(Noticed), 1, "a new master receives only the active notice")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}), "b")
	f.reportExit(c, successExit)
	f.runRoundTrip()
	assert.Empty(t, f.listLiveContainers())
	assert.Equal(t, 1, f.countPending("k"))
}

func TestEachOutcomeIsReportedOnce(t *testing.T) {
	for outcome, endTask := range map[spec.Outcome]func(*fixture){
		spec.Outcome_OUTCOME_FINISHED: func(f *fixture) { f.reportExit(f.listLiveContainers()[0], successExit) },
		spec.Outcome_OUTCOME_FAILED:   func(f *fixture) { f.reportExit(f.listLiveContainers()[0], failureExit) },
		spec.Outcome_OUTCOME_OUT_OF_MEMORY: func(f *fixture) {
			f.reportExit(f.listLiveContainers()[0], &spec.Exit{Cause: spec.Exit_CAUSE_OUT_OF_MEMORY})
		},
		spec.Outcome_OUTCOME_RELEASED: func(f *fixture) { f.newPool().Release(uint64(f.listLiveContainers()[0].ID)) },
		spec.Outcome_OUTCOME_LOST:     func(f *fixture) { f.rebootNode("n1") },
		spec.Outcome_OUTCOME_PREEMPTED: func(f *fixture) {
			f.setPreemptionNotice(f.listLiveContainers()[0], 0)
			f.reclaimContainer(f.listLiveContainers()[0], spec.Outcome_OUTCOME_PREEMPTED)
		},
	} {
		t.Run(outcome.Label(), func(t *testing.T) {
			f := newFixture(t, Options{}, 1, "r")
			require.NoError(t, f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}).Run(workerTask))
			f.runRoundTrip()
			f.grantOnNodes("k", "n1")
			f.runRoundTrip()
			endTask(f)
			f.runRoundTrip()
			f.exitStoppingTasks()
			f.runRoundTrip()
			f.poolState.applyReport(&spec.Report{Container: 1, Outcome: outcome}, 0, f.now())  // a duplicate report
			f.poolState.applyReport(&spec.Report{Container: 99, Outcome: outcome}, 0, f.now()) // an unknown container
			f.runRoundTrip()
			for _, kind := range []Kind{TaskEnded, ContainerEnded} {
				require.Len(t, f.filterEvents(kind), 1)
				assert.Equal(t, outcome, f.filterEvents(kind)[0].Outcome)
			}
			assert.Zero(t, f.poolState.computeUsage(f.now()))
		})
	}
}

func TestNewMasterDistinguishesEndedRunFromCurrentRun(t *testing.T) {
	f := newFixture(t, Options{}, 1, "r")
	f.queueTasks(f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)}), "a", "a")
	f.runRoundTrip()
	f.grantOnNodes("k", "n1")
	f.runRoundTrip()
	f.reportExit(f.findContainer("a"), failureExit)
	f.receiveMessage()
	f.planUpdate()
	f.inFlight[0].Acknowledge = 0
	f.deliverUpdate(false)

	f.attachNewMaster()
	require.Len(t, f.events, 2)
	assert.True(t, f.events[0].Failed())
	assert.Equal(t, TaskStarted, f.events[1].Kind)
	assert.Equal(t, 1, f.poolState.computeUsage(f.now()).Running)
}

func TestInvalidAsksAndTasksAreRejected(t *testing.T) {
	f := newFixture(t, Options{}, 1, "r")
	for expectedError, ask := range map[string]*spec.Ask{
		"must have a key":    {Resources: newCPUResources(1)},
		"must set Resources": {Key: "k"},
		"must not set Total": {Key: "k", Resources: newCPUResources(1), Total: 1},
		"is reserved":        {Key: spec.MasterKey, Resources: newCPUResources(1)},
	} {
		_, err := f.newPool().Group(ask)
		require.ErrorContains(t, err, expectedError)
	}
	g := f.defineGroup(&spec.Ask{Key: "k", Resources: newCPUResources(1)})
	require.ErrorContains(t, g.Run(&spec.Task{}), "must have a command")
	require.ErrorContains(t, g.Keep(1, nil), "must have a command")
}
