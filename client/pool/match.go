package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// defaultLocalityWait applies to container reuse when Ask.LocalityWaitMs is not set. It substitutes
// for the cluster's locality_wait setting, which a master does not receive.
const defaultLocalityWait = 3 * time.Second

// A localityLevel is how well a container's node matches a group's preferences. Lower is better.
type localityLevel int

const (
	nodeLocal localityLevel = iota
	rackLocal
	offRack
)

// matchIdleContainers starts waiting tasks in idle containers. A container that has not yet run a
// task goes to the group that requested it. Any other goes to the highest-priority compatible
// group and, within a priority, to the group for which it has the best localityLevel.
func (s *poolState) matchIdleContainers(now time.Time) {
	compareSize := func(a, b *containerState) int {
		return cmp.Or(cmp.Compare(a.Size.Memory, b.Size.Memory), cmp.Compare(a.Size.CPU, b.Size.CPU), cmp.Compare(a.ID, b.ID))
	}
	idle := slices.SortedFunc(maps.Values(s.idleContainers), compareSize)
	for _, c := range idle {
		if g := c.group; !c.hasRunTask && g.countStartableTasks() > 0 && g.canRunIn(c, now) {
			s.startTask(g, c, now)
		}
	}
	for groups := s.sortGroups(); len(groups) > 0 && len(s.idleContainers) > 0; {
		samePriorityCount := 1
		for samePriorityCount < len(groups) && groups[samePriorityCount].ask.Priority == groups[0].ask.Priority {
			samePriorityCount++
		}
		idle = slices.DeleteFunc(idle, func(c *containerState) bool { return c.task != nil })
		for level := nodeLocal; level <= offRack; level++ {
			for _, g := range groups[:samePriorityCount] {
				s.startTasksAtLevel(g, idle, level, now)
			}
		}
		groups = groups[samePriorityCount:]
	}
}

// startTasksAtLevel starts g's tasks in those of idle whose locality for g is level.
func (s *poolState) startTasksAtLevel(g *groupState, idle []*containerState, level localityLevel, now time.Time) {
	for _, c := range idle {
		if g.countStartableTasks() == 0 {
			return
		}
		if c.task == nil && g.canRunIn(c, now) && s.getLocalityLevel(g, c) == level && (c.group == g || s.canBorrow(g, level, now)) {
			s.startTask(g, c, now)
		}
	}
}

// canBorrow reports whether g may take another group's idle container at level. Like the cluster's
// delay scheduling, it waits one locality wait for g's preferred nodes and another for their racks.
// A gang never borrows, because some of its tasks would then start before the rest.
func (s *poolState) canBorrow(g *groupState, level localityLevel, now time.Time) bool {
	if g.ask.Gang || g.heldCount >= g.maxContainers {
		return false
	}
	localityWait := defaultLocalityWait
	if g.ask.LocalityWaitMs != nil {
		localityWait = time.Duration(*g.ask.LocalityWaitMs) * time.Millisecond
	}
	var delay time.Duration
	if level > nodeLocal && len(g.ask.Prefer) > 0 {
		delay += localityWait
	}
	if level > rackLocal && len(g.ask.Prefer)+len(g.ask.PreferRacks) > 0 {
		delay += localityWait
	}
	return s.checkDeadline(g.waitingSince.Add(delay), now)
}

// canRunIn reports whether c meets the hard constraints of g's tasks. A master does not receive
// node labels or capabilities, so the only ones it knows for c are those that c.grantedAsk required.
func (g *groupState) canRunIn(c *containerState, now time.Time) bool {
	if c.hasNotice || !g.hasTimeFor(c, now) || !g.containerSize.FitsIn(c.Size) || slices.Contains(g.ask.Avoid, c.Node) {
		return false
	}
	if _, ok := g.selectTask(c.Node, now); !ok || c.group == g {
		return ok
	}
	return c.grantedAsk.TimeLimitMs == g.ask.TimeLimitMs && hasLabels(c.grantedAsk.Require, g.ask.Require) &&
		spec.FindMissingCapability(c.grantedAsk.RequiredCapabilities(), g.ask.RequiredCapabilities()) == ""
}

func (s *poolState) getLocalityLevel(g *groupState, c *containerState) localityLevel {
	isInSameRack := func(node string) bool {
		rack, ok := s.rackByNode[node]
		return ok && rack == c.Rack
	}
	switch {
	case slices.Contains(g.ask.Prefer, c.Node):
		return nodeLocal
	case slices.Contains(g.ask.PreferRacks, c.Rack), slices.ContainsFunc(g.ask.Prefer, isInSameRack):
		return rackLocal
	}
	return offRack
}

// startTask transfers c to g, and adds the start of g's next task in it to s.pendingUpdate.
func (s *poolState) startTask(g *groupState, c *containerState, now time.Time) {
	if c.hasTimeLimitNotice {
		c.group.expiringCount--
		g.expiringCount++
	}
	c.group.heldCount--
	c.group = g
	g.heldCount++
	g.preemptionRounds = 0
	c.startedLate = c.isLateToStart(now)
	task := g.dequeueTask(c.Container, now)
	s.pendingUpdate.Starts = append(s.pendingUpdate.Starts, &spec.Start{Container: c.ID, Task: task})
	s.recordTaskStart(c, task, now)
}
