package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestChoiceOfTimeLimit(t *testing.T) {
	unlimited, limited := new(int64(0)), new(int64(60_000))
	for name, test := range map[string]struct {
		limitMs, timeoutMs int64
		reuse              bool
		maxMs              *int64
		expectedMs         int64
		expectsNote        bool
	}{
		"neither":              {maxMs: limited},
		"explicit":             {limitMs: 1000, timeoutMs: 9000, maxMs: unlimited, expectedMs: 1000},
		"implied":              {timeoutMs: 9000, maxMs: unlimited, expectedMs: 14_000},
		"reused container":     {timeoutMs: 9000, reuse: true, maxMs: unlimited},
		"cluster version 1":    {timeoutMs: 9000},
		"timeout at maximum":   {timeoutMs: 60_000, maxMs: limited, expectedMs: 60_000},
		"timeout over maximum": {timeoutMs: 90_000, maxMs: limited, expectedMs: 60_000, expectsNote: true},
		"longest timeout":      {timeoutMs: spec.MaxDurationMs, maxMs: unlimited, expectedMs: spec.MaxDurationMs},
	} {
		job := &Job{Ask: &spec.Ask{TimeLimitMs: test.limitMs}, Task: &spec.Task{TimeoutMs: test.timeoutMs, KeepContainer: test.reuse}}
		limit, err := newTimeLimit(job, &api.Inheritance{MaxTimeLimitMs: test.maxMs})
		require.NoError(t, err, name)
		assert.Equal(t, test.expectedMs, limit.buildAsk().TimeLimitMs, name)
		assert.Equal(t, test.expectsNote, limit.describeCap() != "", name)
	}
	_, err := newTimeLimit(&Job{Ask: &spec.Ask{TimeLimitMs: 1000}}, &api.Inheritance{})
	require.ErrorContains(t, err, "requires cluster version 2")
}

func TestImpliedTimeLimitGrowsUpToMaximumIfItPrecedesTimeout(t *testing.T) {
	job := &Job{Ask: &spec.Ask{}, Task: &spec.Task{TimeoutMs: 10_000}}
	limit, err := newTimeLimit(job, &api.Inheritance{MaxTimeLimitMs: new(int64(60_000))})
	require.NoError(t, err)
	event := newTaskEndedEvent(0, spec.Outcome_OUTCOME_TIME_LIMIT)
	for _, expectedMs := range []int64{15_000, 30_000, 60_000} {
		require.Equal(t, expectedMs, limit.buildAsk().TimeLimitMs)
		event.Container.TimeLimit = time.Duration(expectedMs) * time.Millisecond
		for range 2 { // a second task with the same limit must not raise it again
			assert.Equal(t, expectedMs < 60_000, limit.extendAfter(event))
		}
	}
}

func TestTaskThatStartedLateUsesNoRetry(t *testing.T) {
	state := newJobState(&Job{Tasks: 1}, 1, time.Time{})
	event := newTaskEndedEvent(state.takeIndex(), spec.Outcome_OUTCOME_TIME_LIMIT)
	event.Container.TimeLimit, event.StartedLate = time.Minute, true
	assert.True(t, state.applyEvent(event))
	state.takeIndex()
	event.StartedLate = false
	assert.False(t, state.applyEvent(event))
	assert.Equal(t, []int{1, 0, 1}, []int{state.Summary.Expired, state.Summary.Retried, state.Summary.Failed})
	assert.Equal(t, "reached its time limit of 1m", state.Summary.Failures[0].Reason)
}
