package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// checkInvariants is an afterRound callback that verifies the state.
func checkInvariants(round Round) error { return round.State.Check() }

// preamble defines the YAML anchors *one and *two, as container sizes.
const preamble = "x-sizes: [&one {cpu: 1, memory: 1GiB}, &two {cpu: 2, memory: 2GiB}]"

func runScenarioText(text string) (*Result, error) {
	scenario, err := Parse("s.yaml", []byte(preamble+text))
	if err != nil {
		return nil, err
	}
	return Run(scenario, checkInvariants)
}

// requireScenarioPasses runs a scenario, and requires that its checks pass.
func requireScenarioPasses(t *testing.T, text string) *Result {
	t.Helper()
	result, err := runScenarioText(text)
	require.NoError(t, err)
	require.NoError(t, result.Err())
	return result
}

func toJSON[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			scenario, err := Load(path)
			require.NoError(t, err)
			var instants []fsm.Time
			result, err := Run(scenario, func(round Round) error {
				instants = append(instants, round.State.Now)
				return checkInvariants(round)
			})
			require.NoError(t, err)
			require.NotEmpty(t, result.Checks)
			require.NoError(t, result.Err())

			for _, at := range instants {
				scenario.Events = append(scenario.Events, Event{At: at, Action: Failover{}})
			}
			withFailovers, err := Run(scenario, nil)
			require.NoError(t, err)
			assert.Equal(t, result.Containers, withFailovers.Containers, "with a failover at every instant")
			assert.Equal(t, result.Reservations, withFailovers.Reservations, "with a failover at every instant")
		})
	}
}

func TestResultRecordsContainersAndWaitTimes(t *testing.T) {
	result := requireScenarioPasses(t, `
nodes: [{name: n0, resources: *two}]
events:
  - {submit: {app: a}}
  - {ask: {app: a, key: k, resources: *one, runtime: 10500ms}}
  - {at: 1s, submit: {app: b, user: bob}}
  - {at: 2s, ask: {app: b, key: k, total: 2, resources: *two}}
  - {at: 15s, finish: a}
until: 20s`)
	assert.JSONEq(t, `[
		{"app": "a", "key": "k", "node": "n0", "start": 0, "end": 10.5, "outcome": "completed"},
		{"app": "b", "key": "k", "node": "n0", "start": 10.5, "end": null, "outcome": "running"}]`, toJSON(t, result.Containers))
	assert.JSONEq(t, `[{"app": "b", "key": "k", "node": "n0", "start": 2, "end": 10.5}]`, toJSON(t, result.Reservations))

	a, b := result.Apps[0], result.Apps[1]
	assert.Equal(t, &App{
		Name: "a", Queue: "root.default", User: DefaultUser, State: "succeeded",
		End: new(Seconds(15_000)), FirstWait: new(Seconds(0)), Granted: 1, Completed: 1, Waiting: []PendingAsk{},
	}, a)
	assert.EqualValues(t, 8500, *b.FirstWait)
	assert.EqualValues(t, 18_000, b.Wait)
	require.Len(t, b.Waiting, 1)
	assert.Contains(t, b.Waiting[0].Reason, "lacks cpu")
}

func TestTimelineMergesLinesAcrossNodes(t *testing.T) {
	result := requireScenarioPasses(t, `
nodes: [{name: w, count: 7, resources: *two}]
events:
  - {submit: {app: a}}
  - {ask: {app: a, key: k, total: 14, resources: *one}}
  - {at: 90s, lose_node: w3}`)
	var lines []string
	for _, m := range result.Timeline {
		lines = append(lines, fmt.Sprintf("%s|%s|%s", m.At, m.App, m.Text))
	}
	assert.Equal(t, []string{
		"0s||added with 2 cpu, 2 GiB: w0, w1, w2, w3, w4 and 2 more",
		"0s|a|submitted to root.default by user",
		"0s|a|k: asks for a total of 14, of 1 cpu, 1 GiB each",
		"0s|a|k: 14 granted on w0 (2), w1 (2), w2 (2), w3 (2), w4 (2) and 2 more",
		"1m30s||lost: w3",
		"1m30s|a|k: 2 lost on w3",
	}, lines)
}

