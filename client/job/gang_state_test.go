package job

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func newGangOfThree() *jobState {
	return newJobState(&Job{Ask: &spec.Ask{Gang: true}, Tasks: 3}, 1, time.Time{})
}

func newMemberEvent(kind pool.Kind, index int) pool.Event {
	return pool.Event{Kind: kind, Container: pool.Container{ID: uint64(index + 1), Node: "n"}, Task: &spec.Task{Name: strconv.Itoa(index)}}
}

func newMemberEnd(index int, outcome spec.Outcome, exit *spec.Exit) pool.Event {
	event := newMemberEvent(pool.TaskEnded, index)
	event.Outcome, event.Exit = outcome, exit
	return event
}

func TestGangAttemptHasOneCauseAcrossMasterRestarts(t *testing.T) {
	stoppedExit := &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED}
	succeed := func(index int) pool.Event { return newMemberEnd(index, spec.Outcome_OUTCOME_FINISHED, &spec.Exit{}) }
	crash := func(index int) pool.Event {
		return newMemberEnd(index, spec.Outcome_OUTCOME_FAILED, &spec.Exit{Code: 1})
	}
	stop := func(index int) pool.Event { return newMemberEnd(index, spec.Outcome_OUTCOME_RELEASED, stoppedExit) }
	failAt := func(index int) Summary { return Summary{Failed: 1, FailedIndexes: []int{index}} }
	for name, test := range map[string]struct {
		ends     []pool.Event
		expected Summary
	}{
		"success":       {[]pool.Event{succeed(2), succeed(0), succeed(1)}, Summary{Succeeded: 3}},
		"first failure": {[]pool.Event{succeed(0), crash(2), crash(1)}, failAt(2)},
		"killed":        {[]pool.Event{crash(0), newMemberEnd(1, spec.Outcome_OUTCOME_FAILED, &spec.Exit{Signal: 9}), stop(2)}, failAt(1)},
		"time limit":    {[]pool.Event{crash(0), newMemberEnd(2, spec.Outcome_OUTCOME_TIME_LIMIT, stoppedExit), stop(1)}, failAt(2)},
		"preempted":     {[]pool.Event{crash(0), stop(1), newMemberEnd(2, spec.Outcome_OUTCOME_PREEMPTED, stoppedExit)}, Summary{Preempted: 1}},
		"lost after its release": {
			[]pool.Event{crash(0), crash(1), newMemberEnd(2, spec.Outcome_OUTCOME_RELEASED, &spec.Exit{Cause: spec.Exit_CAUSE_LOST})}, Summary{Lost: 1},
		},
	} {
		// The first master stores ends[:checkpointed], and the second inherits ends[checkpointed:inherited].
		for inherited := range len(test.ends) + 1 {
			for checkpointed := range inherited + 1 {
				first, second := newGangOfThree(), newGangOfThree()
				for _, event := range test.ends[:checkpointed] {
					first.applyGangEvent(event)
				}
				events := slices.Clone(test.ends[checkpointed:inherited])
				for _, end := range test.ends[inherited:] {
					end.Kind = pool.TaskStarted
					events = append(events, end)
				}
				require.NoError(t, second.restoreGang(first.encodeCheckpoint(), events))
				for _, event := range test.ends[inherited:] {
					require.False(t, second.Gang.hasAttemptEnded(), name)
					second.applyGangEvent(event)
				}
				require.True(t, second.Gang.hasAttemptEnded(), name)
				require.Equal(t, test.expected.Lost+test.expected.Preempted > 0, second.finishAttempt(), name)
				require.Equal(t, 3-test.expected.Succeeded, second.computeRerunIndexes().count(), name)
				actual := second.Summary
				actual.App, actual.Tasks, actual.Failures = "", 0, nil
				require.Equal(t, test.expected, actual, name)
			}
		}
	}
}

func TestPartlyStartedGangRestartsWithoutARetry(t *testing.T) {
	state := newGangOfThree()
	require.NoError(t, state.restoreGang(nil, []pool.Event{newMemberEvent(pool.TaskStarted, 0)}))
	require.Equal(t, faultIncomplete, state.Gang.Cause)
	state.applyGangEvent(newMemberEnd(0, spec.Outcome_OUTCOME_FAILED, &spec.Exit{Code: 1}))
	require.True(t, state.finishAttempt())
	require.Equal(t, 1, state.Gang.RestartCount)
	require.Equal(t, 3, state.countWaiting())
}

func TestGangFailsAtItsFifthLoss(t *testing.T) {
	state := newGangOfThree()
	for lossCount := 1; lossCount <= 5; lossCount++ {
		for index := range 3 {
			state.applyGangEvent(newMemberEnd(index, spec.Outcome_OUTCOME_LOST, &spec.Exit{Cause: spec.Exit_CAUSE_LOST}))
		}
		require.Equal(t, lossCount < 5, state.finishAttempt())
	}
	_, failure := state.getResult()
	require.ErrorContains(t, failure, "lost 5 times")
}

func TestGangMasterIsOverheadUnlessTheClusterIsOld(t *testing.T) {
	job := &Job{
		App: &spec.App{}, Ask: &spec.Ask{Gang: true, Resources: &spec.Resources{Cpu: 1}}, Task: &spec.Task{Command: []string{"true"}},
		Tasks: spec.MaxGangSize, Parallel: MaxParallel,
	}
	app, err := job.BuildDetachedApp()
	require.NoError(t, err)
	require.True(t, app.Master.Overhead)
	require.Contains(t, app.Master.Task.Capabilities, spec.CapabilityGang)

	job.restartsMembersAlone = true
	app, err = job.BuildDetachedApp()
	require.NoError(t, err)
	require.False(t, app.Master.Overhead)
	require.NotContains(t, app.Master.Task.Env, wholeGangEnv)
	require.Nil(t, newJobState(job, 1, time.Time{}).Gang)
}
