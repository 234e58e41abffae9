package fsm_test

import (
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func submitArrayCommand(user string, array *spec.TaskArray, files ...*spec.File) *record.Command {
	return &record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default", Files: files}, User: user, TaskArray: array}}}
}

// startArrayApp starts an app with the given task array and one idle container.
func (h harness) startArrayApp(array *spec.TaskArray, files ...*spec.File) fsm.AppID {
	app := fsm.AppID(h.mustExecute(submitArrayCommand("u", array, files...)).ID)
	h.mustExecute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: uint64(app)}}})
	h.mustExecute(attachCommand(app, "session", false))
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 1, Resources: oneCore}))
	h.mustExecute(h.grantCommand(app, "k", 1))
	return app
}

// startNamedTask starts a task in the node's oldest container.
func (h harness) startNamedTask(app fsm.AppID, name string) {
	start := &spec.Start{Container: uint64(h.Node(1).Slots[0].Container), Task: &spec.Task{Name: name, Command: []string{"true"}, KeepContainer: true}}
	h.mustExecute(h.updateCommand(app, &spec.Update{Starts: []*spec.Start{start}}))
}

func (h harness) listRecords(app fsm.AppID) map[uint32]fsm.TaskRecord {
	records := map[uint32]fsm.TaskRecord{}
	for index, record := range h.App(app).TaskRecords.RecordsFrom(0) {
		records[index] = *record
	}
	return records
}

func TestTaskRecordsFollowAttempts(t *testing.T) {
	h := newHarness(t)
	app := h.startArrayApp(&spec.TaskArray{IndexBounds: []uint32{255, 256, 900, 901}})
	runTask := func(name string, exit *spec.Exit) {
		h.startNamedTask(app, name)
		h.Advance(h.Now + 10)
		h.mustExecute(h.exitCommand(exit))
	}
	runTask("255", &spec.Exit{Code: 1})
	runTask("256", &spec.Exit{Code: math.MinInt32, Signal: 9, Cause: spec.Exit_CAUSE_TIMED_OUT})
	clone, digest := h.Clone(), h.Digest()
	runTask("255", &spec.Exit{Usage: &spec.TaskUsage{CpuMs: 7, PeakMemoryBytes: 2049}})
	runTask("3", &spec.Exit{})
	runTask("not an index", &spec.Exit{})
	h.mustExecute(h.updateCommand(app, &spec.Update{FailedTasks: []uint32{256, 901, 5000}}))
	h.startNamedTask(app, "900")
	assert.True(t, h.listRecords(app)[900].Running())
	h.registerNode("second") // the node's containers are lost

	expected := map[uint32]fsm.TaskRecord{
		255: {Attempts: 2, Node: 1, StartedMs: 20, ElapsedMs: 10, Outcome: spec.Outcome_OUTCOME_FINISHED, HasExit: true, HasUsage: true, CPUMs: 7, PeakMemoryKiB: 3},
		256: {
			Attempts: 1, Node: 1, StartedMs: 10, ElapsedMs: 10, Outcome: spec.Outcome_OUTCOME_FAILED, MarkedFailed: true,
			HasExit: true, Code: math.MinInt32, Signal: 9, Cause: spec.Exit_CAUSE_TIMED_OUT,
		},
		900: {Attempts: 1, Node: 1, StartedMs: 50, Outcome: spec.Outcome_OUTCOME_LOST, HasExit: true, Cause: spec.Exit_CAUSE_LOST},
		901: {},
	}
	assert.Equal(t, expected, h.listRecords(app))
	assert.Equal(t, digest, clone.Digest())
	h.mustExecute(killCommand(app))
	reloaded := h.reloadFromSnapshot()
	assert.Equal(t, h.Digest(), reloaded.Digest())
	assert.Equal(t, expected, reloaded.listRecords(app))
}

func TestSubmissionIsRetainedOnlyIfRerunIsPossible(t *testing.T) {
	for _, succeeded := range []bool{false, true} {
		h := newHarness(t)
		array := &spec.TaskArray{IndexBounds: []uint32{0, 0}, Definition: []byte("job"), InputsFile: "inputs", InputChunks: []*spec.InputChunk{{}}}
		app := h.startArrayApp(array, &spec.File{Name: "script"}, &spec.File{Name: "inputs", Content: []byte("gzip"), ForMaster: true})
		h.mustExecute(h.updateCommand(app, &spec.Update{Finish: &spec.Finish{Succeeded: succeeded}}))
		records := h.reloadFromSnapshot().App(app).TaskRecords
		assert.Equal(t, "gzip", string(records.Array.Inputs))
		if succeeded {
			assert.Nil(t, records.RetainedApp)
			assert.Empty(t, records.Array.Definition)
		} else {
			assert.Len(t, records.RetainedApp.Files, 1)
			assert.Equal(t, "job", string(records.Array.Definition))
		}
	}
}

