package pool

import (
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// The delay before a retry doubles from initialBackoff with each failure or loss.
	initialBackoff = 250 * time.Millisecond
	maxBackoff     = 10 * time.Second
	// A group starts no new task while its running tasks and waiting retries reach both its limit and
	// minOpenTaskLimit. That bounds the unfinished tasks that a master has to track, without letting
	// backoff stall a group that has a low limit above 1.
	minOpenTaskLimit = 10_000
	// retryLookahead is how many ready retries are considered for a container. It bounds the cost of
	// a decision.
	retryLookahead = 16
)

// A retry is a task queued by Group.Retry.
type retry struct {
	build     func(Container) *spec.Task
	history   taskHistory
	readyTime time.Time
}

// A retryQueue holds a group's retries in order of readyTime.
type retryQueue struct {
	entries    []*retry
	readyCount int // entries whose readyTime has been reached
}

func (g *groupState) enqueueRetry(taskName string, build func(Container) *spec.Task, now time.Time, jitter float64) {
	r := &retry{build: build}
	if g.placement.history != nil && g.placement.history.tasks[taskName] != nil {
		r.history = *g.placement.history.tasks[taskName]
	}
	r.readyTime = now.Add(r.history.computeBackoff(jitter))
	q := &g.retries
	delayed := q.entries[q.readyCount:]
	index := sort.Search(len(delayed), func(i int) bool { return delayed[i].readyTime.After(r.readyTime) })
	q.entries = slices.Insert(q.entries, q.readyCount+index, r)
}

// computeBackoff returns the delay before t's next run. jitter is from 0 to 1.
func (t *taskHistory) computeBackoff(jitter float64) time.Duration {
	const maxExponent = 16
	count := t.Failures + max(t.Losses-1, 0) // a first loss is routine
	if count == 0 {
		return 0
	}
	backoff := min(initialBackoff<<min(count-1, maxExponent), maxBackoff)
	backoff += time.Duration(jitter * float64(backoff) / 2)
	if t.needsIsolation() {
		// The pool cannot isolate it from other apps. A task that was running long before its node
		// failed is less likely to be the cause than one that had just started, so it goes later.
		backoff += min(t.LongestLostRun, 3*maxBackoff)
	}
	return backoff
}

// updateReadyRetries marks those of g's retries as ready whose backoff has ended.
func (s *poolState) updateReadyRetries(g *groupState, now time.Time) {
	q := &g.retries
	if n := len(q.entries); g.ask.Gang && n > q.readyCount && !s.checkDeadline(q.entries[n-1].readyTime, now) {
		q.readyCount = 0 // a gang's retries start together
		return
	}
	for q.readyCount < len(q.entries) && s.checkDeadline(q.entries[q.readyCount].readyTime, now) {
		q.readyCount++
	}
}

// listCandidates returns the retries that are considered for the next container.
func (q *retryQueue) listCandidates() []*retry { return q.entries[:min(q.readyCount, retryLookahead)] }

// remove removes the candidate at index, in time that is independent of the queue's length.
func (q *retryQueue) remove(index int) {
	copy(q.entries[1:], q.entries[:index])
	q.entries[0], q.entries = nil, q.entries[1:]
	q.readyCount--
}

// SetHistory makes the group place its tasks according to history. A node on which several tasks
// have failed in a row is not used for a while, and [Group.Retry] avoids the nodes where its task has
// failed. The group always keeps one node that it can use, and no other group or app is affected. A
// gang uses [Group.RetryGang] instead, because one member's failure causes that of the others.
func (g *Group) SetHistory(history *History) {
	g.pool.modifyState(func() { g.pool.state.setHistory(g.state, history) })
}

// Retry queues another run of the task named taskName, ahead of the tasks queued by [Group.Run] and
// [Group.RunEach]. build is called as for the latter. If the group's [History] has failures or
// repeated losses of the task, it starts after a backoff, and on another node if there is one.
func (g *Group) Retry(taskName string, build func(Container) *spec.Task) {
	g.pool.modifyState(func() { g.state.enqueueRetry(taskName, build, time.Now(), rand.Float64()) })
}
