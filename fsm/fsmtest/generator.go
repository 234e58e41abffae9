// Package fsmtest generates seeded random commands, for property tests of the state machine and of
// the packages built on it. The sequence for a seed is pinned by golden hashes, so the order of
// random draws must not change by accident.
package fsmtest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// GiB is a gibibyte.
const GiB = 1 << 30

// A CommandGenerator generates the commands of operators, masters and agents at random. The state
// machine rejects some of them, as it does in production.
type CommandGenerator struct {
	*rand.Rand
	// HasTimeLimits gives time limits to some asks and queues. It needs fsm.Version2.
	HasTimeLimits bool
	// HasDependencies gives dependencies to some apps. It needs fsm.Version2.
	HasDependencies bool
}

// New returns a generator with the given seed.
func New(seed uint64) CommandGenerator { return CommandGenerator{Rand: rand.New(rand.NewPCG(seed, 0))} }

// OneIn returns true with probability 1/n.
func (g CommandGenerator) OneIn(n int) bool { return g.IntN(n) == 0 }

// pickOne returns a random element of choices, or the zero value if there are none.
func pickOne[T any](g CommandGenerator, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[g.IntN(len(choices))]
	}
	return choice
}

// pickOptional returns a random element of choices with probability 1/oneIn, and otherwise nil.
func pickOptional[T any](g CommandGenerator, oneIn int, choices ...T) *T {
	if !g.OneIn(oneIn) {
		return nil
	}
	return new(pickOne(g, choices...))
}

// RandomConfigure returns a command that installs a random queue tree.
func (g CommandGenerator) RandomConfigure(state *fsm.State) *record.Command {
	config := spec.DefaultConfig()
	config.Settings.PreemptionGraceMs, config.Settings.LocalityWaitMs = pickOne[int64](g, 0, 1500, 3000), pickOne[int64](g, 0, 700, 2000)
	for config.Queues = g.randomQueues(0); config.Check() != nil; {
		config.Queues = g.randomQueues(0)
	}
	return &record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: state.ConfigVersion}}}
}

func (g CommandGenerator) randomQueues(depth int) (queues []*spec.Queue) {
	for i := range 1 + g.IntN(3) {
		q := &spec.Queue{
			Name:           string(rune('a' + i)),
			Guaranteed:     g.randomQuota(3, 1),
			Max:            g.randomQuota(4, 3),
			UserMax:        g.randomQuota(8, 2),
			Weight:         pickOptional[int64](g, 2, 0, 500, 2000, 7000),
			PreemptAfterMs: pickOptional[int64](g, 2, 0, 2000),
			Protected:      g.OneIn(10),
			Order:          pickOptional(g, 4, spec.Queue_ORDER_FIFO),
			UserShare:      pickOptional[int64](g, 4, 100_000, 500_000),
			MaxMasterShare: pickOptional[int64](g, 4, 100_000, spec.Million),
			MaxApps:        pickOptional[uint32](g, 6, 1, 3),
		}
		if g.HasTimeLimits {
			q.DefaultTimeLimitMs, q.MaxTimeLimitMs = pickOptional[int64](g, 3, 0, 2000), pickOptional[int64](g, 4, 0, 3000, 20_000)
		}
		if depth < 2 && g.OneIn(3) {
			q.Queues = g.randomQueues(depth + 1)
		}
		queues = append(queues, q)
	}
	return queues
}

func (g CommandGenerator) randomQuota(oneIn int, scale int64) *spec.Quota {
	switch {
	case !g.OneIn(oneIn):
		return nil
	case g.OneIn(2):
		return &spec.Quota{Fraction: new(scale * pickOne[int64](g, 100_000, 250_000, 330_000))}
	}
	return &spec.Quota{Amounts: pickOne(g,
		map[string]int64{"memory": scale * 4 * GiB},
		map[string]int64{"cpu": scale * 3000, "memory": scale * 6 * GiB},
		map[string]int64{"gpu": scale - 1},
	)}
}

func (g CommandGenerator) randomNodeName() string { return fmt.Sprint("n", g.IntN(8)) }

func (g CommandGenerator) randomCapacity() *spec.Resources {
	r := &spec.Resources{Cpu: pickOne[int64](g, 2000, 4000, 8000), Memory: pickOne[int64](g, 4, 8, 16) * GiB}
	if g.OneIn(4) {
		r.Named = map[string]int64{"gpu": 2}
	}
	return r
}

// RandomSize returns a random container size.
func (g CommandGenerator) RandomSize() *spec.Resources {
	r := &spec.Resources{Cpu: pickOne[int64](g, 0, 500, 1000, 1000, 1000, 3000), Memory: pickOne[int64](g, 1, 1, 1, 2, 3, 7) * GiB}
	if g.OneIn(10) {
		r.Named = map[string]int64{"gpu": 1}
	}
	return r
}

