package api

import "github.com/bobbin-sched/bobbin/fsm/spec"

// Outcome returns the kind of incident. If the container is still running, its task failed.
func (i *Incident) Outcome() spec.Outcome {
	if i.Report.Outcome == spec.Outcome_OUTCOME_RUNNING {
		return spec.Outcome_OUTCOME_FAILED
	}
	return i.Report.Outcome
}

// Cause returns the report's message or, if that is empty, a description of the task's exit.
func (i *Incident) Cause() string {
	if i.Report.Message == "" && i.Report.Exit != nil {
		return i.Report.Exit.Describe()
	}
	return i.Report.Message
}
