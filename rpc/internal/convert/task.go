package convert

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ToTaskState returns the state of the task of app that has the given record.
func ToTaskState(app *fsm.App, record *fsm.TaskRecord) api.TaskState {
	switch {
	case record.Succeeded():
		return api.TaskState_TASK_STATE_SUCCEEDED
	case record.Running():
		return api.TaskState_TASK_STATE_RUNNING
	case record.MarkedFailed:
		return api.TaskState_TASK_STATE_FAILED
	case !app.State.Ended():
		return api.TaskState_TASK_STATE_PENDING
	}
	switch record.Outcome {
	case spec.Outcome_OUTCOME_FAILED, spec.Outcome_OUTCOME_OUT_OF_MEMORY, spec.Outcome_OUTCOME_TIME_LIMIT:
		return api.TaskState_TASK_STATE_FAILED
	}
	return api.TaskState_TASK_STATE_CANCELLED
}

// ToTaskInfo describes the task of app at index, without its input.
func ToTaskInfo(state *fsm.State, app *fsm.App, index uint32, record *fsm.TaskRecord) *api.TaskInfo {
	info := &api.TaskInfo{Index: index, State: ToTaskState(app, record), Compacted: record.Compacted, Attempts: record.Attempts, Outcome: record.Outcome}
	if record.Attempts == 0 {
		return info
	}
	startedAt := app.SubmittedAt + record.StartedMs
	info.Node = state.Node(record.Node).Spec.Name
	if info.StartedUnixMs, info.EndedUnixMs = state.ToUnixInterval(app, startedAt, startedAt+record.ElapsedMs); record.Running() {
		info.EndedUnixMs = 0
	}
	if record.HasExit {
		info.Exit = &spec.Exit{Cause: record.Cause, Code: record.Code, Signal: record.Signal}
	}
	if record.HasExit && record.HasUsage {
		info.Exit.Usage = &spec.TaskUsage{CpuMs: record.CPUMs, PeakMemoryBytes: record.PeakMemoryKiB << 10}
	}
	return info
}
