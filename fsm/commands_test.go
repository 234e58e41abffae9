package fsm_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	outcomeRunning   = spec.Outcome_OUTCOME_RUNNING
	outcomeFinished  = spec.Outcome_OUTCOME_FINISHED
	outcomeFailed    = spec.Outcome_OUTCOME_FAILED
	outcomeReleased  = spec.Outcome_OUTCOME_RELEASED
	outcomePreempted = spec.Outcome_OUTCOME_PREEMPTED
	outcomeLost      = spec.Outcome_OUTCOME_LOST
)

var stoppedExit = &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}

func TestInvalidDecisionsAreRejected(t *testing.T) {
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "one", Total: 1, Resources: &spec.Resources{Cpu: 2000}}))
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "gang", Total: 3, Gang: true, Resources: oneCore}))
	h.requireRejected(h.grantCommand(app, "one", 2), "requires 1 containers per grant")
	h.mustExecute(h.grantCommand(app, "one", 1))
	h.requireRejected(h.grantCommand(app, "one", 1), "is not schedulable: 0 containers pending")
	h.requireRejected(h.grantCommand(app, "gang", 2), "requires 3 containers per grant")
	h.requireRejected(h.grantCommand(app, "gang", 3), "cannot fit 3 cpu")
	reclaim := &record.Reclaim{App: uint64(app), Container: 1, Outcome: outcomePreempted}
	h.requireRejected(&record.Command{Op: &record.Command_Reclaim{Reclaim: reclaim}}, "not eligible to be reclaimed")
}

func TestInvalidInputIsRejectedAtomically(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	validAsk := &spec.Ask{Key: "good", Total: 1, Resources: oneCore}
	for expectedError, update := range map[string]*spec.Update{
		"cpu is negative":        {Asks: []*spec.Ask{validAsk, {Key: "k", Resources: &spec.Resources{Cpu: -1}}}},
		"memory is too large":    {Asks: []*spec.Ask{validAsk, {Key: "k", Resources: &spec.Resources{Memory: 1 << 62}}}},
		"not valid UTF-8":        {Asks: []*spec.Ask{validAsk, {Key: "\xff", Resources: oneCore}}},
		"must specify resources": {Asks: []*spec.Ask{validAsk, {Key: "new", Total: 1}}},
		"the limit is 10000":     {Asks: []*spec.Ask{validAsk, {Key: "g", Total: 10_001, Gang: true, Resources: oneCore}}},
		"already running a task": {Asks: []*spec.Ask{validAsk}, Starts: []*spec.Start{{Container: 1, Task: testTask}}},
	} {
		h.requireRejected(h.updateCommand(app, update), expectedError)
	}
	h.requireRejected(submitCommand(&spec.App{Queue: "nowhere"}), `unknown queue "nowhere"`)
	h.requireRejected(submitCommand(&spec.App{Queue: "root"}), "is not a leaf queue")
	h.requireRejected(killCommand(99), "unknown app app-99")
}

func TestRetriedCommandsAreIdempotent(t *testing.T) {
	h := newHarness(t)
	request := submitCommand(&spec.App{Queue: "default"})
	request.Request = "r"
	require.Equal(t, fsm.Result{ID: 1, Changed: true}, h.mustExecute(request))
	require.Equal(t, fsm.Result{ID: 1}, h.mustExecute(request))
	require.False(t, h.registerNode("first").Changed)

	app := h.startAppWithTask(testTask)
	askForTen := h.askCommand(app, &spec.Ask{Key: "k", Total: 10})
	h.mustExecute(askForTen)
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 3}))
	require.False(t, h.mustExecute(askForTen).Changed)
	require.EqualValues(t, 2, h.AskByKey(h.App(app), "k").Pending())

	exit := h.exitCommand(&spec.Exit{})
	h.mustExecute(exit)
	require.False(t, h.mustExecute(exit).Changed)
	require.Equal(t, []spec.Outcome{outcomeFinished}, h.reportedOutcomes(app))
}

func TestNewMasterFencesPreviousMaster(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	stale := h.askCommand(app, &spec.Ask{Key: "k", Total: 9})
	h.mustExecute(attachCommand(app, "later", false))
	h.requireRejected(stale, "another master has taken over")
	h.requireRejected(attachCommand(app, "session", true), "another master has taken over")
	require.False(t, h.mustExecute(attachCommand(app, "later", true)).Changed)
}

