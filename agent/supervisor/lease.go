package supervisor

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

const (
	// leaseCheckInterval is the time between checks of the lease. One timer for the whole lease would
	// fire late, because Go's timers do not count while the machine is suspended.
	leaseCheckInterval = 50 * time.Millisecond
	// refreezeInterval is how often frozen tasks are frozen again, in case something has sent them SIGCONT.
	refreezeInterval = time.Second
)

// An Interval is a period on the clock of process.ReadBootClock.
type Interval struct {
	Start    time.Duration `json:"start"`
	Duration time.Duration `json:"duration"`
}

func (i Interval) end() time.Duration { return i.Start + i.Duration }

// extendByOutage returns the lease i, moved later by the part of outage that it overlaps. The agent
// observed only the two ends of outage, so a long one is ignored: a leader may have expired the node in
// between.
func (i Interval) extendByOutage(outage Interval) Interval {
	if outage.Start < i.end() && outage.Duration <= i.Duration/2 {
		i.Start += max(outage.end()-max(outage.Start, i.Start), 0)
	}
	return i
}

// SetLease lets fenced tasks run until the end of lease. A task that was dropped before is not resumed.
// A supervisor without spec.CapabilityFencing ignores the request.
func (c *Conn) SetLease(lease Interval) { c.send(request{Lease: &lease}) }

// ExtendLease extends the lease by outage, unless it had expired by then.
func (c *Conn) ExtendLease(outage Interval) { c.send(request{Outage: &outage}) }

// A leaseGuard keeps the fenced tasks frozen while the node has no lease. It does not depend on the
// event loop, which can block on the disk.
type leaseGuard struct {
	log  hclog.Logger
	wake wait.Signal

	mu        sync.Mutex
	lease     Interval
	renewed   wait.Broadcast
	processes map[*task]*process.Process // of the running fenced tasks
}

// startLeaseGuard returns a guard that has no lease yet. It runs until the process exits.
func startLeaseGuard(log hclog.Logger) *leaseGuard {
	g := &leaseGuard{log: log, wake: wait.NewSignal(), processes: map[*task]*process.Process{}}
	go g.run()
	return g
}

func (g *leaseGuard) setLease(lease Interval) {
	g.updateLease(func(Interval) Interval { return lease })
}

func (g *leaseGuard) extendLease(outage Interval) {
	g.updateLease(func(lease Interval) Interval { return lease.extendByOutage(outage) })
}

func (g *leaseGuard) updateLease(update func(Interval) Interval) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lease = update(g.lease)
	g.renewed.Notify()
	g.wake.Notify()
}

func (g *leaseGuard) hasLeaseLocked() bool { return process.ReadBootClock() < g.lease.end() }

// awaitLease returns when t may start, or has been told to end. An order to launch a task can arrive after
// the task has been replaced, for example from the socket buffer of an agent that was frozen.
func (g *leaseGuard) awaitLease(t *task) {
	for t.Fenced {
		g.mu.Lock()
		if g.hasLeaseLocked() {
			g.mu.Unlock()
			return
		}
		renewed := g.renewed.Changed()
		g.mu.Unlock()
		select {
		case <-renewed:
		case <-t.stopped:
			return
		case <-t.killed:
			return
		case <-t.shuttingDown:
			return
		}
	}
}

// addTask subjects p, which has just started, to the lease if t is fenced.
func (g *leaseGuard) addTask(t *task, p *process.Process) {
	if !t.Fenced {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.processes[t] = p; len(g.processes) == 1 || !g.hasLeaseLocked() {
		g.wake.Notify()
	}
}

// removeTask does not thaw t, whose remaining processes the caller must kill.
func (g *leaseGuard) removeTask(t *task) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.processes, t)
}

func (g *leaseGuard) run() {
	timer := time.NewTimer(0)
	for isFrozen := false; ; {
		select {
		case <-g.wake:
		case <-timer.C:
		}
		g.mu.Lock()
		hasLease, taskCount := g.hasLeaseLocked(), len(g.processes)
		var affected []*process.Process
		if !hasLease || isFrozen {
			affected = g.listProcessesLocked(hasLease)
		}
		g.mu.Unlock()

		if hasLease {
			g.forEach(affected, (*process.Process).Thaw)
			timer.Reset(leaseCheckInterval)
		} else {
			g.forEach(affected, (*process.Process).Freeze)
			timer.Reset(refreezeInterval)
		}
		switch {
		case hasLease && isFrozen:
			g.log.Info("the node has a lease again", "thawed_tasks", len(affected))
		case !hasLease && !isFrozen && taskCount > 0:
			g.log.Warn("the node's lease has expired, so its fenced tasks are frozen", "frozen_tasks", taskCount)
		}
		if isFrozen = !hasLease && taskCount > 0; taskCount == 0 {
			timer.Stop()
		}
	}
}

// listProcessesLocked omits dropped tasks if hasLease is set, because the lease does not cover them.
func (g *leaseGuard) listProcessesLocked(hasLease bool) (processes []*process.Process) {
	for t, p := range g.processes {
		select {
		case <-t.killed:
			if hasLease {
				continue
			}
		default:
		}
		processes = append(processes, p)
	}
	return processes
}

// forEach calls action concurrently, so that a task that is slow to freeze delays no other.
func (g *leaseGuard) forEach(processes []*process.Process, action func(*process.Process) error) {
	var actions sync.WaitGroup
	for _, p := range processes {
		actions.Go(func() {
			if err := action(p); err != nil {
				g.log.Error("cannot freeze or thaw a task", "pid", p.PID, "error", err)
			}
		})
	}
	actions.Wait()
}

// afterRunTime returns a channel that is closed once p has run for duration from now, not counting time
// for which it is frozen. A duration of 0 never expires. stop releases the timer.
func afterRunTime(p *process.Process, duration time.Duration) (_ <-chan struct{}, stop func()) {
	if duration == 0 {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	expired, start := make(chan struct{}), time.Now()
	go func() {
		for delay := duration; wait.Sleep(ctx, delay) == nil; {
			remaining := duration + p.GetFrozenDuration() - time.Since(start)
			if remaining <= 0 {
				close(expired)
				return
			}
			delay = max(remaining, leaseCheckInterval)
		}
	}()
	return expired, cancel
}