func TestRetainedSubmissionOmitsDependencies(t *testing.T) {
	h := newHarness(t)
	command := submitArrayCommand("u", &spec.TaskArray{IndexBounds: []uint32{0, 0}, Definition: []byte("job")})
	command.GetSubmit().App.After = []uint64{uint64(h.startApp(&spec.App{Queue: "default"}))}
	app := h.mustExecute(command).ID
	h.mustExecute(&record.Command{Op: &record.Command_End{End: &record.End{App: app, State: spec.AppState_APP_STATE_KILLED}}})
	assert.Empty(t, h.App(fsm.AppID(app)).TaskRecords.RetainedApp.After)
}

func TestInvalidTaskArraysAreRejected(t *testing.T) {
	h, valid := newHarness(t), []uint32{0, 1}
	for expectedError, array := range map[string]*spec.TaskArray{
		"has 1 elements":          {IndexBounds: []uint32{1}},
		"but 5 follows 5":         {IndexBounds: []uint32{0, 5, 5, 6}},
		"is not below the limit":  {IndexBounds: []uint32{0, math.MaxUint32}},
		"must name one of":        {IndexBounds: valid, InputsFile: "missing"},
		"the chunk of index 0":    {IndexBounds: valid, Inputs: []byte("x")},
		"starts beyond the 1 byt": {IndexBounds: valid, Inputs: []byte("x"), InputChunks: []*spec.InputChunk{{Offset: 1}}},
	} {
		h.requireRejected(submitArrayCommand("u", array), expectedError)
	}
	newHarnessAtVersion(t, fsm.Version1).requireRejected(submitArrayCommand("u", &spec.TaskArray{IndexBounds: valid}), "requires cluster version 2")
}

func TestOldestRecordsAreEvictedFirst(t *testing.T) {
	h := newHarness(t)
	// Eight of these fit in a user's limit, and 32 in the cluster's.
	array := &spec.TaskArray{IndexBounds: []uint32{0, 0}, Inputs: make([]byte, 8<<20-1000), InputChunks: []*spec.InputChunk{{}}}
	submit := func(user string) fsm.AppID { return fsm.AppID(h.mustExecute(submitArrayCommand(user, array)).ID) }
	listEvicted := func() (evicted []fsm.AppID) {
		for app := range h.Apps() {
			if !app.KeepsTaskRecords() {
				evicted = append(evicted, app.ID)
			}
		}
		return evicted
	}
	h.mustExecute(killCommand(submit("other")))
	for range 8 {
		submit("u")
	}
	h.mustExecute(killCommand(4))
	h.mustExecute(killCommand(3))
	require.Empty(t, listEvicted())
	submit("u")
	require.Equal(t, []fsm.AppID{4}, listEvicted(), "a user's limit evicts only that user's records, in the order in which the apps ended")
	submit("u")
	submit("u")
	require.Equal(t, []fsm.AppID{2, 3, 4}, listEvicted(), "an active app's records are evicted last")
	for i := range 24 {
		submit("user-" + strconv.Itoa(i))
	}
	require.Equal(t, []fsm.AppID{1, 2, 3, 4}, listEvicted())
}

// Random logs end tasks in every way that the state machine has. Here each app gets a task array,
// and each task the name of its only index, which changes no command's outcome.
func TestTaskRecordsAgreeWithContainersInRandomLogs(t *testing.T) {
	t.Parallel()
	var endedCount int
	for seed := range uint64(10) {
		_, entries := runRandomCommands(seed, func(*fsm.State) {})
		h := harness{t, fsm.New()}
		for _, entry := range entries {
			entry = entry.CloneVT()
			for _, command := range entry.Commands {
				declareSingleTask(command)
			}
			require.NoError(t, h.Apply(entry.Seq, entry.Term, entry))
			for app := range h.Apps() {
				if r := h.listRecords(app.ID)[0]; r.Running() {
					require.Positive(t, app.ContainerCount, "seed %d: %s has a running record", seed, app.ID)
				} else if r.Attempts > 0 {
					endedCount++
				}
			}
		}
		require.Equal(t, h.Digest(), h.reloadFromSnapshot().Digest())
	}
	require.Positive(t, endedCount)
}

func declareSingleTask(command *record.Command) {
	if submit := command.GetSubmit(); submit != nil {
		submit.TaskArray = &spec.TaskArray{IndexBounds: []uint32{0, 0}, Definition: []byte("job")}
	}
	update := command.GetUpdate().GetUpdate()
	for _, start := range update.GetStarts() {
		start.Task.Name = "0"
	}
	for _, ask := range update.GetAsks() {
		if ask.Task != nil {
			ask.Task.Name = "0"
		}
	}
}
