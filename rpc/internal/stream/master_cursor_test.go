package stream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestOldMasterReceivesTimeLimitAsOutcomeThatItKnows(t *testing.T) {
	state := fsm.New()
	execute := func(commands ...*record.Command) {
		for _, command := range commands {
			_, err := state.Execute(command)
			require.NoError(t, err)
		}
	}
	config, size, task := spec.DefaultConfig(), &spec.Resources{Cpu: 1}, &spec.Task{Command: []string{"true"}}
	config.Queues[0].DefaultTimeLimitMs = new(int64(1000))
	execute(
		&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}},
		&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{Name: "n", Capacity: &spec.Resources{Cpu: 3}}}}},
		&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}}}},
		&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: 1}}},
	)
	execute(fsmtest.NewUpdateCommand(state.App(1), &spec.Update{Asks: []*spec.Ask{
		{Key: "idle", Total: 1, Resources: size},
		{Key: "busy", Total: 1, Resources: size, Task: task},
		{Key: "explicit", Total: 1, Resources: size, Task: task, TimeLimitMs: 1000},
	}}), &record.Command{Op: &record.Command_Grants{Grants: &record.Grants{Asks: []uint64{1, 2, 3}, Nodes: []uint32{1, 1, 1}}}})
	state.Advance(1000)
	execute(&record.Command{Op: &record.Command_EnforceTimeLimits{EnforceTimeLimits: &record.EnforceTimeLimits{Containers: []uint64{1, 2, 3}}}})
	execute(fsmtest.NewStoppedExitCommands(state)...)

	readOutcomes := func(supportsTimeLimits bool) (labels []string) {
		cursor, buffer := &masterCursor{app: 1, supportsTimeLimits: supportsTimeLimits}, &masterMessageBuffer{}
		cursor.readReports(state, state.App(1), buffer)
		for _, report := range buffer.Reports {
			if report.Notice == nil {
				labels = append(labels, report.Outcome.Label())
			}
		}
		return labels
	}
	assert.Equal(t, []string{"preempted", "failed", "time limit"}, readOutcomes(false))
	assert.Equal(t, []string{"time limit", "time limit", "time limit"}, readOutcomes(true))
}