func TestContainerOutcomes(t *testing.T) {
	keepContainerTask := &spec.Task{Command: testTask.Command, KeepContainer: true}
	for name, test := range map[string]struct {
		task     *spec.Task
		release  bool
		exit     *spec.Exit
		expected spec.Outcome
	}{
		"exits with 0":                     {testTask, false, &spec.Exit{}, outcomeFinished},
		"exits with 1":                     {testTask, false, &spec.Exit{Code: 1}, outcomeFailed},
		"fails with KeepContainer":         {keepContainerTask, false, &spec.Exit{Code: 1}, outcomeRunning},
		"out of memory with KeepContainer": {keepContainerTask, false, &spec.Exit{Cause: spec.Exit_CAUSE_OUT_OF_MEMORY}, spec.Outcome_OUTCOME_OUT_OF_MEMORY},
		"is released":                      {keepContainerTask, true, stoppedExit, outcomeReleased},
		"finishes while being released":    {testTask, true, &spec.Exit{}, outcomeFinished},
		"stopped without a stop order":     {keepContainerTask, false, stoppedExit, outcomeLost},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			app := h.startAppWithTask(test.task)
			if test.release {
				h.mustExecute(h.updateCommand(app, &spec.Update{Releases: []uint64{1}}))
			}
			require.Equal(t, 1, h.Node(1).ContainerCount, "resources stay allocated until the task exits")
			h.mustExecute(h.exitCommand(test.exit))
			require.Equal(t, []spec.Outcome{test.expected}, h.reportedOutcomes(app))
			require.Equal(t, test.expected == outcomeRunning, h.Node(1).ContainerCount == 1)

			h.mustExecute(h.updateCommand(app, &spec.Update{Acknowledge: 1}))
			_, exists := h.Container(h.App(app), 1)
			require.Equal(t, test.expected == outcomeRunning, exists, "an ended container is deleted when its completion is acknowledged")
		})
	}
}

func TestNewIncarnationLosesContainers(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	h.registerNode("second")
	require.Equal(t, []spec.Outcome{outcomeLost}, h.reportedOutcomes(app))
	require.Equal(t, fsm.Counters{Granted: 1, Lost: 1}, h.Root().Counters)
}

func TestPreemptionReportNamesBeneficiary(t *testing.T) {
	h := newHarness(t)
	victim, beneficiary := h.startAppWithTask(testTask), h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(&record.Command{Op: &record.Command_SetPreemptionNotice{SetPreemptionNotice: &record.SetPreemptionNotice{App: uint64(victim), Container: 1, ForApp: uint64(beneficiary), DeadlineMs: 500}}})
	reclaim := &record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{App: uint64(victim), Container: 1, Outcome: outcomePreempted}}}
	h.requireRejected(reclaim, "not eligible to be reclaimed")
	h.Advance(500)
	h.mustExecute(reclaim)
	h.mustExecute(h.exitCommand(stoppedExit))
	require.Equal(t, []spec.Outcome{outcomeRunning, outcomePreempted}, h.reportedOutcomes(victim))
	require.Equal(t, "preempted for app-2 of u in root.default", h.App(victim).Incidents[0].Report.Message)
}

func TestMasterRestartsUpToMaxAttempts(t *testing.T) {
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default", Master: &spec.Master{Resources: oneCore, Task: testTask, MaxAttempts: 2, Avoid: []string{"other"}}})
	require.Equal(t, []string{"other"}, h.AskByKey(h.App(app), spec.MasterKey).Spec.Avoid)
	h.requireRejected(attachCommand(app, "external", false), "an external master cannot attach")
	for range 2 {
		require.False(t, h.App(app).Ready())
		h.mustExecute(h.grantCommand(app, spec.MasterKey, 1))
		require.True(t, h.App(app).Ready())
		h.mustExecute(h.exitCommand(&spec.Exit{Code: 3}))
	}
	require.Equal(t, spec.AppState_APP_STATE_FAILED, h.App(app).State)
	require.Contains(t, h.App(app).Message, "exited with 3")
	require.True(t, h.App(app).CleanedUp())
}

func TestRemovedQueueDrains(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	config := spec.DefaultConfig()
	config.Queues[0].Queues = []*spec.Queue{{Name: "child"}}
	configure := &record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}}
	h.mustExecute(configure)
	h.requireRejected(configure, "has changed since it was read")

	old := h.Queue(h.App(app).Queue)
	require.True(t, old.Draining)
	require.Equal(t, 1, old.ContainerCount)
	h.requireRejected(submitCommand(&spec.App{Queue: "default"}), "is not a leaf queue")

	h.mustExecute(&record.Command{Op: &record.Command_Move{Move: &record.Move{App: uint64(app), Queue: "default.child"}}})
	require.Nil(t, h.Queue(old.ID))
	require.Equal(t, 1, h.QueueByPath("default").ContainerCount)
}

