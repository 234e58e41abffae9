package pool

import "github.com/bobbin-sched/bobbin/fsm/spec"

// A Group is a set of tasks that need the same kind of container. It uses one ask, however many of
// its tasks are waiting. Create one with [Pool.Group].
//
// When a task that sets KeepContainer ends, the pool reuses its container for the highest-priority
// waiting task, from any group, that can run in it.
type Group struct {
	pool  *Pool
	state *groupState
}

// Run queues task to be started once. The caller must not modify task afterwards.
func (g *Group) Run(task *spec.Task) error {
	if err := task.Check(); err != nil {
		return err
	}
	g.RunEach(1, func(Container) *spec.Task { return task })
	return nil
}

// RunEach queues n tasks in constant memory. [Pool.Next] calls build once for each task, with the
// container that it will start in. build must not call the pool. If build returns an invalid task,
// Next returns an error and the pool can no longer be used.
func (g *Group) RunEach(n int, build func(Container) *spec.Task) {
	g.pool.modifyState(func() { g.state.enqueueTasks(n, build) })
}

// Keep keeps n copies of task running, and never more. A copy that ends is replaced, after one
// second if it failed. Lowering n first withdraws pending requests, then releases idle containers,
// and only then stops the newest copies.
func (g *Group) Keep(n int, task *spec.Task) error {
	if err := task.Check(); err != nil {
		return err
	}
	g.pool.modifyState(func() { g.state.maxContainers, g.state.replicaTask = max(n, 0), task })
	return nil
}

// Limit lets the group hold at most n containers, and so run at most n tasks at once. Lowering n
// does not stop tasks that were queued by [Group.Run] or [Group.RunEach].
func (g *Group) Limit(n int) { g.pool.modifyState(func() { g.state.maxContainers = max(n, 0) }) }

// Warm makes the group hold at least n containers, up to its limit, even if it has no task to run.
func (g *Group) Warm(n int) { g.pool.modifyState(func() { g.state.minContainers = max(n, 0) }) }

// Clear discards the group's queued tasks. It does not affect tasks that have started.
func (g *Group) Clear() {
	g.pool.modifyState(func() {
		g.state.queue, g.state.queuedCount, g.state.gang, g.state.retries = nil, 0, nil, retryQueue{}
	})
}
