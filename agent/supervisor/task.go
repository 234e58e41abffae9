package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// shutdownGrace caps a task's StopGrace when the supervisor shuts down.
const shutdownGrace = 2 * time.Second

// A task is one execution of a TaskSpec, from fork to exit.
type task struct {
	*TaskSpec
	supervisor  *supervisor
	record      TaskRecord
	interaction *interaction // nil unless the task is interactive

	// Each function closes the corresponding channel, and is idempotent.
	stop, shutDown, kill          func()
	stopped, shuttingDown, killed <-chan struct{}

	mu         sync.Mutex
	outputTail []byte // the last spec.MaxMessageBytes bytes of output
	outputErr  error  // the first error from appending to the journal
}

func newTask(s *supervisor, taskSpec *TaskSpec) *task {
	t := &task{TaskSpec: taskSpec, supervisor: s}
	t.record = TaskRecord{ID: taskSpec.ID, GPUs: taskSpec.GPUs, Process: process.Identity{EnvMarker: taskSpec.Command.EnvMarker}}
	if taskSpec.Interactive {
		t.interaction = &interaction{isTerminal: taskSpec.Terminal != nil}
	}
	t.stopped, t.stop = newLatch()
	t.shuttingDown, t.shutDown = newLatch()
	t.killed, t.kill = newLatch()
	return t
}

// newLatch returns a channel and an idempotent function that closes it.
func newLatch() (<-chan struct{}, func()) {
	c := make(chan struct{})
	return c, sync.OnceFunc(func() { close(c) })
}

func stoppedExit() *spec.Exit { return &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED} }

func shutdownExit() *spec.Exit {
	return &spec.Exit{Cause: spec.Exit_CAUSE_LOST, Message: "the task's node was shut down"}
}

// run executes the task. It returns once all its processes have exited, its output is in the
// journal and its exit is in the record store.
func (t *task) run() TaskRecord {
	t.record.Exit = t.execute()
	t.record.Exit.Trim()
	t.supervisor.saveRecord(t.record)
	return t.record
}

func (t *task) execute() *spec.Exit {
	t.supervisor.leaseGuard.awaitLease(t)
	defer t.supervisor.leaseGuard.removeTask(t)
	p, readers, exit := t.start()
	if exit != nil {
		return exit
	}
	exit = t.waitForEnd(p)
	oomCause := p.CheckOOM()
	closeErr := p.Close()
	t.finishOutput(readers)

	if closeErr != nil {
		t.supervisor.log.Error("cannot clean up task processes", "task", FormatTaskID(t.ID), "error", closeErr)
	}
	select {
	case <-p.Exited():
		if status := p.Status(); status.Signaled() {
			exit.Signal = int32(status.Signal())
		} else {
			exit.Code = int32(status.ExitStatus())
		}
	default:
		exit.Signal = int32(syscall.SIGKILL) // the process is unkillable for now, and SIGKILL is pending
	}
	if exit.Cause == spec.Exit_CAUSE_EXITED {
		t.describeOOM(exit, oomCause)
	}
	if usage := p.Usage(); usage != nil {
		exit.Usage = &spec.TaskUsage{CpuMs: uint64(usage.CPU.Round(time.Millisecond).Milliseconds()), PeakMemoryBytes: usage.PeakMemoryBytes}
	}
	if t.outputErr != nil {
		exit.Message = cmp.Or(exit.Message, "some task output could not be stored: "+t.outputErr.Error())
	}
	if !exit.Succeeded() {
		exit.LastOutput = t.outputTail
	}
	return exit
}

// describeOOM makes exit a failure if the OOM killer has killed any of the task's processes. Only the
// task's own limit gives CAUSE_OUT_OF_MEMORY, on which users and frameworks request more memory.
func (t *task) describeOOM(exit *spec.Exit, cause process.OOMCause) {
	switch limit := t.Command.Limits.Memory; cause {
	case process.NoOOM:
	case process.OOMOwnLimit:
		exit.Cause, exit.Message = spec.Exit_CAUSE_OUT_OF_MEMORY, "task exceeded its memory limit of "+resource.Format(resource.Memory, limit)
	case process.OOMNode:
		exit.Code, exit.Signal = 0, int32(syscall.SIGKILL)
		exit.Message = "the node ran out of memory while the task was within its limit of " + resource.Format(resource.Memory, limit)
	}
}

