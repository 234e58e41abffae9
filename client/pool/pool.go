package pool

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Options configures a [Pool]. The zero value is suitable for most masters.
type Options struct {
	// IdleTimeout is how long the pool keeps a container that no queued task can use, in case a
	// suitable task is queued later. Zero releases such a container immediately.
	IdleTimeout time.Duration
	// PreemptAfter is how long the highest-priority waiting task waits for resources before the
	// pool releases the app's lower-priority containers for it. Zero disables this preemption.
	PreemptAfter time.Duration
	// Checkpoint, if not nil, returns the state that the app's next master needs. The state must
	// reflect every event that Next has returned. The next master finds it in
	// client.Master.Inheritance, and finds the tasks and containers that ended after it in
	// Pool.Inherited. Next calls Checkpoint, less often the larger its result is.
	Checkpoint func() []byte
}

// checkpointBytesPerReport is the checkpoint budget that each report adds. It keeps the total size
// of an app's checkpoints proportional to its number of reports.
const checkpointBytesPerReport = 64

// A Pool runs tasks in an app's containers. It acts only during [Pool.Next], which one goroutine
// must call in a loop. Its other methods, and those of its groups, are safe for concurrent use.
type Pool struct {
	// Inherited describes what the pool took over from an earlier master of the app: the events for
	// what has ended since that master's checkpoint, and a TaskStarted for each task that is still
	// running. In these events only the Name of the Task is set.
	Inherited []Event

	master              *client.Master
	buildCheckpoint     func() []byte
	lastCheckpointBytes int
	unackedReportCount  int

	mu            sync.Mutex
	state         *poolState
	cancelReceive context.CancelFunc // interrupts the call to master.Receive in planAndReceive
}

// New returns a Pool that takes control of master, which must have just attached. Afterwards the
// caller may use master only to call Flush, Finish and Close.
func New(ctx context.Context, master *client.Master, options Options) (*Pool, error) {
	initialSnapshot, err := master.Receive(ctx)
	if err != nil {
		return nil, err
	}
	state := newPoolState(options)
	state.applyInitialSnapshot(master.Inheritance, initialSnapshot, time.Now())
	return &Pool{
		Inherited:          state.takeEvents(),
		master:             master,
		buildCheckpoint:    options.Checkpoint,
		unackedReportCount: len(initialSnapshot.Reports),
		state:              state,
		cancelReceive:      func() {},
	}, nil
}

// Next carries out the requests made of the pool and its groups, waits until there is at least one
// event, and returns all the events since the previous call. After the last event of an app that
// has ended, it returns a [*client.EndedError].
func (p *Pool) Next(ctx context.Context) ([]Event, error) {
	for ctx.Err() == nil {
		if err := p.acknowledgeReports(); err != nil {
			return nil, err
		}
		if events, err := p.planAndReceive(ctx); len(events) > 0 || err != nil {
			return events, err
		}
	}
	return nil, context.Cause(ctx)
}

// planAndReceive plans and sends one update. Unless that produces events, it then waits for a
// message from the leader, a call to modifyState, or the next plan time.
func (p *Pool) planAndReceive(ctx context.Context) ([]Event, error) {
	receiveCtx, cancelReceive := context.WithCancel(ctx)
	defer cancelReceive()

	p.mu.Lock()
	defer p.mu.Unlock()
	update, nextPlanTime := p.state.planUpdate(time.Now())
	// The update as a whole may exceed the size limit, because the master splits it.
	for _, start := range update.Starts {
		if err := start.Task.Check(); err != nil {
			return nil, err
		}
	}
	p.sendUpdate(update)
	for _, g := range p.state.takeStaleGroups() {
		// ctx may end with this call to Next. The client's CallTimeout limits the request.
		go p.fetchUsableNodes(context.WithoutCancel(ctx), g, g.ask)
	}
	if events := p.state.takeEvents(); len(events) > 0 {
		return events, nil
	}
	if !nextPlanTime.IsZero() {
		defer time.AfterFunc(time.Until(nextPlanTime), cancelReceive).Stop()
	}
	p.cancelReceive = cancelReceive

	p.mu.Unlock()
	message, err := p.master.Receive(receiveCtx)
	p.mu.Lock()
	if err != nil && receiveCtx.Err() != nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	p.unackedReportCount += len(message.Reports)
	p.state.applyMessage(message, time.Now())
	return p.state.takeEvents(), nil
}

// sendUpdate queues the changes of a valid update. It ignores errors: they can only mean that the
// session has ended, which master.Receive reports after it has returned the last message.
func (p *Pool) sendUpdate(update *spec.Update) {
	for _, ask := range update.Asks {
		_ = p.master.Ask(ask)
	}
	for _, start := range update.Starts {
		_ = p.master.Start(start.Container, start.Task)
	}
	for _, containerID := range update.Releases {
		_ = p.master.Release(containerID)
	}
}

// acknowledgeReports acknowledges, with a new checkpoint, the reports whose events Next has
// returned. It does nothing until their budget exceeds the size of the last checkpoint.
func (p *Pool) acknowledgeReports() error {
	if p.unackedReportCount*checkpointBytesPerReport <= p.lastCheckpointBytes {
		return nil
	}
	var update spec.Update
	if p.buildCheckpoint != nil {
		update.Checkpoint = p.buildCheckpoint()
	}
	if err := update.Check(); err != nil {
		return err
	}
	p.lastCheckpointBytes, p.unackedReportCount = len(update.Checkpoint), 0
	_ = p.master.Acknowledge(update.Checkpoint) // ignored for the same reason as in sendUpdate
	return nil
}

// modifyState calls modify with p.mu held, and makes Next plan again.
func (p *Pool) modifyState(modify func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	modify()
	p.cancelReceive()
}

// Group returns the group for ask.Key, creating it if necessary. Its tasks run in containers with
// the resources, priority, placement and time limit in ask. Calling Group again with the same key
// changes these for containers that are granted later.
//
// ask.Resources must be set. ask.Total and ask.Task must not be, because the pool manages them.
func (p *Pool) Group(ask *spec.Ask) (*Group, error) {
	if err := ask.Check(); err != nil {
		return nil, err
	}
	switch {
	case ask.Resources == nil:
		return nil, errors.New("a group's ask must set Resources")
	case ask.Total != 0 || ask.Task != nil:
		return nil, errors.New("a group's ask must not set Total or Task; use Group.Run or Group.Keep")
	case ask.Key == spec.MasterKey:
		return nil, errors.New("the ask key " + spec.MasterKey + " is reserved for the master's container; choose another key")
	}
	g := &Group{pool: p}
	p.modifyState(func() { g.state = p.state.defineGroup(ask.CloneVT()) })
	return g, nil
}

// Release returns a container to the cluster, and stops its task if one is running. It ignores a
// container that the pool does not hold.
func (p *Pool) Release(containerID uint64) {
	p.modifyState(func() {
		if c := p.state.containers[containerID]; c != nil {
			p.state.releaseContainer(c)
		}
	})
}

// Usage returns the pool's current task and container counts.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.computeUsage(time.Now())
}
