package raftnode

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
)

func TestPackedEntriesReproduceSpeculativeState(t *testing.T) {
	generator, replica, state := fsmtest.New(1), fsm.New(), fsm.New()
	speculative := SpeculativeState{state: state, scheduler: scheduler.New(state)}
	var packedGrantCount, packedExitCount int
	for range 1000 {
		for range 5 {
			_, _ = speculative.Execute(generator.RandomInput(state)) // the generator also produces invalid commands
		}
		speculative.Plan()
		entry := speculative.takeEntry(1)
		if entry == nil {
			continue
		}
		for _, command := range entry.Commands {
			if len(command.GetGrants().GetAsks()) > 1 {
				packedGrantCount++
			}
			if len(command.GetCleanExits().GetNodes()) > 1 {
				packedExitCount++
			}
		}
		entry.UnixMs = 0 // the speculative state does not put wall-clock times in events
		require.NoError(t, replica.Apply(entry.Seq, 1, entry))
		state.Index, state.Seq = replica.Index, replica.Seq
	}
	require.Equal(t, state.Digest(), replica.Digest())
	require.Greater(t, packedGrantCount, 10)
	require.Greater(t, packedExitCount, 10)
}

func TestClockIsLoggedWhileContainerHasDeadline(t *testing.T) {
	state := fsm.New()
	speculative := SpeculativeState{state: state, scheduler: scheduler.New(state)}
	execute := func(command *record.Command) {
		_, err := speculative.Execute(command)
		require.NoError(t, err)
	}
	hasEntryAt := func(now fsm.Time) bool {
		state.Advance(now)
		speculative.Plan()
		return speculative.takeEntry(1) != nil
	}
	size := &spec.Resources{Cpu: 1}
	execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{Name: "n", Capacity: size}}}})
	execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: spec.DefaultQueue}}}})
	require.True(t, hasEntryAt(0))
	require.False(t, hasEntryAt(5000))

	execute(fsmtest.NewUpdateCommand(state.App(1), &spec.Update{Asks: []*spec.Ask{{Key: "k", Total: 1, Resources: size, TimeLimitMs: 60_000}}}))
	require.True(t, hasEntryAt(5000))
	require.False(t, hasEntryAt(5999))
	require.True(t, hasEntryAt(6000))
	require.EqualValues(t, 7000, speculative.nextClockEntryTime())
}
