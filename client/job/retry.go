package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	maxExcludedNodes = 20 // limit on len(Summary.ExcludedNodes)
	// maxUnstartablePrograms is how many tasks must fail to start before the job is given up, if each
	// takes its program from its input. If they share one program, one task suffices.
	maxUnstartablePrograms = 100
)

func isStartFailure(event pool.Event) bool {
	return event.Exit.GetCause() == spec.Exit_CAUSE_NOT_STARTED
}

// isFreeFailure reports whether event's failure uses no retry. A job without retries never repeats a
// run that has failed, even on a bad node.
func (s *jobState) isFreeFailure(event pool.Event, verdict pool.Verdict) bool {
	return verdict.IsNodeFault && (s.job.Retries > 0 || isStartFailure(event))
}

// applyExclusion records that a node is bad, and returns the retries that failures there have used.
func (s *jobState) applyExclusion(exclusion pool.Exclusion) {
	summary := &s.Summary
	if len(summary.ExcludedNodes) < maxExcludedNodes && !slices.Contains(summary.ExcludedNodes, exclusion.Node) {
		summary.ExcludedNodes = append(summary.ExcludedNodes, exclusion.Node)
		s.notes = append(s.notes, fmt.Sprintf("%s stops using %s: %d tasks in a row failed there, while tasks succeed on other nodes",
			summary.App, exclusion.Node, exclusion.FailedTasks))
	}
	if s.job.Retries == 0 {
		return
	}
	for name, refund := range exclusion.Refunds {
		index, _ := strconv.Atoi(name) // applyEvent records only the names that are indexes
		if failureCount, isOpen := s.Open[index]; isOpen {
			s.Open[index] = max(failureCount-refund, 0)
		} else if i := slices.Index(summary.FailedIndexes, index); i >= 0 {
			summary.FailedIndexes = slices.Delete(summary.FailedIndexes, i, i+1)
			summary.Failures = slices.DeleteFunc(summary.Failures, func(f Failure) bool { return f.Index == index })
			s.unmarkedFailures = slices.DeleteFunc(s.unmarkedFailures, func(other int) bool { return other == index })
			summary.Failed, summary.Retried = summary.Failed-1, summary.Retried+1
			s.Open[index], s.retryQueue = max(s.job.Retries+1-refund, 0), append(s.retryQueue, index)
		}
	}
}

// queueRetries moves the tasks in s.retryQueue to group.
func (s *jobState) queueRetries(group *pool.Group) {
	for len(s.retryQueue) > 0 {
		index := s.takeIndex()
		s.queuedRetryCount++
		group.Retry(strconv.Itoa(index), func(pool.Container) *spec.Task {
			s.queuedRetryCount--
			return s.job.buildTask(index)
		})
	}
}

// isCommandValid reports whether a task is known to have started. The first release stored no HasRun.
func (s *jobState) isCommandValid() bool { return s.HasRun || s.Summary.Succeeded > 0 }

// recordStartFailure records that a task has used up its retries and nodes without starting. If no
// task is known to have run, the command is probably wrong.
func (s *jobState) recordStartFailure(failure Failure) {
	if !s.isCommandValid() && s.startError == nil && (!s.job.isProgramFromInput() || s.Summary.Failed >= maxUnstartablePrograms) {
		s.startError = errors.New(failure.String())
		s.notes = append(s.notes, fmt.Sprintf("no further task starts until a running one ends, because task %d started on no node", failure.Index))
	}
}

// checkStartError reports whether tasks may start. After a startError they may not, so that the running
// ones decide: the job goes on if one has really started, and otherwise fails when the last has ended.
func (s *jobState) checkStartError() (mayStart bool) {
	if runningCount := len(s.Open) - len(s.retryQueue) - s.queuedRetryCount; s.startError != nil && runningCount == 0 {
		s.fatalError = s.startError
	}
	return s.startError == nil
}
