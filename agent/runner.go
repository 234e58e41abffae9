package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/taskenv"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/agent/yarn"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// installRetryInterval is the time between attempts to install the executable for tasks.
const installRetryInterval = 2 * time.Second

// startupHandshakeTimeout limits the wait for a supervisor that is hung when the agent starts. The
// node cannot join until then, so this is less than the default node_expiry, after which the leader
// reruns the node's tasks.
const startupHandshakeTimeout = 15 * time.Second

// A runner implements client.Runner: it executes the leader's orders with real processes.
type runner struct {
	ctx            context.Context // ends when the agent stops
	options        Options
	dir            *agentDirectory
	capacity       resource.Vector
	onExit         func(client.TaskID, *spec.Exit)
	onCapabilities func([]string)
	preparer       *taskenv.Preparer
	output         *outputServer
	cleaner        *taskenv.Cleaner
	health         *nodeHealth
	checks         healthChecks
	nodeName       string
	workers        sync.WaitGroup

	mu         sync.Mutex
	supervisor *supervisor.Conn
	tasks      map[client.TaskID]*task // launched and not dropped
	gpus       *gpuAllocator
	exits      exitCounts
	lease      supervisor.Interval // the last that a leader granted
}

// A task is in one of three states: preparing, running under the supervisor, or ended.
type task struct {
	cancelPrepare context.CancelFunc // not nil only while the task is preparing
	ended         bool
}

// newRunner connects to the supervisor, loads the tasks of the previous agent in dir, and sets
// node.Capacity and node.EnforcesLimits. yarnPort is nil if YARN is disabled.
func newRunner(ctx context.Context, options Options, dir *agentDirectory, node *spec.Node, leader api.AgentsClient, yarnPort *yarn.Port) (r *runner, err error) {
	r = &runner{
		ctx:      ctx,
		options:  options,
		dir:      dir,
		nodeName: node.Name,
		output:   newOutputServer(supervisor.OutputDir(dir.path), leader, options.Log),
		tasks:    map[client.TaskID]*task{},
		health:   newNodeHealth(options.Log),
		gpus:     newGPUAllocator(),
	}
	r.preparer, err = taskenv.NewPreparer(taskenv.Config{
		AgentDir:        dir.path,
		AgentConfigFile: options.Config,
		NodeName:        node.Name,
		ExtraEnv:        func(task *spec.Task) map[string]string { return yarnPort.BuildTaskEnv(task, options.MaxUnpacked) },
		Dev:             options.Dev,
		MinUID:          options.MinUID,
		FallbackUser:    options.FallbackUser,
		PrivateGroups:   options.PrivateGroups,
		StopGrace:       options.StopGrace,
		MaxProcesses:    options.MaxProcesses,
		MaxCache:        options.MaxCache,
		MaxUnpacked:     options.MaxUnpacked,
		Log:             options.Log,
	}, leader)
	if err != nil {
		return nil, err
	}
	r.supervisor, err = r.connectSupervisor(cmp.Or(options.watchdog.HandshakeTimeout, startupHandshakeTimeout))
	if killed, isKilled := errors.AsType[*supervisor.KilledError](err); isKilled {
		options.Log.Error("the task supervisor was hung, and its tasks are lost", "killed_tasks", killed.KilledCount, "error", killed)
		r.supervisor, err = r.connectSupervisor(0)
	}
	if err != nil {
		return nil, err
	}
	if node.EnforcesLimits = r.supervisor.CgroupError == ""; !node.EnforcesLimits {
		options.Log.Warn("task resource limits are not enforced, because no cgroup is available", "reason", r.supervisor.CgroupError)
	}

	if r.capacity, err = options.detectCapacity(r.supervisor.PID); err != nil {
		r.supervisor.Close()
		return nil, err
	}
	node.Capacity = spec.NewResources(r.capacity)

	running := map[string]bool{}
	for _, record := range r.supervisor.Tasks {
		r.tasks[record.ID] = &task{}
		running[supervisor.FormatTaskID(record.ID)] = record.Exit == nil
	}
	if r.cleaner, err = taskenv.NewCleaner(dir.path, running, options.MaxFinished, options.Log); err != nil {
		r.supervisor.Close()
		return nil, err
	}
	return r, nil
}

