package job

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestMemoryAdvice(t *testing.T) {
	const unmeasured = 0
	for name, test := range map[string]struct {
		requestedMiB int64
		peaksMiB     []uint64 // of the job's two tasks, if they have ended
		expected     string
	}{
		"the largest peak counts":   {4096, []uint64{300, 10}, "at most 300 MiB of memory, far less than the 4 GiB that each requested; with --memory 512MiB,"},
		"a suggestion has a margin": {4096, []uint64{500, 500}, "--memory 1GiB,"},
		"a tiny peak":               {1024, []uint64{1, 1}, "--memory 64MiB,"},
		"a reasonable request":      {4096, []uint64{10, 1100}, ""},
		"the default request":       {512, []uint64{1, 1}, ""},
		"a task was not measured":   {4096, []uint64{1, unmeasured}, ""},
		"a task has not finished":   {4096, []uint64{1}, ""},
	} {
		state := newJobState(&Job{Tasks: 2, Ask: &spec.Ask{Resources: &spec.Resources{Memory: test.requestedMiB << 20}}}, 1, time.Now())
		for _, peakMiB := range test.peaksMiB {
			exit := &spec.Exit{}
			if peakMiB != unmeasured {
				exit.Usage = &spec.TaskUsage{PeakMemoryBytes: peakMiB << 20}
			}
			task := &spec.Task{Name: strconv.Itoa(state.takeIndex())}
			state.applyEvent(pool.Event{Kind: pool.TaskEnded, Task: task, Outcome: spec.Outcome_OUTCOME_FINISHED, Exit: exit})
		}
		if text := state.buildFinalSummary(time.Now(), nil).FormatText(""); test.expected == "" {
			assert.NotContains(t, text, "--memory", name)
		} else {
			assert.Contains(t, text, test.expected, name)
		}
	}
}

func TestInputsThatDoNotFitAreOmittedWithTheDefinition(t *testing.T) {
	files := []*spec.File{{Name: "data", Content: make([]byte, spec.MaxFileBytes)}}
	job := &Job{App: &spec.App{Files: files}, Task: &spec.Task{}, Tasks: 2, Inputs: []string{"a", "b"}}
	array, err := job.buildTaskArray()
	require.ErrorContains(t, err, "exceed 8 MiB")
	assert.True(t, array.EqualVT(&spec.TaskArray{IndexBounds: []uint32{0, 1}}))
}
