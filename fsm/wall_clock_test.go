package fsm_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	testUnixMs = 1_800_000_000_000
	hourMs     = 3_600_000
)

func syncCommand(now fsm.Time, unixMs int64) *record.Command {
	return &record.Command{Op: &record.Command_SyncClock{SyncClock: &record.ClockSync{ClusterMs: now, UnixMs: unixMs}}}
}

// startTerm does what a new leader does whose wall clock reads unixMs.
func (h harness) startTerm(unixMs int64) {
	h.Advance(h.Now + 1)
	h.mustExecute(syncCommand(h.Now, unixMs))
}

func TestWallClockTimesIncludeOutagesAndNeverChange(t *testing.T) {
	h := newHarness(t)
	h.startTerm(testUnixMs)
	app, start := h.App(h.startApp(&spec.App{Queue: "default"})), h.Now
	h.Advance(start + 500)
	h.startTerm(testUnixMs + hourMs)
	h.requireRejected(syncCommand(h.Now, testUnixMs), "cannot sync")
	h.requireRejected(syncCommand(h.Now+1, testUnixMs), "cannot sync")
	h.Advance(h.Now + 200)
	end := h.Now

	requireUnchanged := func() {
		t.Helper()
		require.EqualValues(t, testUnixMs+500, h.ToUnixMs(app, start+500))
		startUnixMs, endUnixMs := h.ToUnixInterval(app, start, end)
		require.Equal(t, []int64{testUnixMs, testUnixMs + hourMs + 200}, []int64{startUnixMs, endUnixMs})
	}
	requireUnchanged()
	assert.EqualValues(t, hourMs+900, h.ComputeAgeMs(app, start, testUnixMs+hourMs+900))

	require.NoError(t, h.PrepareForRestore(testUnixMs+2*hourMs, nil))
	for i := range int64(200) { // enough to prune several times
		h.startTerm(testUnixMs + (2+i)*hourMs)
	}
	h = h.reloadFromSnapshot()
	requireUnchanged()
}

func TestDurationsSurviveWallClockStepBack(t *testing.T) {
	h := newHarness(t)
	h.startTerm(testUnixMs + hourMs)
	app, start := h.App(h.startApp(&spec.App{Queue: "default"})), h.Now
	h.Advance(start + 999)
	h.startTerm(testUnixMs)

	startUnixMs, endUnixMs := h.ToUnixInterval(app, start, h.Now)
	assert.EqualValues(t, 1000, endUnixMs-startUnixMs)
	assert.EqualValues(t, 6000, h.ComputeAgeMs(app, start, testUnixMs+5000), "the age must grow while nothing is logged")
	assert.EqualValues(t, testUnixMs, h.ToUnixMs(app, h.Now), "later times must follow the corrected clock")
}

func TestVersion1TimesKeepTheirReleasedValues(t *testing.T) {
	h := newHarnessAtVersion(t, fsm.Version1)
	h.Advance(1000)
	submit := submitCommand(&spec.App{Queue: "default"})
	submit.GetSubmit().UnixMs = testUnixMs
	app := h.App(fsm.AppID(h.mustExecute(submit).ID))
	h.Advance(4000)
	h.requireRejected(syncCommand(h.Now, testUnixMs), "requires cluster version 2")
	assert.EqualValues(t, testUnixMs+3000, h.ToUnixMs(app, 4000))

	h.mustExecute(&record.Command{Op: &record.Command_RaiseClusterVersion{RaiseClusterVersion: &record.RaiseClusterVersion{Version: fsm.Version2}}})
	h.startTerm(testUnixMs + hourMs)
	assert.EqualValues(t, testUnixMs+3000, h.ToUnixMs(app, 4000))
	_, endUnixMs := h.ToUnixInterval(app, app.SubmittedAt, h.Now)
	assert.EqualValues(t, testUnixMs+hourMs, endUnixMs)
}

func TestObsoleteClockSyncsArePruned(t *testing.T) {
	h := newHarness(t)
	for i := range int64(1000) {
		h.startTerm(testUnixMs + i*hourMs)
	}
	var snapshot bytes.Buffer
	require.NoError(t, h.Save(&snapshot))
	assert.Less(t, snapshot.Len(), 2000)
}
