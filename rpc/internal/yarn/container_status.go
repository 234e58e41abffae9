package yarn

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// Values of YARN's ContainerExitStatus, for containers that have no exit code of their own. Spark
// counts those that the cluster causes against neither the job nor the node.
const (
	exitInvalid        = -1000
	exitAborted        = -100
	exitPreempted      = -102
	exitExceededMemory = -104
	exitKilledByMaster = -105
)

// signalExitBase plus a signal's number is the shell's exit status for a process that it killed.
const signalExitBase = 128

// buildContainerStatus returns the status of c. completion is its final report, or nil if it is
// still running.
func (b responseBuilder) buildContainerStatus(c fsm.Container, completion *spec.Report) *hadoop.ContainerStatus {
	status := &hadoop.ContainerStatus{Id: b.getContainerID(c), Size: toFullResource(c.Size), State: hadoop.ContainerState_CONTAINER_STATE_RUNNING}
	exit, diagnostics := int32(exitInvalid), ""
	if completion != nil {
		status.State = hadoop.ContainerState_CONTAINER_STATE_COMPLETE
		exit, diagnostics = toExitStatus(completion, c.Size.Memory/mebibyte)
	}
	status.Exit, status.Diagnostics = &exit, &diagnostics
	return status
}

// toExitStatus returns the YARN exit status and diagnostics for the final report of a container
// with a memory limit of mebibytes.
func toExitStatus(report *spec.Report, mebibytes int64) (status int32, diagnostics string) {
	exit := report.Exit
	switch report.Outcome {
	case spec.Outcome_OUTCOME_FINISHED:
		return 0, ""
	case spec.Outcome_OUTCOME_PREEMPTED:
		return exitPreempted, report.Message
	case spec.Outcome_OUTCOME_OUT_OF_MEMORY:
		// Spark parses "N MB of N MB physical memory used" from the diagnostics.
		return exitExceededMemory, fmt.Sprintf("the container ran out of memory: %d MB of %[1]d MB physical memory used", mebibytes)
	case spec.Outcome_OUTCOME_RELEASED:
		if exit != nil {
			return exitKilledByMaster, "the application master stopped the container"
		}
		return exitAborted, "the application master released the container"
	case spec.Outcome_OUTCOME_TIME_LIMIT:
		// YARN has no status for this. One that blames the cluster would make a master rerun a task
		// that is too long forever.
		if exit != nil {
			return signalExitBase + int32(syscall.SIGTERM), "the container was stopped: " + report.Message
		}
	case spec.Outcome_OUTCOME_FAILED:
		status = exit.GetCode()
		if exit.GetSignal() != 0 {
			status = signalExitBase + exit.Signal
		}
		return cmp.Or(status, exitInvalid), "the task " + exit.Describe() + formatLastOutput(exit)
	}
	return exitAborted, cmp.Or(report.Message, "the task "+exit.Describe())
}

func formatLastOutput(exit *spec.Exit) string {
	if len(exit.GetLastOutput()) == 0 {
		return ""
	}
	return "\nLast output:\n" + strings.ToValidUTF8(string(exit.LastOutput), "?")
}
