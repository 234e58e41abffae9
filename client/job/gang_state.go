package job

import (
	"fmt"
	"syscall"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// gangName identifies the whole gang in jobState.History.
const gangName = "gang"

// A gangState tracks a job whose tasks are the members of a gang. An attempt is one run of all the
// members. It does no I/O.
//
// Its exported fields are part of the gob checkpoint. One is stored between attempts, so the events that
// a master inherits all belong to one attempt.
type gangState struct {
	// RestartCount is the number of earlier attempts, and UsedRetries of those that count against Job.Retries.
	RestartCount, UsedRetries int
	// EndedCount is how many members of the current attempt have ended.
	EndedCount int
	// Cause is the first of the attempt's most significant faults, and Culprit describes it.
	Cause   gangFault
	Culprit Failure

	culpritEnd pool.Event
	running    map[uint64]bool // by container ID
}

// newGangState returns nil unless job runs as a gang.
func newGangState(job *Job) *gangState {
	if !job.isWholeGang() {
		return nil
	}
	return &gangState{running: map[uint64]bool{}}
}

// A gangFault is a reason that an attempt cannot succeed. The other members usually crash when one
// vanishes, and their exits can be reported first, so a fault outranks those that it can cause.
type gangFault int

// These values are stored in checkpoints.
const (
	noFault gangFault = iota
	// faultStopped means that a member was stopped by its master, or because the app ended.
	faultStopped
	// faultExited means that a member failed in a way that a missing peer could cause.
	faultExited
	// faultKilled means that it failed in any other way, such as by running out of memory.
	faultKilled
	faultNotStarted
	// faultTimeLimit, unlike faultExpired, means that it had the whole limit.
	faultTimeLimit
	faultExpired
	// faultIncomplete means that a master ended before it had started all the members.
	faultIncomplete
	// faultUnhealthyNode means that a node could not start a member, through no fault of the job.
	faultUnhealthyNode
	faultPreempted
	faultLost
)

// classifyFault returns the fault that a TaskEnded event shows.
func classifyFault(event pool.Event) gangFault {
	switch cause := event.Exit.GetCause(); {
	case event.Outcome == spec.Outcome_OUTCOME_FINISHED:
		return noFault
	case event.Outcome == spec.Outcome_OUTCOME_PREEMPTED:
		return faultPreempted
	case event.Exit.IsNodeFault():
		return faultUnhealthyNode
	// A member that is released while its node is silent keeps that outcome when the node is lost.
	case event.Outcome == spec.Outcome_OUTCOME_LOST, cause == spec.Exit_CAUSE_LOST:
		return faultLost
	case event.StartedLate:
		return faultExpired
	case event.Outcome == spec.Outcome_OUTCOME_UNUSED:
		return faultIncomplete
	case event.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT:
		return faultTimeLimit
	case !event.Failed():
		return faultStopped
	case isStartFailure(event):
		return faultNotStarted
	case cause != spec.Exit_CAUSE_EXITED, syscall.Signal(event.Exit.GetSignal()) == syscall.SIGKILL,
		syscall.Signal(event.Exit.GetSignal()) == syscall.SIGTERM:
		return faultKilled
	}
	return faultExited
}

// applyGangEvent records the start or the end of a member. It ignores other kinds of event.
func (s *jobState) applyGangEvent(event pool.Event) {
	gang := s.Gang
	switch index, ok := s.parseTaskIndex(event); {
	case !ok:
	case event.Kind == pool.TaskStarted:
		gang.running[event.Container.ID] = true
	case event.Kind == pool.TaskEnded:
		delete(gang.running, event.Container.ID)
		gang.EndedCount++
		s.recordUsage(event)
		if fault := classifyFault(event); fault > gang.Cause {
			if fault == faultLost {
				event.Outcome = spec.Outcome_OUTCOME_LOST
			}
			gang.Cause, gang.Culprit, gang.culpritEnd = fault, s.buildFailure(index, event), event
		}
	}
}

// restoreGang loads an earlier master's checkpoint, unless it is empty, and then applies inherited.
func (s *jobState) restoreGang(checkpoint []byte, inherited []pool.Event) error {
	if err := s.restoreCheckpoint(checkpoint, nil); err != nil {
		return err
	}
	s.Gang.culpritEnd = s.Gang.rebuildCulpritEnd()
	for _, event := range inherited {
		s.applyGangEvent(event)
	}
	if count := s.Gang.countStarted(); count > 0 && count < s.Summary.Tasks {
		s.Gang.Cause = max(s.Gang.Cause, faultIncomplete)
	}
	return nil
}

// rebuildCulpritEnd returns as much of culpritEnd as a pool.History needs, from a checkpoint's fields.
func (g *gangState) rebuildCulpritEnd() pool.Event {
	event := pool.Event{Kind: pool.TaskEnded, Container: pool.Container{Node: g.Culprit.Node}, Outcome: spec.Outcome_OUTCOME_FAILED, Exit: &spec.Exit{}}
	switch g.Cause {
	case faultLost:
		event.Outcome = spec.Outcome_OUTCOME_LOST
	case faultNotStarted:
		event.Exit.Cause = spec.Exit_CAUSE_NOT_STARTED
	}
	return event
}

// recordCulprit adds the attempt to s.History, as one run on the culprit's node.
func (s *jobState) recordCulprit() pool.Verdict {
	event := s.Gang.culpritEnd
	event.Task = &spec.Task{Name: gangName}
	return s.History.Record(event)
}

// countStarted returns how many members of the current attempt have started.
func (g *gangState) countStarted() int { return g.EndedCount + len(g.running) }

// hasAttemptEnded reports whether the current attempt has started, and none of its members is running.
func (g *gangState) hasAttemptEnded() bool { return g.EndedCount > 0 && len(g.running) == 0 }

// finishAttempt counts an attempt that has ended, and reports whether there is to be another. Only then
// is its cause certain, because a node is declared lost long after its peers notice.
func (s *jobState) finishAttempt() (willRestart bool) {
	gang, summary := s.Gang, &s.Summary
	switch gang.Cause {
	case noFault:
		summary.Succeeded, s.Next = summary.Tasks, s.job.Tasks
		return false
	case faultStopped, faultIncomplete:
	case faultExpired:
		summary.Expired++
	case faultPreempted:
		summary.Preempted++
	case faultUnhealthyNode:
		summary.Lost++
	case faultLost:
		if s.recordCulprit().ReachedLossLimit {
			gang.Culprit.Reason += fmt.Sprintf("; the gang has been lost %d times, which is the limit", pool.MaxLosses)
			s.failGang()
			return false
		}
		summary.Lost++
	case faultExited, faultKilled, faultNotStarted, faultTimeLimit:
		if !s.recordCulprit().IsNodeFault {
			gang.UsedRetries++
		}
		if gang.UsedRetries > s.job.Retries {
			s.failGang()
			return false
		}
		summary.Retried++
	}
	*gang = gangState{RestartCount: gang.RestartCount + 1, UsedRetries: gang.UsedRetries, running: gang.running}
	return true
}

// failGang records the culprit as the only failure. The other members count as unfinished, even if they
// exited with 0, because a rerun needs all of them.
func (s *jobState) failGang() {
	culprit := s.Gang.Culprit
	s.Summary.Failed, s.Summary.FailedIndexes, s.Summary.Failures = 1, []int{culprit.Index}, []Failure{culprit}
}

// describeFault returns a note about the current attempt's fault, or "" if it needs none.
func (g *gangState) describeFault() string {
	switch g.Cause {
	case noFault, faultStopped:
		return ""
	case faultIncomplete:
		return "only some of the gang's members were started"
	}
	return g.Culprit.String()
}