// RandomRegister returns a command that adds or restarts a random node.
func (g CommandGenerator) RandomRegister(*fsm.State) *record.Command {
	node := &spec.Node{
		Name: g.randomNodeName(), Rack: pickOne(g, "", "r1", "r2"),
		Labels: map[string]string{"disk": pickOne(g, "ssd", "hdd")}, Capacity: g.randomCapacity(),
	}
	return &record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node, Incarnation: pickOne(g, "first", "first", "second")}}}
}

func (g CommandGenerator) randomLeafPath(state *fsm.State) string {
	leaves := slices.DeleteFunc(slices.Collect(state.Queues()), func(q *fsm.Queue) bool { return !q.Leaf })
	return pickOne(g, leaves...).Path
}

var testTask = &spec.Task{Command: []string{"true"}}

// RandomSubmit returns a command that submits a random app.
func (g CommandGenerator) RandomSubmit(state *fsm.State) *record.Command {
	app := &spec.App{Queue: g.randomLeafPath(state), Priority: pickOne[int32](g, 0, 0, 0, 1)}
	if g.OneIn(4) {
		app.Master = &spec.Master{Resources: &spec.Resources{Cpu: 500, Memory: GiB}, Task: testTask}
		app.Files = []*spec.File{{Name: "input", Content: []byte("text")}}
	}
	for g.HasDependencies && g.OneIn(3) {
		list := pickOne(g, &app.After, &app.AfterAny)
		*list = append(*list, 1+g.Uint64N(uint64(g.randomApp(state).ID)))
	}
	submit := &record.Submit{App: app, User: pickOne(g, "u1", "u2", "u3")}
	return &record.Command{Request: fmt.Sprint(g.IntN(200)), Op: &record.Command_Submit{Submit: submit}}
}

// randomApp returns an app that is not done, or a placeholder if there is none.
func (g CommandGenerator) randomApp(state *fsm.State) *fsm.App {
	if app := pickOne(g, slices.DeleteFunc(slices.Collect(state.Apps()), (*fsm.App).Done)...); app != nil {
		return app
	}
	return &fsm.App{ID: 1}
}

// NewUpdateCommand returns the command for update as the next update from app's master. It sets update.Seq.
func NewUpdateCommand(app *fsm.App, update *spec.Update) *record.Command {
	update.Seq = app.ConfirmedSeq + 1
	return &record.Command{Op: &record.Command_Update{Update: &record.Update{App: uint64(app.ID), Session: app.Session, Update: update}}}
}

// RandomAsk returns a command that creates or modifies a random ask.
func (g CommandGenerator) RandomAsk(state *fsm.State) *record.Command {
	app := g.randomApp(state)
	ask := &spec.Ask{Key: pickOne(g, "x", "y", "z"), Total: pickOne[uint64](g, 0, 1, 2, 3, 6, 40)}
	old := state.AskByKey(app, ask.Key)
	if old != nil {
		ask.Total += old.Granted
	}
	if old == nil || g.OneIn(8) {
		ask.Resources, ask.Priority, ask.Gang = g.RandomSize(), pickOne[int32](g, 0, 0, 1), g.OneIn(6)
		if !g.OneIn(4) {
			ask.Task = g.randomTask(state)
		}
		if g.HasTimeLimits {
			ask.TimeLimitMs = pickOne[int64](g, 0, 0, 1, 1000, 3000, 12_000, 1_800_000, 18_000_000)
		}
		switch g.IntN(10) {
		case 0, 1:
			ask.Prefer = []string{g.randomNodeName()}
		case 2:
			ask.PreferRacks = []string{"r1"}
		case 3:
			ask.Require = map[string]string{"disk": "ssd"}
		case 4:
			ask.Avoid = []string{g.randomNodeName(), g.randomNodeName()}
		case 5:
			if state.ClusterVersion >= fsm.Version2 {
				ask.Capabilities = g.randomCapabilities()
			}
		}
	}
	return NewUpdateCommand(app, &spec.Update{Asks: []*spec.Ask{ask}})
}

// NewExitCommand returns the command that reports the exit of the task in slot.
func NewExitCommand(node *fsm.Node, slot fsm.Slot, exit *spec.Exit) *record.Command {
	id := &spec.TaskID{App: uint64(slot.App), Container: uint64(slot.Container), Number: slot.TaskNumber}
	return record.NewExitsCommand(uint32(node.ID), []*spec.TaskExit{{Task: id, Exit: exit}})
}

