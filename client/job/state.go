package job

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	maxFailedIndexes = 10_000 // limit on len(Summary.FailedIndexes)
	maxFailures      = 10     // limit on len(Summary.Failures)
)

// A jobState tracks which of a job's tasks still have to run. It does no I/O.
//
// Its exported fields are the gob checkpoint, so they must not be renamed. Their size depends on
// the number of tasks that run at once, not on the number in the job.
type jobState struct {
	// Next is the lowest index that can still be assigned. Each of the job's indexes below Next is
	// either in Open or finished, which means that it has succeeded or has used up its retries.
	Next int
	// Open maps each index that is assigned and not finished to its number of failed runs.
	Open map[int]int
	// Began is the time from which Summary.ElapsedMs is measured.
	Began   time.Time
	Summary Summary
	// Unlisted is 1 + the lowest failed index that did not fit in Summary.FailedIndexes, or 0 if
	// all of them fit.
	Unlisted int
	// MeasuredSuccesses counts the successful runs that Summary.PeakMemoryBytes covers.
	MeasuredSuccesses int
	// Gang is nil unless the job runs as a gang. No index is then assigned until the gang has succeeded.
	Gang *gangState
	// History has the recent failures and losses, by task and by node.
	History pool.History
	// HasRun is set once a task is known to have started, which shows that the command is valid.
	HasRun bool

	input      *inputSession // nil unless the job is interactive
	job        *Job
	indexes    Indexes // the indexes that the job runs
	retryQueue []int   // the indexes in Open that are not running, in the order in which to run them
	fatalError error   // set by a failure that ends the whole job early

	unmarkedFailures []int    // see markFailedTasks
	canRerun         bool     // the cluster stores what `app rerun` needs
	queuedRetryCount int      // the indexes that queueRetries has taken from retryQueue, until they start
	startError       error    // see checkStartError
	notes            []string // not yet shown
}

func newJobState(job *Job, appID uint64, now time.Time) *jobState {
	return &jobState{
		Open:    map[int]int{},
		Began:   now,
		Summary: Summary{App: spec.FormatApp(appID), Tasks: job.getIndexes().count()},
		Gang:    newGangState(job),
		job:     job,
		indexes: job.getIndexes(),
	}
}

func (s *jobState) encodeCheckpoint() []byte {
	var buffer bytes.Buffer
	_ = gob.NewEncoder(&buffer).Encode(s) // fails only for a type that gob does not support
	return buffer.Bytes()
}

// restoreCheckpoint loads an earlier master's checkpoint, unless it is empty, and then applies
// inherited, the pool's events since that checkpoint.
func (s *jobState) restoreCheckpoint(checkpoint []byte, inherited []pool.Event) error {
	if len(checkpoint) > 0 {
		if err := gob.NewDecoder(bytes.NewReader(checkpoint)).Decode(s); err != nil {
			return fmt.Errorf("cannot decode the previous master's checkpoint: %w", err)
		}
	}
	running := map[int]bool{}
	for _, event := range inherited {
		index, ok := s.parseTaskIndex(event)
		if !ok {
			continue
		}
		// Indexes are assigned in order, so all lower ones were assigned too. Any of them that has
		// no event never started, and goes into retryQueue below.
		for s.indexes.findNext(s.Next) <= index {
			s.openNextIndex()
		}
		if event.Kind == pool.TaskStarted {
			running[index] = true
		}
		s.applyEvent(event)
	}
	s.retryQueue = slices.DeleteFunc(slices.Sorted(maps.Keys(s.Open)), func(index int) bool { return running[index] })
	return nil
}

// parseTaskIndex returns the index of event's task, which is the task's name.
func (s *jobState) parseTaskIndex(event pool.Event) (index int, ok bool) {
	index, err := strconv.Atoi(event.Task.GetName())
	return index, err == nil && index >= 0 && index < s.job.Tasks
}

// countWaiting returns how many tasks are neither finished nor running.
func (s *jobState) countWaiting() int {
	if s.Gang != nil && s.Gang.countStarted() > 0 {
		return 0
	}
	return len(s.retryQueue) + s.queuedRetryCount + s.Summary.Tasks - s.Summary.Succeeded - s.Summary.Failed - len(s.Open)
}

