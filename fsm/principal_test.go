package fsm_test

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func enrollCommand(e *record.Enroll) *record.Command {
	return &record.Command{Op: &record.Command_Enroll{Enroll: e}}
}

func revokeCommand(r *record.Revoke) *record.Command {
	return &record.Command{Op: &record.Command_Revoke{Revoke: r}}
}

func TestEpochIncreasesAndSurvivesSnapshot(t *testing.T) {
	h := newHarness(t)
	h.requireRejected(enrollCommand(&record.Enroll{Name: "u*"}), "user name")
	h.requireRejected(enrollCommand(&record.Enroll{Name: "u", Groups: []string{"a b"}}), "group name")
	h.requireRejected(revokeCommand(&record.Revoke{Node: true, Name: "n**"}), "node name")
	assert.Zero(t, h.mustExecute(enrollCommand(&record.Enroll{Name: "u", Admin: true})).ID)
	h.requireRejected(enrollCommand(&record.Enroll{Name: "u"}), "another role or other groups")

	h.mustExecute(revokeCommand(&record.Revoke{Name: "u", UnixMs: 5000}))
	before := h.Digest()
	h.mustExecute(revokeCommand(&record.Revoke{Name: "u", UnixMs: -1}))
	assert.NotEqual(t, before, h.Digest())
	assert.EqualValues(t, 5001, h.mustExecute(enrollCommand(&record.Enroll{Name: "u"})).ID, "the epoch increases even if the clock goes backward")

	var snapshot bytes.Buffer
	require.NoError(t, h.Save(&snapshot))
	loaded, err := fsm.Load(&snapshot)
	require.NoError(t, err)
	assert.Equal(t, h.Digest(), loaded.Digest())
	assert.EqualValues(t, 5001, loaded.Principal(false, "u").GetEpoch())
	assert.Nil(t, loaded.Principal(true, "u"))
}

func TestRevokeKillsAppsAndLosesNodes(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(testTask)
	assert.Zero(t, h.mustExecute(revokeCommand(&record.Revoke{Name: "u", KeepApps: true})).ID)
	assert.Zero(t, h.mustExecute(revokeCommand(&record.Revoke{Name: "n"})).ID)
	assert.Equal(t, 1, h.App(app).ContainerCount)

	h.mustExecute(revokeCommand(&record.Revoke{Node: true, Name: "n"}))
	assert.Equal(t, []spec.Outcome{spec.Outcome_OUTCOME_LOST}, h.reportedOutcomes(app))
	assert.EqualValues(t, 1, h.mustExecute(revokeCommand(&record.Revoke{Name: "u"})).ID)
	assert.Equal(t, spec.AppState_APP_STATE_KILLED, h.App(app).State)
}

func TestUserFootprintIsLimited(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(nil)
	largeTask := &spec.Task{Command: []string{strings.Repeat("x", 128<<10)}}
	apps := []fsm.AppID{app, h.startAppWithTask(nil), h.startAppWithTask(nil)}
	newAskCommand := func(i int) *record.Command {
		return h.askCommand(apps[i%3], &spec.Ask{Key: strconv.Itoa(i), Resources: oneCore, Task: largeTask})
	}
	for i := 0; h.UserFootprint("u").AskBytes < spec.MaxUserAskBytes; i++ {
		_, err := h.Execute(newAskCommand(i))
		require.NoError(t, err)
	}
	_, err := h.Execute(newAskCommand(1e6))
	require.ErrorContains(t, err, "reached the per-user limit")
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 2}))

	for _, app := range apps {
		h.mustExecute(killCommand(app))
		h.mustExecute(&record.Command{Op: &record.Command_CleanUpApp{CleanUpApp: &record.CleanUpApp{App: uint64(app)}}})
	}
	assert.Zero(t, h.UserFootprint("u"))

	withFile := &spec.App{Files: []*spec.File{{Content: []byte("x")}}}
	require.NoError(t, fsm.UserFootprint{Apps: spec.MaxUserApps - 1, FileBytes: spec.MaxUserFileBytes - 1}.CheckLimitsFor("u", withFile))
	require.ErrorContains(t, fsm.UserFootprint{Apps: spec.MaxUserApps}.CheckLimitsFor("u", withFile), "10000 active apps")
	require.ErrorContains(t, fsm.UserFootprint{FileBytes: spec.MaxUserFileBytes}.CheckLimitsFor("u", withFile), "128 MiB")
}