func TestBorrowedCapacityIsReturnedWhenContainerEnds(t *testing.T) {
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 1, Resources: &spec.Resources{Cpu: 6000}, Task: testTask}))
	h.mustExecute(&record.Command{Op: &record.Command_OpenOffer{OpenOffer: &record.OpenOffer{Node: 1, Resources: &spec.Resources{Cpu: 5000}}}})
	h.mustExecute(h.grantCommand(app, "k", 1))
	taken := h.mustExecute(&record.Command{Op: &record.Command_CloseOffer{CloseOffer: &record.CloseOffer{Node: 1}}}).Resources
	require.Equal(t, resource.Vector{CPU: 2000}, taken)
	require.Equal(t, resource.Vector{CPU: 6000}, h.Capacity)
	h.mustExecute(h.exitCommand(&spec.Exit{}))
	require.Equal(t, resource.Vector{CPU: 4000}, h.Capacity)
}

func TestOldestDoneAppsAreEvicted(t *testing.T) {
	h := newHarness(t)
	runningApp := h.startAppWithTask(testTask)
	for range spec.RetainedApps + 5 {
		result, err := h.Execute(submitCommand(&spec.App{Queue: "default"}))
		require.NoError(t, err)
		_, err = h.Execute(killCommand(fsm.AppID(result.ID)))
		require.NoError(t, err)
	}
	require.NoError(t, h.Check())
	require.Len(t, slices.Collect(h.Apps()), spec.RetainedApps+1)
	require.NotNil(t, h.App(runningApp))
	_, err := h.FindApp(runningApp + 1)
	require.ErrorContains(t, err, "no longer retained")
}

func TestAskBytesAreLimitedPerApp(t *testing.T) {
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default"})
	const askBytes = 128 << 10
	largeTask := &spec.Task{Command: []string{strings.Repeat("x", askBytes-16)}}
	for key := range spec.MaxAskBytes / askBytes {
		_, err := h.Execute(h.askCommand(app, &spec.Ask{Key: strconv.Itoa(key), Resources: oneCore, Task: largeTask}))
		require.NoError(t, err)
	}
	_, err := h.Execute(h.askCommand(app, &spec.Ask{Key: "more", Resources: oneCore, Task: testTask}))
	require.ErrorContains(t, err, "128 MiB")
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "0", Resources: oneCore, Task: testTask}))
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "more", Resources: oneCore, Task: testTask}))
}

func TestRestoreNeverReusesIDs(t *testing.T) {
	const now = 1_800_000_000_000
	original := newHarness(t)
	require.NoError(t, original.PrepareForRestore(now, nil))
	last := original.startAppWithTask(testTask)
	for _, delayMs := range []int64{1000, 2000} {
		restored := harness{t, original.Clone()}
		require.NoError(t, restored.PrepareForRestore(now+delayMs, nil))
		app := restored.startAppWithTask(testTask)
		require.Greater(t, app, last)
		last = app
	}
	require.ErrorContains(t, original.PrepareForRestore(now-1000, nil), "set the clock")
}

func TestAttachByAnotherUserRecordsEvent(t *testing.T) {
	h := newHarness(t)
	app := h.startApp(&spec.App{Queue: "default"})
	before := h.LastEventSeq()
	for _, by := range []string{"u", "", "root"} {
		command := attachCommand(app, "session of "+by, false)
		command.By = by
		h.mustExecute(command)
	}
	events := slices.Collect(h.EventsAfter(before))
	require.Len(t, events, 1)
	require.Equal(t, spec.Event_KIND_APP_ATTACHED, events[0].Kind)
	require.Equal(t, "root", events[0].By)
}

func TestCleanExitsAndExitsAreEquivalent(t *testing.T) {
	keepContainerTask := &spec.Task{Name: "k", Command: testTask.Command, KeepContainer: true}
	for _, task := range []*spec.Task{testTask, keepContainerTask} {
		compact, full := newHarness(t), newHarness(t)
		compact.startAppWithTask(task)
		app := full.startAppWithTask(task)

		command := compact.exitCommand(&spec.Exit{})
		require.NotNil(t, command.GetCleanExits())
		require.True(t, compact.mustExecute(command).Changed)
		require.False(t, compact.mustExecute(command).Changed, "a repeated exit is ignored")
		exit := &spec.TaskExit{Task: &spec.TaskID{App: uint64(app), Container: 1, Number: 1}, Exit: &spec.Exit{}}
		full.mustExecute(&record.Command{Op: &record.Command_Exits{Exits: &record.Exits{Node: 1, Exits: []*spec.TaskExit{exit}}}})
		require.Equal(t, full.Digest(), compact.Digest())
	}
}

