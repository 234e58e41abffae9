package sim

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatisticsCoverQueuesAndTheirAncestors(t *testing.T) {
	// a runs from 0s to 40s, and b from 40s to 45s. c never starts, and idle requests nothing.
	result := requireScenarioPasses(t, `
queues: [{name: prod, queues: [{name: etl}, {name: web}]}, {name: tiny, max: {cpu: 1}}]
nodes: [{name: n0, resources: {cpu: 2, memory: 4GiB}}]
events:
  - {submit: {app: a, queue: prod.etl}}
  - {ask: {app: a, resources: *two, runtime: 40s}}
  - {submit: {app: idle, queue: prod.etl}}
  - {at: 10s, submit: {app: b, queue: prod.web}}
  - {at: 10s, ask: {app: b, resources: *two, runtime: 5s}}
  - {at: 20s, submit: {app: c, queue: tiny}}
  - {at: 20s, ask: {app: c, resources: *two, runtime: 20s}}
until: 100s`)
	assert.JSONEq(t, `{
		"apps": 3, "never_started": 1, "still_waiting": 1, "mean_bounded_slowdown": 3.1667,
		"wait": {"mean": 36.667, "p50": 30, "p90": 80, "p95": 80, "p99": 80, "max": 80},
		"utilization": {"cpu": 0.45, "memory": 0.225}}`, toJSON(t, result.Statistics.Overall))

	slowdowns, utilizations := map[string]float64{}, map[string]float64{}
	for _, queue := range result.Statistics.Queues {
		slowdowns[queue.Queue], utilizations[queue.Queue] = *queue.MeanBoundedSlowdown, queue.Utilization["cpu"]
	}
	assert.Equal(t, map[string]float64{"root.prod": 2.25, "root.prod.etl": 1, "root.prod.web": 3.5, "root.tiny": 5}, slowdowns)
	assert.Equal(t, map[string]float64{"root.prod": 0.45, "root.prod.etl": 0.4, "root.prod.web": 0.05, "root.tiny": 0}, utilizations)
}

func TestUtilizationFollowsMovesAndCapacity(t *testing.T) {
	result := requireScenarioPasses(t, `
queues: [{name: first}, {name: second}]
nodes: [{name: n0, resources: *one}]
events:
  - {submit: {app: a, queue: first}}
  - {ask: {app: a, resources: *one}}
  - {at: 10s, move: {app: a, queue: second}}
  - {at: 20s, add_node: {name: n1, resources: *two}}
  - {at: 30s, failover: true}
  - {at: 30s, lose_node: n1}
until: 80s`)
	queues := result.Statistics.Queues
	require.Len(t, queues, 2)
	assert.InDelta(t, 0.1, queues[0].Utilization["cpu"], 0)
	assert.Nil(t, queues[0].Wait, "an app's wait counts in its last queue")
	assert.InDelta(t, 0.7, queues[1].Utilization["cpu"], 0)
}

func TestRunningMasterDoesNotStartItsApp(t *testing.T) {
	result := requireScenarioPasses(t, `
nodes: [{name: n0, resources: *two}]
events: [{submit: {app: a, master: *one}}, {ask: {app: a, resources: *two}}]
until: 1m`)
	assert.Equal(t, 1, result.Statistics.Overall.NeverStartedCount)
	assert.EqualValues(t, 60_000, result.Statistics.Overall.Wait.Max)
}

func TestPercentilesUseNearestRank(t *testing.T) {
	durations := make([]Seconds, 200)
	for i := range durations {
		durations[i] = Seconds(2 * (200 - i))
	}
	assert.Equal(t, &Distribution{Mean: 201, P50: 200, P90: 360, P95: 380, P99: 396, Max: 400}, newDistribution(durations))
}