func TestSimulationSemantics(t *testing.T) {
	for name, text := range map[string]string{
		"replacements for lost containers are added to later totals": `
nodes: [{name: n0, resources: *two}]
events:
  - {submit: {app: a}}
  - {ask: {app: a, total: 2, resources: *one}}
  - {at: 1s, lose_node: n0}
  - {at: 2s, ask: {app: a, total: 3}}
  - {at: 3s, add_node: {name: w, count: 5, resources: *one}}
expect: [{at: 2s, running: 0, lost: 2}, {at: 3s, running: 3, granted: 5}]`,

		"an ask inherits omitted fields from the previous ask in time order": `
nodes: [{name: n0, resources: {cpu: 9, memory: 9g}}, {name: n1, resources: *two, labels: {ssd: true}}]
events:
  - {at: 1s, ask: {app: a, total: 2, runtime: 2s}}
  - {at: 0s, submit: {app: a}}
  - {at: 0s, ask: {app: a, resources: *one, require: {ssd: true}, runtime: 10s}}
expect: [{at: 1s, node: n1, running: 2}, {at: 2999ms, completed: 0}, {at: 3s, completed: 1}, {at: 10s, completed: 2}]`,

		"each instant runs completions, then events, then scheduling": `
nodes: [{name: n0, resources: *one}]
events:
  - {submit: {app: low}}
  - {ask: {app: low, resources: *one}}
  - {submit: {app: high, priority: 1}}
  - {ask: {app: high, resources: *one, runtime: 5s}}
  - {at: 5s, lose_node: n0}
expect: [{at: 0s, app: high, running: 1}, {at: 5s, granted: 1, completed: 1, lost: 0}]`,

		"an app with a master ends only after its last ask completes": `
nodes: [{name: n0, resources: *two}]
events:
  - {submit: {app: a, master: *one}}
  - {at: 1s, ask: {app: a, total: 2, resources: *one, runtime: 1s}}
  - {at: 9s, ask: {app: a, total: 3}}
expect: [{at: 0s, running: 1}, {at: 8s, running: 1, completed: 2}, {at: 10s, running: 0}, {at: 10s, key: master, completed: 1}]`,

		"a master's asks are schedulable as soon as it runs": `
nodes: [{name: w, count: 4, resources: *two}]
events:
  - {submit: {app: a, master: *one}}
  - {submit: {app: b}}
  - {ask: {app: a, total: 99, resources: *one}}
  - {ask: {app: b, total: 99, resources: *one}}
expect: [{at: 0s, app: a, running: 4}, {at: 0s, app: b, running: 4}]`,

		"a lost master is restarted without limit": `
nodes: [&n {name: n0, resources: *two}]
events:
  - {submit: {app: a, master: *one}}
  - {ask: {app: a, resources: *one, runtime: 5s}}
  - {at: 1s, lose_node: n0}
  - {at: 1s, add_node: *n}
  - {at: 2s, lose_node: n0}
  - {at: 2s, failover: true}
  - {at: 2s, add_node: *n}
  - {at: 3s, resize: {node: n0, resources: *one}}
  - {at: 3s, lose_node: n0}
  - {at: 3s, lose_node: n0}
  - {at: 4s, add_node: *n}
expect: [{at: 4s, running: 2, lost: 6}, {at: 9s, running: 0, completed: 2}]`,

		"finish releases all containers and is idempotent": `
nodes: [{name: n0, resources: {cpu: 3, memory: 3g}}]
events:
  - {submit: {app: a, master: *one}}
  - {ask: {app: a, key: small, resources: *one, runtime: 9s}}
  - {at: 1s, ask: {app: a, key: big, resources: *two}}
  - {at: 2s, finish: a}
  - {at: 3s, finish: a}
  - {at: 3s, ask: {app: a, key: small, total: 2}}
expect: [{at: 1s, reserved: 1}, {at: 2s, running: 0, reserved: 0, released: 2}, {at: 20s, granted: 2, completed: 0}]`,

		"a runtime of zero completes in the same instant": `
nodes: [{name: n0, resources: *one}]
events: [{submit: {app: a}}, {ask: {app: a, total: 50, resources: *one, runtime: 0s}}]
expect: [{at: 0s, running: 0, completed: 50}]`,

		"placement rules, access lists and reconfiguration apply": `
queues: [{name: data, max: *one, submit: {groups: [data]}}]
rules: [{queue: "{group}"}]
nodes: [{name: n0, resources: *two}]
events:
  - {submit: {app: a, groups: [data]}}
  - {submit: {app: b, queue: root.data}}
  - {ask: {app: a, total: 2, resources: *one}}
  - {ask: {app: b, resources: *one}}
  - {at: 1s, configure: {queues: [{name: open}]}}
  - {at: 2s, move: {app: a, queue: open}}
expect: [{at: 1s, app: a, running: 1}, {at: 2s, app: a, running: 2}, {at: 2s, app: b, granted: 0}]`,
	} {
		t.Run(name, func(t *testing.T) { assert.NotEmpty(t, requireScenarioPasses(t, text).Checks) })
	}
}

