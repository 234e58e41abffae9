package fsm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var masterSize = &spec.Resources{Cpu: 1000, Memory: 1 << 30}

// executeUnchecked omits the invariant checks of harness.mustExecute, which scan the whole state.
func executeUnchecked(b *testing.B, state *fsm.State, command *record.Command) fsm.Result {
	b.Helper()
	result, err := state.Execute(command)
	require.NoError(b, err)
	return result
}

// runMaster runs an app of user whose only container is its master.
func runMaster(b *testing.B, state *fsm.State, user string, durationMs int64) {
	b.Helper()
	h, submit := harness{State: state}, submitCommand(&spec.App{Queue: "default", Master: &spec.Master{Resources: masterSize, Task: testTask}})
	submit.GetSubmit().User = user
	app := executeUnchecked(b, state, submit).ID
	executeUnchecked(b, state, &record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: app}}})
	executeUnchecked(b, state, h.grantCommand(fsm.AppID(app), spec.MasterKey, 1))
	state.Advance(state.Now + durationMs)
	executeUnchecked(b, state, h.exitCommand(&spec.Exit{}))
}

// newFullLedger returns a state in which 10,000 users have each run a job on each of 60 days.
func newFullLedger(b *testing.B) *fsm.State {
	b.Helper()
	const userCount = 10_000
	state, register := fsm.New(), &record.Register{Node: &spec.Node{Name: "n", Capacity: masterSize}, Incarnation: "first"}
	executeUnchecked(b, state, syncCommand(0, testUnixMs))
	executeUnchecked(b, state, &record.Command{Op: &record.Command_Register{Register: register}})
	for i := range 60 * userCount {
		runMaster(b, state, fmt.Sprint("user", i%userCount), dayMs/userCount)
	}
	return state
}

func BenchmarkFullLedger(b *testing.B) {
	state := newFullLedger(b)
	for name, query := range map[string]fsm.UsageQuery{"report": {}, "report by day": {DurationMs: 30 * dayMs, StepMs: dayMs}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := state.ReportUsage(query, state.Now)
				require.NoError(b, err)
			}
		})
	}
	b.Run("compaction", func(b *testing.B) {
		due := loadWithCompactionDue(b, state)
		for b.Loop() {
			runMaster(b, due.Clone(), "user0", 1)
		}
		b.ReportMetric(float64(countUsageSamples(b, state)), "samples")
	})
	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(len(saveSnapshot(b, state)))/1e6, "MB")
		}
	})
	b.Run("digest", func(b *testing.B) {
		for b.Loop() {
			state.Digest()
		}
	})
}
