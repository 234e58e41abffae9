package fsm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// startManagedApp starts an app that fails at its master's first failure.
func (h harness) startManagedApp() fsm.AppID {
	return h.startApp(&spec.App{Queue: "default", Master: &spec.Master{Resources: oneCore, Task: testTask, MaxAttempts: 1}})
}

func (h harness) attachMaster(app fsm.AppID, resume bool) {
	command := attachCommand(app, "session", resume)
	command.GetAttach().Container = uint64(h.App(app).Master)
	h.mustExecute(command)
}

func TestOnlyMastersOwnFailureUsesAnAttempt(t *testing.T) {
	errorExit := &spec.Exit{Code: 1}
	endOutage := func(h harness, _ fsm.AppID) { h.startTerm(testUnixMs + hourMs) }
	restore := func(h harness, app fsm.AppID) {
		require.NoError(h, h.PrepareForRestore(testUnixMs, nil))
		require.True(h, h.Node(1).Slots[0].Stopping)
		endOutage(h, app)
		h.Advance(h.Now + hourMs)
	}
	drain := func(h harness, _ fsm.AppID) {
		h.mustExecute(&record.Command{Op: &record.Command_Drain{Drain: &record.Drain{Node: 1, GraceMs: new(int64(0))}}})
		slot := h.Node(1).Slots[0]
		h.mustExecute(&record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{
			App: uint64(slot.App), Container: uint64(slot.Container), Outcome: spec.Outcome_OUTCOME_PREEMPTED,
		}}})
	}
	for name, test := range map[string]struct {
		fault                            func(harness, fsm.AppID)
		exit                             *spec.Exit // nil if the fault ends the master's container
		expectedFailures, expectedLosses uint32
	}{
		"error":               {func(harness, fsm.AppID) {}, errorExit, 1, 0},
		"lost by its agent":   {func(harness, fsm.AppID) {}, &spec.Exit{Cause: spec.Exit_CAUSE_LOST}, 0, 1},
		"node restarted":      {func(h harness, _ fsm.AppID) { h.registerNode("second") }, nil, 0, 1},
		"drained":             {drain, stoppedExit, 0, 0},
		"error while drained": {drain, errorExit, 0, 0},
		"stopped by restore":  {restore, stoppedExit, 0, 1},
		"fenced by restore":   {restore, errorExit, 0, 1},
		"timeout in outage":   {endOutage, errorExit, 0, 1},
		"signal in outage":    {endOutage, &spec.Exit{Signal: 11}, 1, 0},
		"OOM in outage":       {endOutage, &spec.Exit{Cause: spec.Exit_CAUSE_OUT_OF_MEMORY}, 1, 0},
		"error after resuming": {func(h harness, app fsm.AppID) {
			endOutage(h, app)
			h.attachMaster(app, true)
		}, errorExit, 1, 0},
		"error after an update": {func(h harness, app fsm.AppID) {
			endOutage(h, app)
			h.mustExecute(h.updateCommand(app, &spec.Update{}))
		}, errorExit, 1, 0},
		"error long after outage": {func(h harness, app fsm.AppID) {
			endOutage(h, app)
			h.Advance(h.Now + hourMs)
		}, errorExit, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.startTerm(testUnixMs)
			id := h.startManagedApp()
			h.mustExecute(h.grantCommand(id, spec.MasterKey, 1))
			h.attachMaster(id, false)
			test.fault(h, id)
			if h = h.reloadFromSnapshot(); test.exit != nil {
				h.mustExecute(h.exitCommand(test.exit))
			}
			app := h.reloadFromSnapshot().App(id)
			assert.Equal(t, []uint32{test.expectedFailures, test.expectedLosses}, []uint32{app.Failures, app.Losses})
			assert.Equal(t, test.expectedFailures > 0, app.State.Ended())
		})
	}
}

func TestConsecutiveMasterLossesAreBounded(t *testing.T) {
	h := newHarness(t)
	app := h.startManagedApp()
	loseMaster := func(runtimeMs int64) {
		h.mustExecute(h.grantCommand(app, spec.MasterKey, 1))
		h.Advance(h.Now + runtimeMs)
		h.registerNode(fmt.Sprint("incarnation-", h.Now))
	}
	for range 8 {
		loseMaster(1000)
	}
	loseMaster(24 * hourMs) // the first of a new series
	for range 9 {
		require.False(t, h.App(app).State.Ended())
		loseMaster(1000)
	}
	assert.Equal(t, spec.AppState_APP_STATE_FAILED, h.App(app).State)
	assert.Contains(t, h.App(app).Message, "its master was lost 10 times in a row, which is the limit; the last time, node n was restarted")
}
