package spec

import (
	"fmt"
)

// nodeFaultCode is the Code of an exit from NewNodeFaultExit. No process can exit with it.
const nodeFaultCode = -101

// NewNodeFaultExit returns the exit of a task that its node could not start, for a reason that has
// nothing to do with the task. Its cause is CAUSE_LOST, on which masters of every release run the
// task again without using a retry.
func NewNodeFaultExit(reason string) *Exit {
	return &Exit{Cause: Exit_CAUSE_LOST, Code: nodeFaultCode, Message: reason}
}

// IsNodeFault reports whether e is from [NewNodeFaultExit].
func (e *Exit) IsNodeFault() bool { return e.GetCause() == Exit_CAUSE_LOST && e.Code == nodeFaultCode }

// Succeeded reports whether the task ran and exited with 0.
func (e *Exit) Succeeded() bool {
	return e != nil && e.Cause == Exit_CAUSE_EXITED && e.Code == 0 && e.Signal == 0
}

// Describe returns how the task ended, as a predicate such as "exited with 3". The state machine
// stores this text in app messages, so rewording it changes the replicated state.
func (e *Exit) Describe() string {
	var description string
	switch e.GetCause() {
	case Exit_CAUSE_NOT_STARTED:
		description = "could not be started"
	case Exit_CAUSE_STOPPED:
		description = "was stopped"
	case Exit_CAUSE_OUT_OF_MEMORY:
		description = "ran out of memory"
	case Exit_CAUSE_TIMED_OUT:
		description = "timed out"
	case Exit_CAUSE_LOST:
		description = "was lost"
	default:
		description = fmt.Sprintf("exited with %d", e.GetCode())
		if e.GetSignal() != 0 {
			description = fmt.Sprintf("died of signal %d", e.Signal)
		}
	}
	if e.GetMessage() != "" {
		return description + ": " + e.Message
	}
	return description
}

// Trim drops unknown fields, and truncates Message and LastOutput to the size that the cluster
// stores. An exit is trimmed instead of rejected, because its container could otherwise never end.
func (e *Exit) Trim() {
	e.unknownFields = nil
	if e.Usage != nil {
		e.Usage.unknownFields = nil
	}
	e.Message = Truncate(e.Message, MaxMessageBytes)
	e.LastOutput = e.LastOutput[max(0, len(e.LastOutput)-MaxMessageBytes):]
}

// Trim drops unknown fields, which come from a later release, and trims e.Exit.
func (e *TaskExit) Trim() {
	e.unknownFields = nil
	if e.Task != nil {
		e.Task.unknownFields = nil
	}
	if e.Exit != nil {
		e.Exit.Trim()
	}
}
