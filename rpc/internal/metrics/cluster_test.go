package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/monitor"
	"github.com/bobbin-sched/bobbin/scheduler"
)

// countSeries scrapes state and returns the number of series of each metric. Gather fails if a
// series is duplicated.
func countSeries(t *testing.T, state *fsm.State) map[string]int {
	t.Helper()
	server, err := monitor.Open("", "", hclog.NewNullLogger())
	require.NoError(t, err)
	state = state.Clone()
	server.RegisterSampler(func(samples monitor.Samples) { sampleState(samples, state, scheduler.New(state).DescribeQueues(), 0) })
	families, err := server.Gather()
	require.NoError(t, err)
	counts := map[string]int{}
	for _, family := range families {
		counts[family.GetName()] = len(family.Metric)
		for _, series := range family.Metric {
			require.GreaterOrEqual(t, series.Gauge.GetValue(), 0.0, family.GetName())
			if strings.HasSuffix(family.GetName(), "_seconds") {
				require.LessOrEqual(t, series.Gauge.GetValue(), toSeconds(state.Now), family.GetName())
			}
		}
	}
	return counts
}

func TestRandomStatesProduceValidSeries(t *testing.T) {
	for seed := range uint64(5) {
		generator, state := fsmtest.New(seed), fsm.New()
		planner := scheduler.New(state)
		for step := range 300 {
			state.Advance(state.Now + 100)
			_, _ = state.Execute(generator.RandomInput(state)) // some commands are deliberately invalid
			if planner.Plan(1000); step%15 == 0 {
				assert.Positive(t, countSeries(t, state)["bobbin_queue_containers"])
			}
		}
	}
}

func TestQueueSeriesAreBoundedAndUnique(t *testing.T) {
	state, config := fsm.New(), spec.DefaultConfig()
	_, err := state.Execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}}}})
	require.NoError(t, err)
	// Adding children leaves the old leaf draining, with the same path as the new parent.
	for i := range 2 * maxSampledQueues {
		config.Queues[0].Queues = append(config.Queues[0].Queues, &spec.Queue{Name: fmt.Sprint("q", i)})
	}
	_, err = state.Execute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	require.NoError(t, err)
	assert.Equal(t, maxSampledQueues, countSeries(t, state)["bobbin_queue_containers"])
}