// listInheritedTasks returns the tasks of the previous agent. It must be called before start.
func (r *runner) listInheritedTasks() []client.TaskID { return slices.Collect(maps.Keys(r.tasks)) }

// start starts the runner's background work. From then on the runner accepts orders, calls onExit
// for each task that ends, including inherited ones, and calls fail on a fatal error. It calls
// onCapabilities with the node's capabilities before it returns, and for each later supervisor.
func (r *runner) start(onExit func(client.TaskID, *spec.Exit), onCapabilities func([]string), fail func(error)) {
	r.onExit, r.onCapabilities = onExit, onCapabilities
	r.reconcileLocked()
	r.startHealthChecks()
	r.workers.Go(func() { r.cleaner.Run(r.ctx) })
	r.workers.Go(func() {
		if err := r.receiveUpdates(); err != nil {
			fail(err)
		}
	})
	// On a full disk the agent still serves its running tasks, and retries the installation.
	if r.installExecutable(r.ctx) != nil {
		r.workers.Go(func() { _ = wait.Poll(r.ctx, installRetryInterval, wait.Forever, r.installExecutable) })
	}
}

func (r *runner) installExecutable(context.Context) error {
	err := r.preparer.InstallExecutable()
	r.health.setResult(executableCheck, err)
	return err
}

// waitForWorkers waits for the runner's goroutines, which return after r.ctx ends.
func (r *runner) waitForWorkers() { r.workers.Wait() }

// connectSupervisor connects to the supervisor, whose responses then determine supervisorCheck. A
// handshakeTimeout of 0 means the watchdog's KillTimeout.
func (r *runner) connectSupervisor(handshakeTimeout time.Duration) (*supervisor.Conn, error) {
	watchdog := r.options.watchdog
	watchdog.HandshakeTimeout = handshakeTimeout
	watchdog.OnChange = func(err error) { r.health.setResult(supervisorCheck, err) }
	return supervisor.Connect(r.ctx, r.dir.path, watchdog)
}

// receiveUpdates handles the supervisor's updates until r.ctx ends. If the supervisor dies or is
// killed by the watchdog, it starts a new one.
func (r *runner) receiveUpdates() error {
	for {
		conn := r.supervisor // no lock is needed: only this goroutine writes the field
		update, err := conn.Receive()
		for ; err == nil; update, err = conn.Receive() {
			r.output.notifyReaders(update.AppsWithOutput)
			r.sendInputAcks(update.InputAcks)
			r.finishTasks(update.Ended)
		}
		conn.Close()
		if r.ctx.Err() != nil {
			return nil
		}
		r.options.Log.Error("the task supervisor has died, and its tasks are lost", "pid", conn.PID, "error", err)
		if err := r.reconnect(err); r.ctx.Err() == nil && err != nil {
			return err
		}
	}
}

