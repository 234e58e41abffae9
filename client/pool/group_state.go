package pool

import (
	"math"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// restartDelay is the delay before a failed copy of a replicaTask is replaced. It keeps a task that
// fails immediately from flooding the cluster with requests.
const restartDelay = time.Second

// A groupState is the task queue and the container accounting for one ask key.
type groupState struct {
	ask           *spec.Ask // Total is always 0; see requestedTotal
	containerSize resource.Vector
	askSent       bool // the cluster has been sent the current ask in full

	queue         []taskBatch
	queuedCount   int         // tasks in queue
	gang          *queuedGang // set by Group.RunGang, until it starts
	replicaTask   *spec.Task  // set by Group.Keep; started whenever queue is empty
	restartTimes  []time.Time // when each failed copy of replicaTask may be replaced, ascending
	minContainers int         // set by Group.Warm
	maxContainers int         // set by Group.Limit and Group.Keep
	retries       retryQueue
	placement     placement

	// requestedTotal is the last Ask.Total sent, and grantedTotal counts the grants received. The
	// total sent is always grantedTotal + countMissingContainers(), so a grant that is in flight
	// counts toward the missing containers and none is requested twice.
	requestedTotal, grantedTotal uint64
	// heldCount counts containers from grant to completion. Of those, runningCount have a task that
	// has not ended, and releasedCount have been released.
	heldCount, runningCount, releasedCount int
	expiringCount                          int // held containers that have a time limit notice

	// taskDurationEstimate is the time that a container must have left to be reused for a task.
	taskDurationEstimate time.Duration

	waitingSince       time.Time // zero while no task is waiting for a container
	nextPreemptionTime time.Time // when preemptLowerPriority may next act for this group
	preemptionRounds   int       // rounds that released containers since a task last started
}

// A taskBatch is the tasks of one call to Group.RunEach that have not started.
type taskBatch struct {
	remaining int
	build     func(Container) *spec.Task
}

func newGroupState() *groupState {
	return &groupState{maxContainers: math.MaxInt32, placement: placement{runningByNode: map[string]int{}, isolatedNodes: map[string]bool{}}}
}

func (g *groupState) enqueueTasks(count int, build func(Container) *spec.Task) {
	if count > 0 {
		g.queue = append(g.queue, taskBatch{count, build})
		g.queuedCount += count
	}
}

// dequeueTask returns the next task to start in c. countStartableTasks must be positive, and
// selectTask must accept c's node.
func (g *groupState) dequeueTask(c Container, now time.Time) *spec.Task {
	if index, _ := g.selectTask(c.Node, now); index != noRetry {
		r := g.retries.entries[index]
		g.retries.remove(index)
		if r.history.needsIsolation() {
			g.placement.isolatedNodes[c.Node], g.placement.vacatedNode = true, ""
		}
		return r.build(c)
	}
	if g.queuedCount == 0 {
		return g.replicaTask
	}
	head := &g.queue[0]
	task := head.build(c)
	g.queuedCount--
	if head.remaining--; head.remaining == 0 {
		*head, g.queue = taskBatch{}, g.queue[1:]
	}
	return task
}

// countStartableTasks returns how many tasks would start now if containers were available.
func (g *groupState) countStartableTasks() int {
	freeSlots := max(g.maxContainers-g.runningCount-len(g.restartTimes), 0)
	if g.replicaTask != nil {
		return freeSlots
	}
	return min(g.retries.readyCount+g.countAdmissibleTasks(), freeSlots)
}

// countAdmissibleTasks returns how many of the tasks in g.queue may start, given the waiting retries.
func (g *groupState) countAdmissibleTasks() int {
	if g.maxContainers == 1 && len(g.retries.entries) > 0 {
		return 0 // a sequential group runs its tasks in order
	}
	openCount := g.runningCount + len(g.retries.entries)
	return min(g.queuedCount, max(max(g.maxContainers, minOpenTaskLimit)-openCount, 0))
}

// countRetainedContainers returns how many containers the group holds and has not released.
func (g *groupState) countRetainedContainers() int { return g.heldCount - g.releasedCount }

// countMissingContainers returns how many more containers to request. It assumes that tasks have
// already been started in every compatible idle container. A released container counts against
// maxContainers until it completes, because its task may still be running.
func (g *groupState) countMissingContainers() int {
	if g.gang != nil {
		return g.countMissingMembers()
	}
	if g.ask.Gang && g.expiringCount > 0 {
		return 0 // its members expire together, and are replaced together once the last has ended
	}
	needed := max(g.countStartableTasks(), g.minContainers-g.countRetainedContainers())
	return max(min(needed, g.maxContainers-g.heldCount), 0)
}