// NewStoppedExitCommands returns a command that reports the exit of each task that has been ordered to stop.
func NewStoppedExitCommands(state *fsm.State) (commands []*record.Command) {
	for node := range state.Nodes() {
		for _, slot := range node.Slots {
			if slot.Stopping {
				commands = append(commands, NewExitCommand(node, slot, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}))
			}
		}
	}
	return commands
}

func (g CommandGenerator) randomNode(state *fsm.State) *fsm.Node {
	if node := pickOne(g, slices.Collect(state.Nodes())...); node != nil {
		return node
	}
	return &fsm.Node{ID: 1}
}

func (g CommandGenerator) randomExit(state *fsm.State) *record.Command {
	node := g.randomNode(state)
	exit := &spec.Exit{}
	if g.OneIn(4) {
		exit = &spec.Exit{Cause: spec.Exit_Cause(g.IntN(len(spec.Exit_Cause_name))), Code: 1}
	}
	return NewExitCommand(node, pickOne(g, node.Slots...), exit)
}

// randomMasterUpdate returns a routine update: releases, task starts, an acknowledgment and,
// rarely, Finish.
func (g CommandGenerator) randomMasterUpdate(state *fsm.State) *record.Command {
	app, update := g.randomApp(state), &spec.Update{}
	for c := range state.ContainersAfter(app, 0) {
		switch {
		case g.OneIn(6):
			update.Releases = append(update.Releases, uint64(c.ID))
		case c.Task == nil && g.OneIn(2):
			task := g.randomTask(state).CloneVT()
			task.KeepContainer = g.OneIn(2)
			update.Starts = append(update.Starts, &spec.Start{Container: uint64(c.ID), Task: task})
		}
	}
	for report := range app.ReportsAfter(0) {
		if g.OneIn(2) {
			update.Acknowledge, update.Checkpoint = report.Seq, []byte(report.Task+"done")
		}
	}
	if g.OneIn(20) {
		update.Finish = &spec.Finish{Succeeded: g.OneIn(2)}
	}
	return NewUpdateCommand(app, update)
}

// randomDisruption returns one of the less frequent commands, such as a drain or a kill.
func (g CommandGenerator) randomDisruption(state *fsm.State) *record.Command {
	app, node := g.randomApp(state), uint32(g.randomNode(state).ID)
	return pickOne(g,
		g.RandomConfigure(state),
		&record.Command{Op: &record.Command_SetNodeState{SetNodeState: &record.SetNodeState{Node: node, State: spec.NodeState(g.IntN(3))}}},
		&record.Command{Op: &record.Command_Resize{Resize: &record.Resize{Node: node, Capacity: g.randomCapacity()}}},
		&record.Command{Op: &record.Command_Drain{Drain: &record.Drain{Node: node, GraceMs: pickOptional[int64](g, 3, 0, 2500)}}},
		&record.Command{Op: &record.Command_Move{Move: &record.Move{App: uint64(app.ID), Queue: g.randomLeafPath(state)}}},
		&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(app.ID), State: spec.AppState_APP_STATE_KILLED}}},
		&record.Command{Op: &record.Command_CleanUpApp{CleanUpApp: &record.CleanUpApp{App: 1 + g.Uint64N(uint64(app.ID))}}},
		&record.Command{Op: &record.Command_Attach{Attach: &record.Attach{App: uint64(app.ID), Session: pickOne(g, "s1", "s2"), Container: uint64(app.Master)}}},
	)
}

// RandomInput returns a random command of any kind other than a scheduler decision or an offer.
func (g CommandGenerator) RandomInput(state *fsm.State) *record.Command {
	if state.ClusterVersion >= fsm.Version2 && g.OneIn(12) {
		return g.randomNodeCommand(state)
	}
	return pickOne(g,
		g.RandomRegister, g.RandomSubmit, g.RandomSubmit, g.randomDisruption, g.randomDisruption, g.randomMasterUpdate, g.randomMasterUpdate,
		g.RandomAsk, g.RandomAsk, g.RandomAsk, g.RandomAsk, g.RandomAsk, g.RandomAsk,
		g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit, g.randomExit,
	)(state)
}

// RandomOffer returns the commands that open and close a random offer. Run the scheduler between them.
func (g CommandGenerator) RandomOffer(state *fsm.State) (openOffer, closeOffer *record.Command) {
	node := uint32(g.randomNode(state).ID)
	return &record.Command{Op: &record.Command_OpenOffer{OpenOffer: &record.OpenOffer{Node: node, Resources: g.randomCapacity()}}},
		&record.Command{Op: &record.Command_CloseOffer{CloseOffer: &record.CloseOffer{Node: node}}}
}