// reconnect replaces r.supervisor, whose connection has failed with err. It does not hold r.mu while
// it waits, because a killed supervisor delays the next one for as long as it is blocked in the
// kernel.
func (r *runner) reconnect(err error) error {
	var conn *supervisor.Conn
	for isFirst := true; conn == nil; isFirst = false {
		if killed, isKilled := errors.AsType[*supervisor.KilledError](err); isKilled {
			r.finishTasks(killed.Tasks)
		} else if !isFirst {
			return err
		}
		conn, err = r.connectSupervisor(0)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.supervisor = conn
	r.reconcileLocked()
	if r.lease.Duration > 0 {
		conn.SetLease(r.lease)
	}
	return nil
}

func (r *runner) finishTasks(records []supervisor.TaskRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range records {
		r.examineExitLocked(record.ID, record.Exit)
	}
}

// examineExitLocked calls finishTaskLocked, after attributeFailure if the node may have caused exit.
func (r *runner) examineExitLocked(id client.TaskID, exit *spec.Exit) {
	if !mayBeNodeFault(exit) {
		r.finishTaskLocked(id, exit)
		return
	}
	r.workers.Go(func() {
		exit := r.attributeFailure(id, exit)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.finishTaskLocked(id, exit)
	})
}

// reconcileLocked brings r.tasks and a newly connected supervisor into agreement.
func (r *runner) reconcileLocked() {
	r.health.setResult(supervisorCheck, nil)
	r.onCapabilities(r.supervisor.SharedCapabilities())
	r.supervisor.SetMaxOutput(uint64(r.options.MaxOutput))
	known := map[client.TaskID]bool{}
	for _, record := range r.supervisor.Tasks {
		known[record.ID] = true
		if r.tasks[record.ID] == nil {
			r.supervisor.DropTask(record.ID)
		}
		if record.Exit != nil {
			r.finishTaskLocked(record.ID, record.Exit)
		} else {
			r.gpus.markAssigned(record.ID, record.GPUs)
		}
	}
	for id, t := range r.tasks {
		if !known[id] && t.cancelPrepare == nil && !t.ended {
			r.finishTaskLocked(id, spec.NewNodeFaultExit("the node's task supervisor died before the task started"))
		}
	}
}

// finishTaskLocked reports the exit of a task that has no processes left, and releases its GPUs and
// directory. The task may have been dropped already.
func (r *runner) finishTaskLocked(id client.TaskID, exit *spec.Exit) {
	if t := r.tasks[id]; t != nil && !t.ended {
		t.ended = true
		r.exits.add(exit)
	}
	r.gpus.release(id)
	r.onExit(id, exit)
	r.cleaner.Enqueue(supervisor.FormatTaskID(id))
}

// Launch prepares the task in the background, and then sends it to the supervisor.
func (r *runner) Launch(launch *api.Launch) {
	id := client.TaskIDFromProto(launch.Id)
	ctx, cancel := context.WithCancel(r.ctx)
	t := &task{cancelPrepare: cancel}
	r.mu.Lock()
	r.tasks[id] = t
	r.mu.Unlock()

	r.workers.Go(func() {
		defer cancel()
		taskSpec, err := r.preparer.Prepare(ctx, launch)
		r.mu.Lock()
		defer r.mu.Unlock()
		t.cancelPrepare = nil
		// The supervisor may have been replaced since the launch was accepted.
		missing := spec.FindMissingCapability(r.supervisor.SharedCapabilities(), launch.Task.Capabilities)
		if missing == "" && err == nil && ctx.Err() == nil {
			err = r.gpus.assign(taskSpec, launch.Resources.Vector().Get(gpuResource))
		}
		switch {
		case r.ctx.Err() != nil: // the agent is stopping; the leader resends the launch to the next one
		case ctx.Err() != nil:
			r.finishTaskLocked(id, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED})
		case missing != "":
			r.finishTaskLocked(id, spec.NewLostCapabilityExit(missing))
		case err != nil:
			r.examineExitLocked(id, &spec.Exit{Cause: spec.Exit_CAUSE_NOT_STARTED, Message: err.Error()})
		default:
			r.supervisor.StartTask(taskSpec)
		}
	})
}

// Stop cancels the task's preparation, or stops its processes gracefully.
func (r *runner) Stop(id client.TaskID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tasks[id]; t != nil && t.cancelPrepare != nil {
		t.cancelPrepare()
	} else {
		r.supervisor.StopTask(id)
	}
}

// Drop kills the task if it is still running, and deletes its state.
func (r *runner) Drop(id client.TaskID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tasks[id]; t != nil && t.cancelPrepare != nil {
		t.cancelPrepare()
	}
	delete(r.tasks, id)
	// Releasing the GPUs now is safe: the supervisor starts no task until this one has exited.
	r.gpus.release(id)
	r.supervisor.DropTask(id)
}

// Read answers a request for output in the background.
func (r *runner) Read(request *api.ReadOutput) {
	r.workers.Go(func() { r.output.handleRead(r.ctx, request) })
}
