package pool

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A queuedGang is the tasks of a call to Group.RunGang that have not started.
type queuedGang struct {
	size  int
	build func([]Container) []*spec.Task

	// See Group.RetryGang.
	readyTime, avoidUntil time.Time
	isReady               bool
	avoidedNodes          []string
}

// RunGang queues n tasks that start together, in containers that are granted together. They are
// requested once all the group's earlier containers have ended, so a gang never overlaps the one before
// it. If a container ends before the start, the pool releases the others and requests all n again.
//
// [Pool.Next] calls build once, and it must return a task for each container, in the same order. It must
// not call the pool. Package rendezvous gives such tasks their ranks and a common address.
//
// The group's ask must set Gang. The call replaces any gang that has not started, and the group must
// have no other tasks.
func (g *Group) RunGang(n int, build func([]Container) []*spec.Task) error {
	return g.queueGang(&queuedGang{size: n, build: build})
}

func (g *Group) queueGang(gang *queuedGang) (err error) {
	g.pool.modifyState(func() {
		if !g.state.ask.Gang || gang.size < 1 || gang.size > spec.MaxGangSize {
			err = errors.New("RunGang needs a group whose ask sets Gang, and from 1 to spec.MaxGangSize tasks")
			return
		}
		g.state.gang = gang
	})
	return err
}

// ReleaseAll releases every container that the group holds, which stops their tasks.
func (g *Group) ReleaseAll() {
	g.pool.modifyState(func() {
		for _, c := range listReleaseCandidates(g.pool.state.containers, func(c *containerState) bool { return c.group == g.state }) {
			g.pool.state.releaseContainer(c)
		}
	})
}

// RequestCheckpoint makes [Pool.Next] store a checkpoint before it sends any other change. Call it from
// the goroutine that calls Next.
func (p *Pool) RequestCheckpoint() { p.lastCheckpointBytes = -1 }

// startGang starts g's queued gang if g holds exactly its containers, and all are new. Otherwise it
// releases the idle ones, which would keep resources from others while they waited for the rest.
func (s *poolState) startGang(g *groupState, now time.Time) {
	var idle []*containerState
	for _, id := range slices.Sorted(maps.Keys(s.idleContainers)) {
		if c := s.idleContainers[id]; c.group == g {
			idle = append(idle, c)
		}
	}
	isUnusable := func(c *containerState) bool { return c.hasRunTask || !g.canRunIn(c, now) }
	if len(idle) != g.gang.size || len(idle) != g.heldCount || slices.ContainsFunc(idle, isUnusable) {
		for _, c := range idle {
			s.releaseContainer(c)
		}
		return
	}
	containers := make([]Container, len(idle))
	for i, c := range idle {
		containers[i] = c.Container
	}
	tasks := g.gang.build(containers)
	g.gang = nil
	for i, c := range idle {
		g.enqueueTasks(1, func(Container) *spec.Task { return tasks[i] })
		s.startTask(g, c, now)
	}
}

// countMissingMembers is countMissingContainers for a group with a queued gang.
func (g *groupState) countMissingMembers() int {
	if g.heldCount > 0 || !g.gang.isReady {
		return 0
	}
	return g.gang.size
}