func TestCleanExitMustMatchNodeAppAndTask(t *testing.T) {
	h := newHarness(t)
	h.startAppWithTask(testTask)
	newCleanExits := func(batch *record.CleanExits) *record.Command {
		return &record.Command{Op: &record.Command_CleanExits{CleanExits: batch}}
	}
	oneMismatchPerExit := &record.CleanExits{
		Nodes: []uint32{2, 1, 1, 1}, Apps: []uint64{1, 2, 1, 1}, Containers: []uint64{1, 1, 2, 1}, Numbers: []uint32{1, 1, 1, 2},
	}
	require.False(t, h.mustExecute(newCleanExits(oneMismatchPerExit)).Changed)
	h.requireRejected(newCleanExits(&record.CleanExits{Nodes: []uint32{1}, Containers: []uint64{1}}), "0 numbers")
}

func TestAppCannotAccessOtherAppsContainers(t *testing.T) {
	h := newHarness(t)
	h.startAppWithTask(testTask)
	other := h.startAppWithTask(testTask)
	_, exists := h.Container(h.App(other), 1)
	require.False(t, exists)
	h.mustExecute(h.updateCommand(other, &spec.Update{Releases: []uint64{1}, Starts: []*spec.Start{{Container: 1, Task: testTask}}}))
	require.Equal(t, fsm.Slot{App: 1, Container: 1, TaskNumber: 1}, h.Node(1).Slots[0])
}

func TestOnlyTaskStartsAndStopsMarkNodesWithOrders(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	require.Equal(t, []fsm.NodeID{1}, h.TakeChanges().NodesWithOrders)
	h.mustExecute(h.updateCommand(app, &spec.Update{Releases: []uint64{1}}))
	require.Equal(t, []fsm.NodeID{1}, h.TakeChanges().NodesWithOrders)
	h.mustExecute(h.exitCommand(&spec.Exit{}))
	require.Empty(t, h.TakeChanges().NodesWithOrders)
}

func TestUserAllocationTracksApps(t *testing.T) {
	h := newHarness(t)
	first, leaf := h.startAppWithTask(testTask), h.QueueByPath("default").ID
	h.startAppWithTask(testTask)
	require.Equal(t, resource.Vector{CPU: 2000}, h.UserAllocation("u", leaf))
	require.Zero(t, h.UserAllocation("v", leaf))
	h.mustExecute(killCommand(first))
	h.mustExecute(h.exitCommand(&spec.Exit{}))
	require.Equal(t, resource.Vector{CPU: 1000}, h.UserAllocation("u", leaf))
}

func TestTokenKeyChangesOnlyAfterRestore(t *testing.T) {
	h := newHarness(t)
	setTokenKey := func(secret string, unixMs int64) {
		h.mustExecute(&record.Command{Op: &record.Command_TokenKey{TokenKey: &record.TokenKey{Secret: []byte(secret), UnixMs: unixMs}}})
	}
	setTokenKey("first", 1)
	h = h.reloadFromSnapshot()
	setTokenKey("second", 2)
	assert.Equal(t, "first", string(h.TokenKey.Secret))

	require.NoError(t, h.PrepareForRestore(1_800_000_000_000, nil))
	setTokenKey("third", 3)
	assert.Equal(t, "third", string(h.TokenKey.Secret))
	assert.EqualValues(t, 1, h.TokenKey.UnixMs)
}

func TestMasterWithMustFinishAndStartAfresh(t *testing.T) {
	h := newHarness(t)
	master := &spec.Master{Resources: oneCore, Task: testTask, MaxAttempts: 2, MustFinish: true, StartAfresh: true}
	app := h.startApp(&spec.App{Queue: "default", Kind: "k", Tags: []string{"t"}, Master: master})
	h.mustExecute(h.grantCommand(app, spec.MasterKey, 1))
	command := attachCommand(app, "session", false)
	command.GetAttach().Container = uint64(h.App(app).Master)
	h.mustExecute(command)
	h.mustExecute(h.updateCommand(app, &spec.Update{Asks: []*spec.Ask{{Key: "k", Total: 3, Resources: oneCore}}, Status: &spec.Status{Url: "http://first"}}))
	h.mustExecute(h.grantCommand(app, "k", 1))
	h = h.reloadFromSnapshot()
	assert.Equal(t, "http://first", h.App(app).Status.Url)

	h.mustExecute(h.exitCommand(&spec.Exit{}))
	assert.Equal(t, spec.AppState_APP_STATE_RUNNING, h.App(app).State)
	assert.Nil(t, h.App(app).Status)
	assert.Zero(t, h.App(app).ContainerCount)
	assert.Zero(t, h.AskByKey(h.App(app), "k").Pending())

	h.mustExecute(h.grantCommand(app, spec.MasterKey, 1))
	h.mustExecute(h.exitCommand(&spec.Exit{}))
	assert.Equal(t, spec.AppState_APP_STATE_FAILED, h.App(app).State)
	assert.Contains(t, h.App(app).Message, "exited with 0 before it had ended the app")
	assert.Equal(t, []string{"t"}, h.App(app).Spec.Tags)
}