func TestErrListsEachFailedCheck(t *testing.T) {
	result, err := runScenarioText(`
nodes: [{name: n0, resources: *two}]
events: [{submit: {app: a}}, {ask: {app: a, key: k, total: 2, resources: *one}}]
expect:
  - {at: 1s, app: a, key: k, node: n0, running: 3, granted: {max: 2}}
  - {at: 2s, lost: {min: 1}, granted: {min: 0, max: 1}}`)
	require.NoError(t, err)
	assert.False(t, result.Passed)
	assert.EqualError(t, result.Err(), `3 of 4 checks failed:
s.yaml:5: at 1s, app a, key k, node n0: running is 2, expected 3
s.yaml:6: at 2s: lost is 0, expected at least 1
s.yaml:6: at 2s: granted is 2, expected 0 to 1`)
}

func TestScenarioErrorsIncludeLineNumber(t *testing.T) {
	const prefix = `
until: 10s
nodes: [{name: n0, resources: *one}]
events:
  - {submit: {app: a, master: *two}}
`
	for lastLine, expectedError := range map[string]string{
		"  - {ask: {app: b, resources: *one}}":              `unknown app "b"`,
		"  - {finish: b}":                                   `unknown app "b"`,
		"  - {lose_node: n1}":                               `unknown node "n1"`,
		"  - {resize: {node: n1, resources: *one}}":         `unknown node "n1"`,
		"  - {submit: {app: b, queue: etl}}":                `unknown queue "etl"`,
		"  - {submit: {app: b, queue: root}}":               "is not a leaf queue",
		"  - {move: {app: a, queue: etl}}":                  `unknown queue "etl"`,
		"  - {submit: {app: a}}":                            "must have a unique name",
		"  - {submit: {app: b, master: {}}}":                "nonzero amount of cpu",
		"  - {add_node: {name: n0, resources: *one}}":       "already a node named n0",
		"  - {add_node: {name: n 1, resources: *one}}":      "node name",
		"  - {add_node: {name: w, count: 1e9}}":             "from 0 to 100000",
		"  - {add_node: {name: w}}":                         `is missing the required key "resources"`,
		"  - {ask: {app: a, total: 2}}":                     "must specify resources",
		"  - {ask: {app: a, key: master, resources: *one}}": "choose another",
		"  - {ask: {app: a, total: -1}}":                    "whole number",
		"  - {ask: {app: a, resources: {memory: 1024}}}":    "bytes or megabytes",
		"  - {ask: {app: a, runtim: 1s}}":                   `did you mean "runtime"?`,
		"  - {ask: {app: a, time_limit: 0s}}":               "must be longer than 0",
		"  - {at: 5, failover: true}":                       "seconds or milliseconds",
		"  - {at: 5s}":                                      "must have an action",
		"  - {failover: true, finish: a}":                   "both failover and finish",
		"  - {configure: {queues: [{name: a.b}]}}":          "not with dots",
		"expect: [{at: 1s, app: b, running: 0}]":            `unknown app "b"`,
		"expect: [{at: 1s, key: k, running: 0}]":            `unknown key "k"`,
		"expect: [{at: 1s, node: n1, running: 0}]":          `unknown node "n1"`,
		"expect: [{at: 11s, running: 0}]":                   "after until",
		"expect: [{at: 1s, app: a}]":                        "must have an expected count",
		"expect: [{at: 1s, running: {min: 2, max: 1}}]":     "min must not exceed max",
	} {
		_, err := runScenarioText(prefix + lastLine)
		require.ErrorContains(t, err, expectedError, lastLine)
		assert.True(t, strings.HasPrefix(err.Error(), "s.yaml:6: "), err)
	}
	_, err := runScenarioText("\nqueues: [{name: a}]")
	assert.ErrorContains(t, err, "not a scenario")
}

func TestIdleTimeRunsNoRounds(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	size := &spec.Resources{Cpu: 1000}
	scenario := &Scenario{Until: 365 * day, Expect: []Check{{At: 150 * day, Metric: Completed, Min: 1000}}}
	for i := range 1000 {
		scenario.Events = append(scenario.Events, Event{Action: AddNode{&spec.Node{Name: fmt.Sprint("w", i), Capacity: size}}})
	}
	scenario.Events = append(scenario.Events,
		Event{Action: Submit{App: "a"}},
		Event{Action: Ask{App: "a", Spec: &spec.Ask{Key: "k", Total: 1500, Resources: size}, Runtime: new(int64(100 * day))}},
		Event{At: day, Action: Ask{App: "a", Spec: &spec.Ask{Key: "k", Total: 3000}}},
	)
	var days []fsm.Time
	result, err := Run(scenario, func(round Round) error {
		days = append(days, round.State.Now/day)
		return nil
	})
	require.NoError(t, err)
	assert.True(t, result.Passed)
	assert.EqualValues(t, 3000, result.Apps[0].Completed)
	assert.Equal(t, []fsm.Time{0, 1, 100, 200, 300}, days)
}

func TestAfterRoundErrorAbortsRun(t *testing.T) {
	errAbort := errors.New("aborted")
	_, err := Run(&Scenario{}, func(Round) error { return errAbort })
	assert.ErrorIs(t, err, errAbort)
}
