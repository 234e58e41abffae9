package fsm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var fencedTask = &spec.Task{Command: []string{"true"}, Fenced: true}

func (h harness) enableFencing() {
	register := &record.Register{Node: h.Node(1).Spec, Incarnation: "first", Status: spec.NewNodeStatus("", []string{spec.CapabilityFencing})}
	h.mustExecute(&record.Command{Op: &record.Command_Register{Register: register}})
}

func (h harness) setNodeExpiry(expiryMs int64) {
	config := h.Config.CloneVT()
	config.Settings.NodeExpiryMs = expiryMs
	h.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: h.ConfigVersion}}})
}

func TestRevokedNodeKeepsOnlyFencedTasksUntilItExpires(t *testing.T) {
	for task, expected := range map[*spec.Task]spec.NodeState{fencedTask: spec.NodeState_NODE_STATE_SILENT, testTask: spec.NodeState_NODE_STATE_LOST} {
		h := newHarness(t)
		h.enableFencing()
		h.startAppWithTask(task)
		for range 2 {
			h.mustExecute(&record.Command{Op: &record.Command_Revoke{Revoke: &record.Revoke{Node: true, Name: "n"}}})
			require.Equal(t, expected, h.Node(1).State)
			require.Equal(t, task.Fenced, h.HasFencedTasks(h.Node(1)))
		}
	}
}

func TestDowngradedNodeStopsFencedTasksBeforeReportingThemLost(t *testing.T) {
	h := newHarness(t)
	h.enableFencing()
	app := h.startAppWithTask(fencedTask)
	h.registerNode("first")
	require.True(t, h.Node(1).Slots[0].Stopping)
	require.Empty(t, h.reportedOutcomes(app))
	h.mustExecute(h.exitCommand(&spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}))
	require.Equal(t, []spec.Outcome{spec.Outcome_OUTCOME_LOST}, h.reportedOutcomes(app))
}

func TestEarlierLeasesOutlastLoweredExpiryAndRestore(t *testing.T) {
	h := newHarness(t)
	app := h.startAppWithTask(fencedTask)
	h.setNodeExpiry(60_000)
	require.False(t, h.MayHaveLongerLeases(h.Now))
	h.setNodeExpiry(5000)
	h.setNodeExpiry(1000)
	require.Zero(t, h.FencingDelayMs(app, h.Now))
	require.NoError(t, h.PrepareForRestore(1_900_000_000_000, nil))

	h = h.reloadFromSnapshot()
	require.True(t, h.MayHaveLongerLeases(h.Now+59_999))
	require.False(t, h.MayHaveLongerLeases(h.Now+60_000))
	require.EqualValues(t, 59_000, h.FencingDelayMs(app, h.Now+1000))
	require.Zero(t, h.FencingDelayMs(app, h.Now+61_000))
	require.Zero(t, h.FencingDelayMs(h.startApp(&spec.App{Queue: "default"}), h.Now))

	h = newHarnessAtVersion(t, fsm.Version1)
	h.setNodeExpiry(1000)
	require.False(t, h.MayHaveLongerLeases(h.Now), "version 1 cannot store the time")
}
