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

func submitAfterCommand(after, afterAny []uint64) *record.Command {
	return submitCommand(&spec.App{Queue: "default", After: after, AfterAny: afterAny})
}

func resolveCommand(edge fsm.DependencyEdge) *record.Command {
	return &record.Command{Op: &record.Command_ResolveDependency{ResolveDependency: edge.Proto()}}
}

func (h harness) resolveDependencies() {
	for edge, exists := h.FindResolvableEdge(); exists; edge, exists = h.FindResolvableEdge() {
		h.mustExecute(resolveCommand(edge))
	}
}

func TestDependencyOutcomeDoesNotDependOnSubmissionTime(t *testing.T) {
	for _, isSubmittedFirst := range []bool{true, false} {
		h := newHarness(t)
		first := []uint64{uint64(h.startApp(&spec.App{Queue: "default"}))}
		if !isSubmittedFirst {
			h.mustExecute(killCommand(1))
		}
		strict := h.mustExecute(submitAfterCommand(slices.Repeat(first, 2), first)).ID
		lenient := h.mustExecute(submitAfterCommand(nil, first)).ID
		cleanup := h.mustExecute(submitAfterCommand(nil, []uint64{strict})).ID
		h.mustExecute(killCommand(1))
		h = h.reloadFromSnapshot()
		h.resolveDependencies()

		assert.Equal(t, "cancelled because its dependency app-1 was killed", h.App(fsm.AppID(strict)).Message)
		for _, id := range []uint64{lenient, cleanup} {
			h.mustExecute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: id}}})
		}
	}
}

func TestBlockedAppCanBeKilledButNotAdmitted(t *testing.T) {
	h := newHarness(t)
	first := h.startApp(&spec.App{Queue: "default"})
	blocked := fsm.AppID(h.mustExecute(submitAfterCommand([]uint64{uint64(first)}, nil)).ID)
	edge := h.PendingDependencies(h.App(blocked))[0]
	h.requireRejected(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: uint64(blocked)}}}, "it waits for 1 app")
	h.requireRejected(resolveCommand(edge), "which is not done")

	h.mustExecute(killCommand(first))
	h.mustExecute(killCommand(blocked))
	h.requireRejected(resolveCommand(edge), "app-2 does not wait for app-1")
	assert.Zero(t, h.UserFootprint("u"))
}

func TestInvalidDependenciesAreRejected(t *testing.T) {
	h := newHarness(t)
	h.requireRejected(submitAfterCommand([]uint64{1}, nil), "cannot depend on unknown app app-1") // its own ID
	h.requireRejected(submitAfterCommand(nil, []uint64{0}), "app ID 0")
	h.requireRejected(submitAfterCommand(slices.Repeat([]uint64{1}, spec.MaxDependencies), []uint64{1}), "too many dependencies: 10001")

	claimed := h.mustExecute(&record.Command{Op: &record.Command_ClaimAppId{ClaimAppId: &record.ClaimAppId{User: "other"}}}).ID
	h.requireRejected(submitAfterCommand(nil, []uint64{claimed}), "has not been submitted yet")

	released := newHarnessAtVersion(t, fsm.Version1)
	released.requireRejected(submitAfterCommand([]uint64{uint64(released.startApp(&spec.App{Queue: "default"}))}, nil), "requires cluster version 2")
}

func TestDependencyOnEvictedApp(t *testing.T) {
	h := newHarness(t)
	for range spec.RetainedApps + 1 {
		result, err := h.Execute(submitCommand(&spec.App{Queue: "default"}))
		require.NoError(t, err)
		_, err = h.Execute(killCommand(fsm.AppID(result.ID)))
		require.NoError(t, err)
	}
	_, err := h.Execute(submitAfterCommand([]uint64{1}, nil))
	require.ErrorContains(t, err, "its outcome is no longer retained")
	assert.False(t, h.App(fsm.AppID(h.mustExecute(submitAfterCommand(nil, []uint64{1})).ID)).Blocked())
}

func TestAppsWithDependenciesHaveSeparateUserLimit(t *testing.T) {
	independent, dependent := &spec.App{}, &spec.App{After: []uint64{1}}
	withChain := fsm.UserFootprint{Apps: spec.MaxUserApps + 1, DependentApps: spec.MaxUserApps}
	require.NoError(t, withChain.CheckLimitsFor("u", independent))
	require.ErrorContains(t, withChain.CheckLimitsFor("u", dependent), "10000 active apps with dependencies")
	require.NoError(t, fsm.UserFootprint{Apps: spec.MaxUserApps}.CheckLimitsFor("u", dependent))
	require.ErrorContains(t, fsm.UserFootprint{FileBytes: spec.MaxUserFileBytes}.CheckLimitsFor("u", dependent), "files and dependencies")
}
