package fsm_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// The text that Apply builds (app and container messages, event details and claim
// keys) is replicated state. Rewording it makes replicas of different releases
// diverge, so it may change only behind the cluster version. These tests hash the
// digest after every step, because a report is deleted once it is acknowledged.

// The commands come from fsmtest and the scheduler, so a deliberate change to the
// generator or to scheduling policy updates expectedHash. A refactoring must not.
func TestRandomCommandsProducePinnedDigests(t *testing.T) {
	const seedCount, expectedHash = 15, "cf6f6359fbf7886cccf8bc59d6a654d1f30b58a6119768e017c11643027e462b"
	hash := sha256.New()
	for seed := range uint64(seedCount) {
		runRandomCommandsAtVersion(fsm.Version1, seed, func(state *fsm.State) {
			digest := state.Digest()
			hash.Write(digest[:])
		})
	}
	require.Equal(t, expectedHash, fmt.Sprintf("%x", hash.Sum(nil)))
}

// This covers the text that the random commands produce rarely or never. It uses
// neither the generator nor the scheduler.
func TestScriptedCommandsProducePinnedDigests(t *testing.T) {
	const expectedHash = "32f574f4158f3ce9adc6ed8d2500b265e79794271def2cf952a96786bfa0fd79"
	h, hash := newHarnessAtVersion(t, fsm.Version1), sha256.New()
	execute := func(command *record.Command) {
		t.Helper()
		h.mustExecute(command)
		digest := h.Digest()
		hash.Write(digest[:])
	}

	// Claim keys.
	execute(&record.Command{Op: &record.Command_ClaimAppId{ClaimAppId: &record.ClaimAppId{User: "u"}}})

	// The message of an app whose master has used its last attempt, for each kind of exit.
	exits := []*spec.Exit{{}, {Code: 2}, {Signal: 9}, {Code: 3, Message: "detail"}}
	for cause := range spec.Exit_Cause(len(spec.Exit_Cause_name)) {
		exits = append(exits, &spec.Exit{Cause: cause, Code: 1})
	}
	for _, exit := range exits {
		app := h.startApp(&spec.App{Queue: "default", Master: &spec.Master{Resources: oneCore, Task: testTask, MaxAttempts: 1, MustFinish: true}})
		execute(h.grantCommand(app, spec.MasterKey, 1))
		execute(fsmtest.NewExitCommand(h.Node(1), h.Node(1).Slots[0], exit))
	}

	// The message of a container that is reclaimed before it runs a task.
	idleApp := h.startAppWithTask(nil)
	execute(&record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{
		App: uint64(idleApp), Container: uint64(h.Node(1).Slots[0].Container), Outcome: spec.Outcome_OUTCOME_UNUSED,
	}}})

	// The message of a task that its agent does not report after a restore.
	h.startAppWithTask(testTask)
	const restoreUnixMs = 1_800_000_000_000
	require.NoError(t, h.PrepareForRestore(restoreUnixMs, nil))
	h.UndoVersion2Restore() // these digests pin the first release
	execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: h.Node(1).Spec, Incarnation: "first"}}})

	// The details of configuration events.
	for _, modifyConfig := range []func(*spec.Config){
		func(config *spec.Config) { config.Queues = append(config.Queues, &spec.Queue{Name: "batch"}) },
		func(config *spec.Config) { slices.Reverse(config.Queues) },
		func(config *spec.Config) { config.Rules = append(config.Rules, &spec.Rule{Queue: "batch"}) },
	} {
		config := h.Config.CloneVT()
		modifyConfig(config)
		execute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: h.ConfigVersion}}})
	}

	// The details of enrollment and revocation events, and the message of a revoked user's apps.
	for _, enrollment := range []*record.Enroll{{Name: "u"}, {Name: "admin", Admin: true, Groups: []string{"g1", "g2"}}, {Name: "n", Node: true}} {
		execute(&record.Command{Op: &record.Command_Enroll{Enroll: enrollment}})
	}
	for _, revocation := range []*record.Revoke{{Name: "u"}, {Name: "admin", KeepApps: true}, {Name: "n", Node: true}} {
		execute(&record.Command{Op: &record.Command_Revoke{Revoke: revocation}})
	}

	require.Equal(t, expectedHash, fmt.Sprintf("%x", hash.Sum(nil)))
}
