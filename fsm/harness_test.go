package fsm_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// A harness is a state with one 4-core node, in which the test makes the scheduling decisions. It
// checks the invariants after every command.
type harness struct {
	*testing.T
	*fsm.State
}

var (
	oneCore  = &spec.Resources{Cpu: 1000}
	testTask = &spec.Task{Name: "t", Command: []string{"true"}}
)

func newHarness(t *testing.T) harness {
	t.Helper()
	return newHarnessAtVersion(t, fsm.MaxSupportedVersion)
}

func newHarnessAtVersion(t *testing.T, version fsm.Version) harness {
	t.Helper()
	h := harness{t, fsm.NewAtVersion(version)}
	h.registerNode("first")
	return h
}

func (h harness) mustExecute(command *record.Command) fsm.Result {
	h.Helper()
	result, err := h.Execute(command)
	require.NoError(h, err)
	require.NoError(h, h.Check())
	return result
}

// requireRejected requires that command fails with expectedError and leaves the state unchanged.
func (h harness) requireRejected(command *record.Command, expectedError string) {
	h.Helper()
	before := h.Digest()
	_, err := h.Execute(command)
	require.ErrorContains(h, err, expectedError)
	require.ErrorAs(h, err, new(*fsm.CommandError))
	require.Equal(h, before, h.Digest())
}

func (h harness) registerNode(incarnation string) fsm.Result {
	node := &spec.Node{Name: "n", Capacity: &spec.Resources{Cpu: 4000}}
	return h.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node, Incarnation: incarnation}}})
}

func submitCommand(app *spec.App) *record.Command {
	return &record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: app, User: "u"}}}
}

// startApp submits and admits an app.
func (h harness) startApp(app *spec.App) fsm.AppID {
	id := h.mustExecute(submitCommand(app)).ID
	h.mustExecute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: id}}})
	return fsm.AppID(id)
}

func (h harness) updateCommand(app fsm.AppID, update *spec.Update) *record.Command {
	return fsmtest.NewUpdateCommand(h.App(app), update)
}

func (h harness) askCommand(app fsm.AppID, ask *spec.Ask) *record.Command {
	return h.updateCommand(app, &spec.Update{Asks: []*spec.Ask{ask}})
}

func (h harness) grantCommand(app fsm.AppID, key string, count int) *record.Command {
	grant := &record.Grant{Ask: uint64(h.AskByKey(h.App(app), key).ID), Nodes: slices.Repeat([]uint32{1}, count)}
	return &record.Command{Op: &record.Command_Grant{Grant: grant}}
}

// startAppWithTask starts an app with one container that runs task, or is idle if task is nil.
func (h harness) startAppWithTask(task *spec.Task) fsm.AppID {
	app := h.startApp(&spec.App{Queue: "default"})
	h.mustExecute(attachCommand(app, "session", false))
	h.mustExecute(h.askCommand(app, &spec.Ask{Key: "k", Total: 1, Resources: oneCore, Task: task}))
	h.mustExecute(h.grantCommand(app, "k", 1))
	return app
}

func attachCommand(app fsm.AppID, session string, resume bool) *record.Command {
	return &record.Command{Op: &record.Command_Attach{Attach: &record.Attach{App: uint64(app), Session: session, Resume: resume}}}
}

func killCommand(app fsm.AppID) *record.Command {
	return &record.Command{Op: &record.Command_End{End: &record.End{App: uint64(app), State: spec.AppState_APP_STATE_KILLED}}}
}

// exitCommand returns the command that ends the task in the node's oldest container.
func (h harness) exitCommand(exit *spec.Exit) *record.Command {
	return fsmtest.NewExitCommand(h.Node(1), h.Node(1).Slots[0], exit)
}

func (h harness) reportedOutcomes(app fsm.AppID) (outcomes []spec.Outcome) {
	for report := range h.App(app).ReportsAfter(0) {
		outcomes = append(outcomes, report.Outcome)
	}
	return outcomes
}

// runRandomCommands runs seeded random inputs and the scheduler on a new state. It returns the
// state and the log entries that produce it, and calls afterEntry after each entry.
func runRandomCommands(seed uint64, afterEntry func(*fsm.State)) (*fsm.State, []*record.Entry) {
	return runRandomCommandsAtVersion(fsm.MaxSupportedVersion, seed, afterEntry)
}

func runRandomCommandsAtVersion(version fsm.Version, seed uint64, afterEntry func(*fsm.State)) (*fsm.State, []*record.Entry) {
	generator, state := fsmtest.New(seed), fsm.NewAtVersion(version)
	planner := scheduler.New(state)
	var entries []*record.Entry
	for seq := range uint64(120) {
		state.Advance(state.Now + 300)
		entry := &record.Entry{Version: state.ClusterVersion, Term: 1, Seq: seq + 1, NowMs: state.Now}
		tryExecute := func(command *record.Command) bool {
			result, _ := state.Execute(command)
			if result.Changed {
				entry.Commands = append(entry.Commands, command)
			}
			return result.Changed
		}
		if seq%10 == 0 {
			tryExecute(syncCommand(state.Now, testUnixMs+2*state.Now)) // rejected at Version1
		}
		for range 3 {
			tryExecute(generator.RandomInput(state))
		}
		openOffer, closeOffer := generator.RandomOffer(state)
		offered := generator.OneIn(10) && tryExecute(openOffer)
		decisions, _ := planner.Plan(1000)
		if entry.Commands = append(entry.Commands, decisions...); offered {
			tryExecute(closeOffer)
		}
		entries = append(entries, entry)
		afterEntry(state)
	}
	return state, entries
}

// reloadFromSnapshot returns a harness whose state is loaded from a snapshot of h's.
func (h harness) reloadFromSnapshot() harness {
	var snapshot bytes.Buffer
	require.NoError(h, h.Save(&snapshot))
	state, err := fsm.Load(&snapshot)
	require.NoError(h, err)
	return harness{h.T, state}
}