// start forks the process. If the task was already stopped or the fork fails, it returns the task's
// exit instead.
func (t *task) start() (*process.Process, []*pipeReader, *spec.Exit) {
	t.supervisor.startSemaphore <- struct{}{}
	defer func() { <-t.supervisor.startSemaphore }()
	select {
	case <-t.stopped:
		return nil, nil, stoppedExit()
	case <-t.killed:
		return nil, nil, stoppedExit()
	case <-t.shuttingDown:
		return nil, nil, shutdownExit()
	default:
	}
	p, readers, err := t.forkProcess()
	if err != nil {
		return nil, nil, &spec.Exit{Cause: spec.Exit_CAUSE_NOT_STARTED, Message: describeStartError(err)}
	}
	t.supervisor.leaseGuard.addTask(t, p)
	t.record.Process = p.Identity
	t.supervisor.saveRecord(t.record)
	return p, readers, nil
}

func (t *task) forkProcess() (*process.Process, []*pipeReader, error) {
	// Write the record before forking. Without it, the next supervisor could start the task a
	// second time.
	if err := t.supervisor.recordStore.appendRecord(t.record); err != nil {
		return nil, nil, err
	}
	if t.Interactive {
		return t.startInteractive()
	}
	return t.startWithPipes(t.Command)
}

// describeStartError adds the likely cause to the two misleading exec errors. The agent has already
// verified that the program exists, so ENOENT refers to its interpreter.
func describeStartError(err error) string {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return err.Error() + "; check the interpreter on its #! line, and that the line does not end in CRLF"
	case errors.Is(err, syscall.ENOEXEC):
		return err.Error() + "; a script needs a #! line, and a binary must be built for this node"
	}
	return err.Error()
}

// waitForEnd blocks until the task's remaining processes should be killed, and returns an exit with
// the cause.
func (t *task) waitForEnd(p *process.Process) *spec.Exit {
	timeout, stopTimer := afterRunTime(p, t.Timeout)
	defer stopTimer()
	// The OOM killer kills only one process, and the others could wait for it forever, so poll for
	// OOM kills.
	memoryCheck := time.Tick(time.Second)
	for {
		select {
		case <-p.Exited():
			return &spec.Exit{}
		case <-memoryCheck:
			if p.CheckOOM() != process.NoOOM {
				return &spec.Exit{}
			}
		case <-t.killed:
			return stoppedExit()
		case <-t.stopped:
			return t.terminate(p, stoppedExit())
		case <-t.shuttingDown:
			return t.terminate(p, shutdownExit())
		case <-timeout:
			return t.terminate(p, &spec.Exit{Cause: spec.Exit_CAUSE_TIMED_OUT, Message: fmt.Sprint("task exceeded its timeout of ", t.Timeout)})
		}
	}
}

// terminate sends SIGTERM and waits until all processes exit or StopGrace expires. It keeps waiting
// after the main process exits, because a shell exits immediately while its child may still be
// writing a checkpoint.
func (t *task) terminate(p *process.Process, exit *spec.Exit) *spec.Exit {
	if !p.Terminate() {
		return &spec.Exit{}
	}
	graceExpired, exited, shuttingDown := time.After(t.StopGrace), p.Exited(), t.shuttingDown
	var poll, shutdownExpired <-chan time.Time
	for exited != nil || p.IsAlive() {
		select {
		case <-exited:
			exited, poll = nil, time.Tick(10*time.Millisecond)
		case <-poll:
		case <-shuttingDown:
			shuttingDown, shutdownExpired = nil, time.After(shutdownGrace)
		case <-graceExpired:
			return exit
		case <-shutdownExpired:
			return exit
		case <-t.killed:
			return exit
		}
	}
	return exit
}
