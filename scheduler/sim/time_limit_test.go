package sim

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTimeLimitAppearsInResult(t *testing.T) {
	result := requireScenarioPasses(t, `
settings: {preemption_grace: 5s}
nodes: [{name: n0, resources: *two}]
events: [{submit: {app: a}}, {ask: {app: a, key: k, resources: *one, time_limit: 30s}}]
until: 1m`)
	assert.JSONEq(t, `[{"app": "a", "key": "k", "node": "n0", "start": 0, "end": 30, "outcome": "expired"}]`, toJSON(t, result.Containers))
	assert.Contains(t, fmt.Sprint(result.Timeline), "{25s a k: 1 under notice until 30s for the time limit on n0} {30s a k: 1 expired on n0}")
}

func TestRefusedAskKeepsItsPreviousRequest(t *testing.T) {
	result := requireScenarioPasses(t, `
queues: [{name: default, max_time_limit: 1m}]
nodes: [&n {name: n0, resources: *one}]
events:
  - {submit: {app: a}}
  - {ask: {app: a, total: 2, resources: *one, runtime: 10s, time_limit: 1m}}
  - {at: 1s, lose_node: n0}
  - {at: 1s, add_node: *n}
  - {at: 1s, ask: {app: a, total: 9, runtime: 1s, time_limit: 2m}}
expect: [{at: 20s, completed: 1}, {at: 1h, granted: 3, completed: 2}]`)
	assert.Equal(t, "the time limit exceeds the max_time_limit of 1m0s in root.default", result.Apps[0].Refusal)
	assert.EqualValues(t, 11_000, result.Apps[0].Wait)
}