// takeIndex returns the index of the next task to start. Retries go first, which keeps Open small.
func (s *jobState) takeIndex() (index int) {
	if len(s.retryQueue) > 0 {
		index, s.retryQueue = s.retryQueue[0], s.retryQueue[1:]
		return index
	}
	return s.openNextIndex()
}

// openNextIndex adds the lowest unassigned index to Open and returns it.
func (s *jobState) openNextIndex() (index int) {
	index = s.indexes.findNext(s.Next)
	s.Open[index], s.Next = 0, index+1
	return index
}

// applyEvent records the end of a task's run, and reports whether it added the task to retryQueue.
// It ignores other kinds of event.
func (s *jobState) applyEvent(event pool.Event) (willRetry bool) {
	index, ok := s.parseTaskIndex(event)
	_, isOpen := s.Open[index]
	if event.Kind != pool.TaskEnded || !ok || !isOpen {
		return false
	}
	s.recordUsage(event)
	if event.Exit != nil && !isStartFailure(event) && !event.Exit.IsNodeFault() {
		s.HasRun, s.startError = true, nil
	}
	verdict := s.History.Record(event)
	for _, exclusion := range verdict.Exclusions {
		s.applyExclusion(exclusion)
	}
	summary := &s.Summary
	switch {
	case event.Outcome == spec.Outcome_OUTCOME_FINISHED:
		summary.Succeeded++
		delete(s.Open, index)
		return false
	case verdict.ReachedLossLimit:
		failure := s.buildFailure(index, event)
		failure.Reason += fmt.Sprintf("; it has been lost %d times, which is the limit, so check whether it crashes its nodes", pool.MaxLosses)
		s.recordFinalFailure(failure)
		return false
	case s.isFreeFailure(event, verdict):
		summary.Retried++
	case event.Failed() && s.Open[index] >= s.job.Retries:
		failure := s.buildFailure(index, event)
		if s.recordFinalFailure(failure); isStartFailure(event) {
			s.recordStartFailure(failure)
		}
		return false
	case event.Failed():
		summary.Retried++
		s.Open[index]++
	case event.Outcome == spec.Outcome_OUTCOME_PREEMPTED:
		summary.Preempted++
	case event.Outcome == spec.Outcome_OUTCOME_LOST:
		summary.Lost++
	case event.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT:
		summary.Expired++
	}
	s.retryQueue = append(s.retryQueue, index)
	return true
}

// recordFinalFailure records that a task has failed and will not run again.
func (s *jobState) recordFinalFailure(failure Failure) {
	summary, index := &s.Summary, failure.Index
	summary.Failed++
	s.unmarkedFailures = append(s.unmarkedFailures, index)
	s.History.Forget(strconv.Itoa(index))
	delete(s.Open, index)
	if len(summary.FailedIndexes) < maxFailedIndexes {
		summary.FailedIndexes = append(summary.FailedIndexes, index)
	} else if s.Unlisted == 0 || index < s.Unlisted {
		s.Unlisted = index + 1
	}
	if len(summary.Failures) < maxFailures {
		summary.Failures = append(summary.Failures, failure)
	}
}

// computeRerunIndexes returns the indexes of the tasks that are not known to have succeeded.
func (s *jobState) computeRerunIndexes() Indexes {
	firstUnknown := s.Next
	if s.Unlisted > 0 {
		firstUnknown = s.Unlisted - 1
	}
	ranges := slices.Concat(toRanges(slices.Values(s.Summary.FailedIndexes)), toRanges(maps.Keys(s.Open)))
	for _, r := range s.indexes.dropRangesBefore(firstUnknown) {
		ranges = append(ranges, Range{max(r.First, firstUnknown), r.Last})
	}
	return mergeRanges(ranges)
}

// getResult reports whether the job is done and, if it has failed, why.
func (s *jobState) getResult() (done bool, failure error) {
	summary := &s.Summary
	switch {
	case s.fatalError != nil:
		return true, s.fatalError
	case s.Gang != nil && summary.Failed > 0:
		return true, s.describeGangFailure()
	case summary.Succeeded+summary.Failed < summary.Tasks:
		return false, nil
	case summary.Failed > 0:
		return true, fmt.Errorf("%d of %s failed: index %s", summary.Failed, spec.FormatCount(summary.Tasks, "task"), summary.formatFailedIndexes())
	}
	return true, nil
}
