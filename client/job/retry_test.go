package job

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var (
	successExit      = &spec.Exit{}
	failureExit      = &spec.Exit{Code: 1}
	startFailureExit = &spec.Exit{Cause: spec.Exit_CAUSE_NOT_STARTED, Message: "no such file"}
	lostExit         = &spec.Exit{Cause: spec.Exit_CAUSE_LOST}
)

// endTask applies the end of a task on node.
func endTask(state *jobState, index int, node string, exit *spec.Exit) (willRetry bool) {
	event := newTaskEndedEvent(index, spec.Outcome_OUTCOME_FAILED)
	if exit.Succeeded() {
		event.Outcome = spec.Outcome_OUTCOME_FINISHED
	} else if exit.Cause == spec.Exit_CAUSE_LOST {
		event.Outcome = spec.Outcome_OUTCOME_LOST
	}
	event.Container.Node, event.Exit = node, exit
	return state.applyEvent(event)
}

func restartMaster(t *testing.T, state *jobState) *jobState {
	t.Helper()
	restored := newJobState(state.job, 1, time.Time{})
	require.NoError(t, restored.restoreCheckpoint(state.encodeCheckpoint(), nil))
	return restored
}

func TestStartFailureEndsJobOnlyIfNoSiblingHasStarted(t *testing.T) {
	for _, isSiblingHealthy := range []bool{false, true} {
		state := newJobState(&Job{Tasks: 1000}, 1, time.Now())
		sibling := state.takeIndex()
		assert.True(t, endTask(state, state.takeIndex(), "n1", startFailureExit), "it tries another node without a retry")
		assert.True(t, endTask(state, state.takeIndex(), "n2", startFailureExit))
		assert.False(t, endTask(state, state.takeIndex(), "n1", startFailureExit))
		assert.False(t, state.checkStartError())
		done, _ := state.getResult()
		require.False(t, done, "the sibling is still running")

		endTask(state, sibling, "n1", map[bool]*spec.Exit{true: failureExit, false: startFailureExit}[isSiblingHealthy])
		assert.Equal(t, isSiblingHealthy, state.checkStartError())
		done, failure := state.getResult()
		if assert.Equal(t, !isSiblingHealthy, done); done {
			assert.ErrorContains(t, failure, "no such file")
		}
	}
}

func TestExclusionReturnsRetriesAcrossMasterRestarts(t *testing.T) {
	state := newJobState(&Job{Tasks: 10, Retries: 1}, 1, time.Now())
	endTask(state, state.takeIndex(), "bad", failureExit)
	require.False(t, endTask(state, state.takeIndex(), "bad", failureExit), "task 0 has used its retry")
	for _, index := range []int{state.takeIndex(), state.takeIndex(), state.takeIndex()} {
		endTask(state, index, "bad", failureExit)
	}
	for range 3 {
		require.Empty(t, state.Summary.ExcludedNodes)
		state = restartMaster(t, state)
		endTask(state, state.takeIndex(), "good", successExit)
	}
	assert.Equal(t, []string{"bad"}, state.Summary.ExcludedNodes)
	assert.Zero(t, state.Summary.Failed)
	assert.Empty(t, state.Summary.Failures)
	assert.Equal(t, map[int]int{0: 0}, state.Open)
	assert.Equal(t, 0, state.takeIndex())
}

func TestTaskFailsAtFifthLossAcrossMasterRestarts(t *testing.T) {
	state := newJobState(&Job{Tasks: 1, Retries: 100}, 1, time.Now())
	for range 2 * pool.MaxLosses {
		require.True(t, endTask(state, state.takeIndex(), "n1", spec.NewNodeFaultExit("the disk is full")))
	}
	for range pool.MaxLosses - 1 {
		require.True(t, endTask(state, state.takeIndex(), "n1", lostExit))
		state = restartMaster(t, state)
	}
	require.False(t, endTask(state, state.takeIndex(), "n1", lostExit))
	assert.Contains(t, state.Summary.Failures[0].Reason, "lost 5 times")
}
