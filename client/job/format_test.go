package job

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Every release must decode the fixtures in testdata/format-1. Their keys are Go
// field names, and a renamed field decodes as zero with no error, so every stored
// field has a distinct non-zero value. Never regenerate a fixture; add a directory
// for each new format.

func newFormat1Checkpoint() *jobState {
	return &jobState{
		Next:  101,
		Open:  map[int]int{91: 2, 92: 3},
		Began: time.Date(2026, time.March, 4, 5, 6, 7, 8, time.UTC),
		Summary: Summary{
			App:           "app-17",
			Tasks:         200,
			Succeeded:     80,
			Failed:        19,
			Unfinished:    102,
			Retried:       21,
			Preempted:     22,
			Lost:          23,
			ElapsedMs:     24_000,
			OutputMissing: true,
			Error:         "job error",
			FailedIndexes: []int{31, 32},
			Failures: []Failure{
				{Index: 33, Input: "input.txt", Node: "node-1", Reason: "failure reason", ExitCode: 34, Signal: 9, LastOutput: "last output\n"},
			},
			Rerun: Indexes{{First: 41, Last: 42}},
		},
		Unlisted: 51,
	}
}

func newFormat1Job() *Job {
	return &Job{
		Ask: &spec.Ask{
			Key:            "ask-key",
			Total:          11,
			Resources:      &spec.Resources{Cpu: 1500, Memory: 1 << 30, Named: map[string]int64{"gpu": 2}},
			Priority:       3,
			Prefer:         []string{"node-1"},
			PreferRacks:    []string{"rack-1"},
			LocalityWaitMs: new(int64(4000)),
			Require:        map[string]string{"disk": "ssd"},
			Avoid:          []string{"node-2"},
			Gang:           true,
			Task:           &spec.Task{Name: "ask-task", Command: []string{"ask-command"}, Env: map[string]string{"A": "a"}, KeepContainer: true, TimeoutMs: 5000},
		},
		// Task.Command is not stored: it is passed as arguments of MasterCommand.
		Task:     &spec.Task{Name: "job-task", Env: map[string]string{"B": "b"}, KeepContainer: true, TimeoutMs: 6000},
		Tasks:    100,
		Only:     Indexes{{First: 7, Last: 9}, {First: 12, Last: 14}},
		Retries:  5,
		Parallel: 20,
	}
}

func TestFormat1CheckpointDecodes(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1/checkpoint.gob")
	require.NoError(t, err)
	actual := &jobState{}
	require.NoError(t, actual.restoreCheckpoint(fixture, nil))

	expected := newFormat1Checkpoint()
	expected.retryQueue = []int{91, 92} // derived from Open
	require.Equal(t, expected, actual)
}

// gob skips a stored field that the type lacks, so decoding alone does not detect
// a field that is removed from both the type and the expected value.
func TestFormat1CheckpointFieldsExist(t *testing.T) {
	for structType, fieldNames := range map[reflect.Type][]string{
		reflect.TypeFor[jobState](): {"Next", "Open", "Began", "Summary", "Unlisted"},
		reflect.TypeFor[Summary](): {
			"App", "Tasks", "Succeeded", "Failed", "Unfinished", "Retried", "Preempted", "Lost",
			"ElapsedMs", "OutputMissing", "Error", "FailedIndexes", "Failures", "Rerun",
		},
		reflect.TypeFor[Failure](): {"Index", "Input", "Node", "Reason", "ExitCode", "Signal", "LastOutput"},
		reflect.TypeFor[Range]():   {"First", "Last"},
	} {
		for _, name := range fieldNames {
			_, found := structType.FieldByName(name)
			require.True(t, found, "%s has no field %s, which is a key of the gob checkpoint", structType, name)
		}
	}
}

func TestFormat1JobJSONRoundTrips(t *testing.T) {
	fixture, err := os.ReadFile("testdata/format-1/job.json")
	require.NoError(t, err)
	// This repeats the decoding in Serve, which cannot be observed without a cluster.
	actual := &Job{Task: &spec.Task{}}
	require.NoError(t, json.Unmarshal(fixture, actual))
	require.Equal(t, newFormat1Job(), actual)

	// Re-encoding detects a removed field, and a key that differs only in case.
	actual.App, actual.Task.Command = &spec.App{Queue: "default"}, []string{"true"}
	app, err := actual.BuildDetachedApp()
	require.NoError(t, err)
	require.JSONEq(t, string(fixture), app.Master.Task.Env["BOBBIN_JOB"])
}
