package job

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// initialMarginMs is how much the time limit that a timeout implies exceeds it. The limit runs from
	// the grant and the timeout from the start of the process, and the timeout must expire first.
	initialMarginMs = 5000
	// marginGrowthFactor multiplies a margin that has proved too short.
	marginGrowthFactor = 4
)

// A timeLimit chooses the time limit of a job's containers.
type timeLimit struct {
	job         *Job
	requestedMs int64 // 0 for the queue's default
	maxMs       int64 // the most that the queue allows
	isImplied   bool  // requestedMs is the tasks' timeout plus a margin
}

func newTimeLimit(job *Job, inheritance *api.Inheritance) (*timeLimit, error) {
	l := &timeLimit{job: job, requestedMs: job.Ask.TimeLimitMs, maxMs: cmp.Or(inheritance.GetMaxTimeLimitMs(), spec.MaxDurationMs)}
	switch isSupported := inheritance != nil && inheritance.MaxTimeLimitMs != nil; {
	case l.requestedMs != 0 && !isSupported:
		return nil, errors.New("a time limit requires cluster version 2, but the cluster is at version 1; upgrade the servers first")
	case l.requestedMs == 0 && isSupported && job.Task.TimeoutMs != 0 && !job.Task.KeepContainer:
		l.requestedMs, l.isImplied = job.Task.TimeoutMs+initialMarginMs, true
	}
	return l, nil
}

// buildAsk returns the job's ask with the current time limit. An explicit limit was checked at
// submission, but a detached job's queue may have changed since.
func (l *timeLimit) buildAsk() *spec.Ask {
	ask := l.job.buildAsk()
	ask.TimeLimitMs = min(l.requestedMs, l.maxMs)
	return ask
}

// describeCap returns a note if the queue allows less time than the job specifies, and otherwise "".
func (l *timeLimit) describeCap() string {
	if specifiedMs := cmp.Or(l.job.Ask.TimeLimitMs, l.job.Task.TimeoutMs); specifiedMs > l.maxMs {
		return fmt.Sprintf("each task can run for at most %s, the max_time_limit of its queue, not %s", spec.FormatDuration(l.maxMs), spec.FormatDuration(specifiedMs))
	}
	return ""
}

// extendAfter raises an implied limit if it stopped event's task before its timeout did, which means
// that the node took longer than the margin to start it. It reports whether that happened, in which
// case the task has not failed.
func (l *timeLimit) extendAfter(event pool.Event) bool {
	if !l.isImplied || !event.Failed() || event.Outcome != spec.Outcome_OUTCOME_TIME_LIMIT {
		return false
	}
	limitMs := event.Container.TimeLimit.Milliseconds()
	marginMs := limitMs - l.job.Task.TimeoutMs
	if marginMs < initialMarginMs || limitMs >= l.maxMs {
		return false // it was the queue's maximum
	}
	l.requestedMs = max(l.requestedMs, l.job.Task.TimeoutMs+marginGrowthFactor*marginMs)
	return true
}
