package pool

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Container is an allocation of resources on one node, granted to the pool's app.
type Container struct {
	// ID identifies the container, for example to Pool.Release.
	ID uint64
	// Node and Rack are the names of the container's node and of that node's rack.
	Node, Rack string
	// Size is the resources allocated. It can exceed what a task's group requests, because
	// containers are reused across groups.
	Size resource.Vector
	// TimeLimit is how long the container may exist from its grant, or 0 if it has no limit.
	TimeLimit time.Duration
	// Endpoint is where a member of a gang can listen for the others. It is nil for any other container.
	Endpoint *api.Endpoint
}

// A Kind is the type of an [Event].
type Kind int

const (
	// TaskStarted means that a task was sent to a container.
	TaskStarted Kind = iota + 1
	// TaskEnded occurs exactly once for each TaskStarted. The pool never reruns a queued task.
	TaskEnded
	// ContainerEnded occurs exactly once for each container, after its last task has ended.
	ContainerEnded
	// Noticed is a preemption notice: the container will be preempted at Event.Deadline. The pool
	// starts no further task in it. Releasing an equal amount of resources on the same node can
	// avoid the preemption.
	//
	// If Event.Outcome is OUTCOME_TIME_LIMIT, it is instead a notice that the container reaches its
	// time limit at Event.Deadline. That cannot be avoided, and the notice is never withdrawn.
	Noticed
	// NoticeWithdrawn means that the container's preemption notice was canceled.
	NoticeWithdrawn
)

// An Event is a change in one of the pool's containers or in the task that it runs.
type Event struct {
	Kind      Kind
	Container Container
	// Group is the key of the group whose task the container ran last or, if it has run none, of
	// the group that requested it.
	Group string
	// Task is the task concerned. It is nil for ContainerEnded, and for a notice about an idle
	// container.
	Task *spec.Task
	// Outcome is how the task or container ended. When the pool preempts a task for one of higher
	// priority, the task's outcome is OUTCOME_PREEMPTED and its container's is OUTCOME_RELEASED.
	Outcome spec.Outcome
	// Exit is how the task's process ended, or nil if its node reported no exit.
	Exit *spec.Exit
	// Message is the reason that the task or container was terminated, or will be.
	Message string
	// Deadline is when the container of a Noticed event will be stopped. Any period without a
	// leader postpones it.
	Deadline time.Time
	// StartedLate is set for a task that ended with OUTCOME_TIME_LIMIT without having had the whole
	// limit, because its container had run another task or had been idle.
	StartedLate bool

	// These are set for TaskEnded, for the History.
	time                time.Time
	runTime             time.Duration // 0 if an earlier master started the task and missed its end
	hadPreemptionNotice bool
}

// Interrupted reports whether e is a [TaskEnded] event for a task that was preempted, was lost with
// its node, or was started too late for its container. Neither the task nor the master caused such
// an end, so the task is usually worth running again.
func (e Event) Interrupted() bool {
	return e.Kind == TaskEnded && (e.Outcome == spec.Outcome_OUTCOME_PREEMPTED ||
		e.Outcome == spec.Outcome_OUTCOME_LOST || e.Outcome == spec.Outcome_OUTCOME_UNUSED ||
		e.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT && e.StartedLate)
}

// Failed reports whether e is a [TaskEnded] event for a task that exited unsuccessfully, timed out,
// could not be started, ran out of memory, or used up the whole of its container's time limit.
func (e Event) Failed() bool {
	return e.Kind == TaskEnded && (e.Outcome == spec.Outcome_OUTCOME_FAILED || e.Outcome == spec.Outcome_OUTCOME_OUT_OF_MEMORY ||
		e.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT && !e.StartedLate)
}

// getTaskOutcome returns the outcome of the task in report. report.Outcome is the container's, and
// is OUTCOME_RUNNING only if the task exited by itself, in which case the exit status decides.
func getTaskOutcome(report *spec.Report) spec.Outcome {
	switch {
	case report.Outcome != spec.Outcome_OUTCOME_RUNNING:
		return report.Outcome
	case report.Exit.Succeeded():
		return spec.Outcome_OUTCOME_FINISHED
	}
	return spec.Outcome_OUTCOME_FAILED
}
