package fsm_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func withCaller(name string, command *record.Command) *record.Command {
	command.By = name
	return command
}

func (h harness) formatEventsAfter(after uint64) (lines []string) {
	for e := range h.EventsAfter(after) {
		lines = append(lines, e.By+"|"+e.Text())
	}
	return lines
}

func TestCommandsRecordEvents(t *testing.T) {
	h := newHarness(t)
	beneficiary, victim := h.startAppWithTask(testTask), h.startAppWithTask(testTask)
	h.mustExecute(h.exitCommand(&spec.Exit{}))
	h.mustExecute(&record.Command{Op: &record.Command_SetPreemptionNotice{SetPreemptionNotice: &record.SetPreemptionNotice{App: uint64(victim), Container: 2, ForApp: uint64(beneficiary)}}})
	h.mustExecute(&record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{App: uint64(victim), Container: 2, Outcome: spec.Outcome_OUTCOME_PREEMPTED}}})
	h.mustExecute(withCaller("ann", &record.Command{Op: &record.Command_Drain{Drain: &record.Drain{Node: 1, GraceMs: new(int64(30_000))}}}))
	h.registerNode("second")
	h.mustExecute(withCaller("ann", killCommand(victim)))
	h.mustExecute(withCaller("ann", killCommand(victim)))
	h.requireRejected(withCaller("ann", killCommand(99)), "app-99")
	h.mustExecute(withCaller("ann", &record.Command{Op: &record.Command_Revoke{Revoke: &record.Revoke{Name: "u"}}}))
	h.mustExecute(withCaller("ann", &record.Command{Op: &record.Command_Revoke{Revoke: &record.Revoke{Name: "n", Node: true}}}))
	assert.Equal(t, []string{
		"|n joined with 4 cpu",
		"|app-1 of u was submitted to root.default",
		"|app-2 of u was submitted to root.default",
		"|container 2 of app-2 on n is to be preempted for app-1 of u in root.default",
		"|container 2 of app-2 on n was taken: preempted for app-1 of u in root.default",
		"ann|n is to be empty in 30 s",
		"|n is drained",
		"|n joined with 4 cpu; containers lost: 1",
		"ann|app-2 of u was killed",
		"|app-2 of u ended: killed",
		"ann|the certificates of u were revoked, and their apps killed",
		"|app-1 of u ended: killed",
		"ann|the certificates of n were revoked",
		"|n is lost",
	}, h.formatEventsAfter(0))
}

func TestEventBurstEvictsOnlyItsOwnBucket(t *testing.T) {
	h := newHarness(t)
	h.mustExecute(withCaller("admin", killCommand(h.startApp(&spec.App{Queue: "default"}))))
	before := h.Clone()
	for range spec.RetainedEvents + 5 {
		result, err := h.Execute(submitCommand(&spec.App{Queue: "default"}))
		require.NoError(t, err)
		_, err = h.Execute(withCaller("u", killCommand(fsm.AppID(result.ID))))
		require.NoError(t, err)
	}
	var snapshot bytes.Buffer
	require.NoError(t, h.Save(&snapshot))
	loaded, err := fsm.Load(&snapshot)
	require.NoError(t, err)
	for _, h := range []harness{h, {t, loaded}} {
		h.mustExecute(submitCommand(&spec.App{Queue: "default"}))
		lines := h.formatEventsAfter(0)
		assert.Equal(t, []string{"|n joined with 4 cpu", "admin|app-1 of u was killed"}, lines[:2])
		assert.Len(t, lines, 2+3*spec.RetainedEvents)
	}
	assert.Equal(t, h.Digest(), loaded.Digest())
	assert.Len(t, slices.Collect(before.EventsAfter(0)), 4)
}

func TestRestoreNeverReusesEventSeqs(t *testing.T) {
	h := newHarness(t)
	saved := h.Clone()
	h.startApp(&spec.App{Queue: "default"})
	require.NoError(t, saved.PrepareForRestore(1_800_000_000_000, nil))
	newEvents := slices.Collect(saved.EventsAfter(h.LastEventSeq()))
	require.Len(t, newEvents, 1)
	assert.Equal(t, "cluster.restored", newEvents[0].Kind.Label())
}

func TestEveryEventKindHasTextAndLabel(t *testing.T) {
	require.Len(t, spec.EventKinds(), len(spec.Event_Kind_name)-1)
	for _, kind := range spec.EventKinds() {
		assert.NotContains(t, (&spec.Event{Kind: kind}).Text(), "{")
		parsed, err := spec.ParseEventKinds(kind.Label())
		require.NoError(t, err)
		assert.Equal(t, []spec.Event_Kind{kind}, parsed)
	}
}
