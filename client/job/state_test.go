package job

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func newTaskEndedEvent(index int, outcome spec.Outcome) pool.Event {
	return pool.Event{Kind: pool.TaskEnded, Task: &spec.Task{Name: strconv.Itoa(index)}, Outcome: outcome}
}

// The master is replaced at random times. Its in-flight starts and its latest checkpoint may or may
// not be lost. The local variables model the cluster, and record what the tasks really did.
func TestMasterRestartsNeitherRepeatNorSkipIndexes(t *testing.T) {
	outcomes := []spec.Outcome{
		spec.Outcome_OUTCOME_FINISHED, spec.Outcome_OUTCOME_FAILED, spec.Outcome_OUTCOME_PREEMPTED, spec.Outcome_OUTCOME_LOST,
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		job := &Job{Tasks: 1 + random.IntN(40), Retries: random.IntN(3)}
		var (
			inFlightStarts, running []int
			reports                 []pool.Event // since the checkpoint
			appliedCount            int
			checkpoint              []byte
			succeeded               = map[int]bool{}
			failureCounts           = map[int]int{}
		)
		state := newJobState(job, 1, time.Time{})
		for done := false; !done; done, _ = state.getResult() {
			switch roll := random.IntN(20); {
			case roll < 5 && state.countWaiting() > 0:
				inFlightStarts = append(inFlightStarts, state.takeIndex())
			case roll < 10 && len(inFlightStarts) > 0:
				index := inFlightStarts[0]
				require.False(t, succeeded[index] || failureCounts[index] > job.Retries || slices.Contains(running, index), "seed %d", seed)
				inFlightStarts, running = inFlightStarts[1:], append(running, index)
			case roll < 14 && len(running) > 0:
				i := random.IntN(len(running))
				index, outcome := running[i], outcomes[random.IntN(len(outcomes))]
				running, reports = slices.Delete(running, i, i+1), append(reports, newTaskEndedEvent(index, outcome))
				switch outcome {
				case spec.Outcome_OUTCOME_FINISHED:
					succeeded[index] = true
				case spec.Outcome_OUTCOME_FAILED:
					failureCounts[index]++
				}
			case roll < 18:
				for ; appliedCount < len(reports); appliedCount++ {
					state.applyEvent(reports[appliedCount])
				}
			case roll < 19:
				checkpoint, reports, appliedCount = state.encodeCheckpoint(), reports[appliedCount:], 0
			default:
				inherited := slices.Clone(reports)
				for _, index := range running {
					inherited = append(inherited, pool.Event{Kind: pool.TaskStarted, Task: &spec.Task{Name: strconv.Itoa(index)}})
				}
				state, inFlightStarts, appliedCount = newJobState(job, 1, time.Time{}), nil, len(reports)
				require.NoError(t, state.restoreCheckpoint(checkpoint, inherited))
			}
		}
		assert.Len(t, succeeded, state.Summary.Succeeded, "seed %d", seed)
		for index := range job.Tasks {
			assert.True(t, succeeded[index] || failureCounts[index] == job.Retries+1, "seed %d, index %d", seed, index)
		}
	}
}

func TestCheckpointSizeIsIndependentOfTaskCount(t *testing.T) {
	state := newJobState(&Job{Tasks: 100_000}, 1, time.Now())
	state.takeIndex() // this task never ends, and stays in Open
	for state.countWaiting() > 0 {
		state.applyEvent(newTaskEndedEvent(state.takeIndex(), spec.Outcome_OUTCOME_FINISHED))
	}
	assert.Less(t, len(state.encodeCheckpoint()), 1000)
}

func TestLargestCheckpointIsUnderSizeLimit(t *testing.T) {
	state := newJobState(&Job{Tasks: MaxTasks}, 1, time.Now())
	state.Next = MaxTasks / 2
	for range 2 * maxFailedIndexes {
		event := newTaskEndedEvent(state.takeIndex(), spec.Outcome_OUTCOME_FAILED)
		event.Exit = &spec.Exit{LastOutput: make([]byte, spec.MaxMessageBytes)}
		state.applyEvent(event)
	}
	for i := range MaxParallel {
		index := state.takeIndex()
		event := newTaskEndedEvent(index, spec.Outcome_OUTCOME_FAILED)
		event.Container.Node = fmt.Sprint("node-", i%5000)
		state.History.Record(event)
		state.Open[index] = 60_000
	}
	assert.Less(t, len(state.encodeCheckpoint()), spec.MaxCheckpointBytes)
}

func TestFormatFailedIndexesMergesAndTruncates(t *testing.T) {
	s := Summary{Failed: 5, FailedIndexes: []int{12, 8, 3, 7, 9}}
	assert.Equal(t, "3, 7-9, 12", s.formatFailedIndexes())

	s = Summary{Failed: 50_000}
	for i := range maxFailedIndexes {
		s.FailedIndexes = append(s.FailedIndexes, MaxTasks-2*i)
	}
	assert.Less(t, len(s.formatFailedIndexes()), spec.MaxMessageBytes)
	assert.Contains(t, s.formatFailedIndexes(), fmt.Sprint(50_000-30, " more"))
}

// Wherever a job stops, and across any number of master restarts, the rerun set is exactly the
// selected tasks that have not succeeded.
func TestRerunIndexesAreTasksThatHaveNotSucceeded(t *testing.T) {
	for seed := range uint64(200) {
		random, remaining := rand.New(rand.NewPCG(seed, 0)), map[int]bool{}
		for range 1 + random.IntN(20) {
			remaining[random.IntN(30)] = true
		}
		job := &Job{Tasks: 30, Only: mergeRanges(toRanges(maps.Keys(remaining)))}
		state := newJobState(job, 1, time.Time{})
		for state.countWaiting() > 0 && random.IntN(15) > 0 {
			index := state.takeIndex()
			require.True(t, remaining[index], "seed %d", seed)
			switch random.IntN(4) {
			case 0:
				checkpoint := state.encodeCheckpoint()
				state = newJobState(job, 1, time.Time{})
				require.NoError(t, state.restoreCheckpoint(checkpoint, nil))
			case 1:
				state.applyEvent(newTaskEndedEvent(index, spec.Outcome_OUTCOME_FAILED))
			default:
				state.applyEvent(newTaskEndedEvent(index, spec.Outcome_OUTCOME_FINISHED))
				delete(remaining, index)
			}
		}
		assert.Equal(t, slices.Sorted(maps.Keys(remaining)), slices.Collect(state.computeRerunIndexes().All()), "seed %d", seed)
	}
}

func TestRerunIndexesIncludeUnlistedFailures(t *testing.T) {
	state := newJobState(&Job{Tasks: maxFailedIndexes + 5}, 1, time.Time{})
	state.applyEvent(newTaskEndedEvent(state.takeIndex(), spec.Outcome_OUTCOME_FINISHED))
	for state.countWaiting() > 0 {
		state.applyEvent(newTaskEndedEvent(state.takeIndex(), spec.Outcome_OUTCOME_FAILED))
	}
	assert.Equal(t, Indexes{{1, maxFailedIndexes + 4}}, state.computeRerunIndexes())
}
