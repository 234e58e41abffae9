package pool

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// maxBackoffExponent caps the delay between preemption rounds at Options.PreemptAfter times 2^10.
const maxBackoffExponent = 10

// preemptLowerPriority releases lower-priority containers for the highest-priority group with
// waiting tasks, if those tasks fit in neither the headroom nor the containers already released.
//
// The freed resources may not help: another app can be granted them, or no node may meet the
// group's constraints. So each round after which none of the group's tasks starts doubles the delay
// before the next, which lets the lower-priority tasks make progress in between.
func (s *poolState) preemptLowerPriority(now time.Time) {
	groups := s.sortGroups()
	index := slices.IndexFunc(groups, func(g *groupState) bool { return g.countBlockedTasks() > 0 })
	if s.options.PreemptAfter == 0 || index < 0 {
		return
	}
	g := groups[index]
	isPreemptible := func(other *groupState) bool {
		return other.ask.Priority < g.ask.Priority && other.countRetainedContainers() > 0
	}
	if !slices.ContainsFunc(groups[index:], isPreemptible) || !s.checkDeadline(g.nextPreemptionTime, now) {
		return
	}
	victims := s.selectVictims(g, listReleaseCandidates(s.containers, func(c *containerState) bool {
		return isPreemptible(c.group) && !slices.Contains(g.ask.Avoid, c.Node)
	}))
	for _, c := range victims {
		c.preemptReason = fmt.Sprintf("released for a higher-priority task of group %q", g.ask.Key)
		s.releaseContainer(c)
	}
	if len(victims) > 0 {
		g.preemptionRounds = min(g.preemptionRounds+1, maxBackoffExponent)
	}
	g.nextPreemptionTime = now.Add(s.options.PreemptAfter << g.preemptionRounds)
	s.checkDeadline(g.nextPreemptionTime, now) // only to set s.nextPlanTime
}

// countBlockedTasks returns how many of g's tasks are waiting only for a grant.
func (g *groupState) countBlockedTasks() int {
	if g.gang != nil {
		return g.countMissingMembers()
	}
	return min(g.countStartableTasks(), g.countMissingContainers())
}

// selectVictims selects, from the front of candidates, just enough containers to fit as many of g's
// blocked tasks as releasing all of candidates would. It first requires each task's resources to be
// freed on one node. If no node has enough, it sums resources across nodes, which still helps when
// the limiting factor is the queue's maximum.
func (s *poolState) selectVictims(g *groupState, candidates []*containerState) []*containerState {
	if victims := s.selectVictimsByScope(g, candidates, func(c *containerState) string { return c.Node }); len(victims) > 0 {
		return victims
	}
	return s.selectVictimsByScope(g, candidates, func(*containerState) string { return clusterScope })
}

// clusterScope is the scope of resources that are not attributed to a node.
const clusterScope = ""

// selectVictimsByScope implements selectVictims. The resources of several containers can be
// combined for one task only if getScope returns the same value for them.
func (s *poolState) selectVictimsByScope(g *groupState, candidates []*containerState, getScope func(*containerState) string) (victims []*containerState) {
	free := freeResources{headroom: s.headroom, freedByScope: map[string]resource.Vector{}}
	unplacedCount := int64(g.countBlockedTasks())
	simulateRelease := func(scope string, size resource.Vector) {
		free.freedByScope[scope] = free.freedByScope[scope].Add(size)
		placedCount := min(unplacedCount, g.containerSize.CountIn(free.getAvailable(scope)))
		free.allocate(scope, g.containerSize.Times(placedCount))
		unplacedCount -= placedCount
	}
	simulateRelease(clusterScope, resource.Vector{}) // places the tasks that fit in the headroom alone
	for _, id := range slices.Sorted(maps.Keys(s.containers)) {
		if c := s.containers[id]; c.released {
			simulateRelease(getScope(c), c.Size)
		}
	}
	selectedCount := 0
	for ; unplacedCount > 0 && selectedCount < len(candidates); selectedCount++ {
		simulateRelease(getScope(candidates[selectedCount]), candidates[selectedCount].Size)
	}
	if g.ask.Gang && unplacedCount > 0 {
		return nil
	}
	// Keep each selected container whose resources are still free. That happens if no task was
	// placed in its scope, if a larger container was selected after it, or if it holds none of the
	// resource that was lacking.
	for _, c := range slices.Backward(candidates[:selectedCount]) {
		if c.Size.FitsIn(free.getAvailable(getScope(c))) {
			free.allocate(getScope(c), c.Size)
		} else {
			victims = append(victims, c)
		}
	}
	return victims
}

// freeResources tracks the resources that selectVictimsByScope has not yet assigned to a task. A
// master does not know which nodes its headroom is on, so headroom counts in every scope.
type freeResources struct {
	headroom     resource.Vector
	freedByScope map[string]resource.Vector
}

func (f *freeResources) getAvailable(scope string) resource.Vector {
	return f.freedByScope[scope].Add(f.headroom)
}

// allocate takes size from the resources freed in scope, and any remainder from the headroom.
func (f *freeResources) allocate(scope string, size resource.Vector) {
	f.headroom = f.headroom.Sub(size.SubClamped(f.freedByScope[scope]))
	f.freedByScope[scope] = f.freedByScope[scope].SubClamped(size)
}
