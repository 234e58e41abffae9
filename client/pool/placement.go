package pool

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// otherNodeTimeout is how long tasks wait for a better node that is busy, if nothing suggests that
// they would succeed there.
const otherNodeTimeout = 5 * time.Second

// A penalty is a set of reasons not to run a task on a node. A higher bit outweighs all lower ones. A
// task runs only on the usable nodes with the lowest penalty, so some node always qualifies.
type penalty uint8

const (
	penaltyRecentFailure penalty = 1 << iota // the node's last result was a failure
	penaltyTaskFailure                       // this task has failed there
	penaltyLastFailure                       // and has not failed elsewhere since
	penaltySuspect
	penaltySuspended
	penaltyExcluded
)

// dropBelow returns p without the reasons that weigh less than lowest.
func (p penalty) dropBelow(lowest penalty) penalty { return p &^ (lowest - 1) }

// A placement decides which nodes a group's tasks may use, given its History.
type placement struct {
	history       *History        // nil unless Group.SetHistory was called
	runningByNode map[string]int  // the group's running tasks
	isolatedNodes map[string]bool // those that run a task that needs isolation
	vacatedNode   string          // is being emptied for such a task, unless it is ""
	usableNodes   nodeList

	// updatePlacement derives these at the start of each plan.
	penalties         map[string]penalty // for any task; nonzero only
	bestNodes         []string           // the usable nodes of lowest penalty; more than one task avoids
	isPromising       bool               // a task has just succeeded, or one runs on a node that is not suspect
	unpromisingAt     time.Time          // since when there have been suspect nodes without isPromising
	avoidedNodes      []string           // added to the ask; sorted
	hasTooManyToAvoid bool               // they do not fit in an ask, so every node is accepted
}

func (s *poolState) setHistory(g *groupState, history *History) {
	g.placement.history = history
	for _, c := range s.containers {
		if task := history.tasks[c.task.GetName()]; c.group == g && c.task != nil && task != nil && task.needsIsolation() {
			g.placement.isolatedNodes[c.Node] = true
		}
	}
}

func (p *placement) addRunningTasks(node string, delta int) {
	if p.runningByNode[node] += delta; p.runningByNode[node] == 0 {
		delete(p.runningByNode, node)
		delete(p.isolatedNodes, node)
	}
}

// isPlacementActive reports whether anything restricts g's nodes beyond its ask.
func (g *groupState) isPlacementActive() bool {
	p := &g.placement
	return p.history != nil && !g.ask.Gang && len(p.history.nodes)+len(p.history.tasks)+len(p.isolatedNodes) > 0
}

// updatePlacement derives the penalties of nodes from g's history, and schedules a plan for when one
// expires.
func (s *poolState) updatePlacement(g *groupState, now time.Time) {
	p := &g.placement
	if !g.isPlacementActive() {
		p.unpromisingAt = time.Time{}
		return
	}
	p.penalties = make(map[string]penalty, len(p.history.nodes))
	suspectCount, trustedRunningCount := 0, g.runningCount
	for name, node := range p.history.nodes {
		p.penalties[name] = penaltyRecentFailure
		if !p.history.isSuspect(node) {
			continue
		}
		suspectCount, trustedRunningCount = suspectCount+1, trustedRunningCount-p.runningByNode[name]
		p.penalties[name] |= penaltySuspect
		if isSuspended := !s.checkDeadline(node.SuspendedUntil, now); isSuspended && node.Excluded {
			p.penalties[name] |= penaltyExcluded
		} else if isSuspended {
			p.penalties[name] |= penaltySuspended
		}
	}

	// Tasks that fail everywhere must not wait indefinitely for the nodes that other apps occupy.
	p.isPromising = trustedRunningCount > 0 || p.history.successStreak > 0
	switch {
	case p.isPromising || suspectCount == 0:
		p.unpromisingAt = time.Time{}
	case p.unpromisingAt.IsZero():
		p.unpromisingAt = now
	}
	if !p.unpromisingAt.IsZero() && s.checkDeadline(p.unpromisingAt.Add(otherNodeTimeout), now) {
		for name := range p.penalties {
			p.penalties[name] &^= penaltySuspect | penaltySuspended
		}
	}
	p.bestNodes = slices.SortedFunc(slices.Values(p.usableNodes.names), func(a, b string) int { return cmp.Compare(p.penalties[a], p.penalties[b]) })
	p.bestNodes = p.bestNodes[:min(len(p.bestNodes), maxNodesPerTask+1)]
}

// computePenalty returns the penalty of node for r, or for a task's first run if r is nil. The longer
// r has waited, the fewer reasons count.
func (p *placement) computePenalty(r *retry, node string, now time.Time) penalty {
	result := p.penalties[node]
	if r == nil {
		return result.dropBelow(penaltySuspended)
	}
	if index := slices.Index(r.history.Nodes, node); index >= 0 {
		if result |= penaltyTaskFailure; index == len(r.history.Nodes)-1 {
			result |= penaltyLastFailure
		}
	}
	switch waitTime := now.Sub(r.readyTime); {
	case len(r.history.Nodes) == 0 || waitTime >= maxSuspension:
		return result.dropBelow(penaltySuspended)
	case waitTime < otherNodeTimeout:
		return result
	case r.history.FailedToStart && p.isPromising:
		return result.dropBelow(penaltyTaskFailure)
	}
	return result.dropBelow(penaltySuspect)
}

// isAllowed reports whether r, or a task's first run if r is nil, may start on node.
func (p *placement) isAllowed(r *retry, node string, now time.Time) bool {
	if r != nil && r.history.needsIsolation() {
		if p.runningByNode[node] > 0 {
			return false
		}
	} else if p.isolatedNodes[node] || node == p.vacatedNode {
		return false
	}
	nodePenalty := p.computePenalty(r, node, now)
	return nodePenalty == 0 || p.usableNodes.isKnown &&
		!slices.ContainsFunc(p.bestNodes, func(other string) bool { return p.computePenalty(r, other, now) < nodePenalty })
}

// noRetry is the retry index of a task that is not a retry.
const noRetry = -1

// selectTask returns which of g's waiting tasks should start on node: an index into g.retries, or
// noRetry. ok is false if none may.
func (g *groupState) selectTask(node string, now time.Time) (retryIndex int, ok bool) {
	if !g.isPlacementActive() || g.placement.hasTooManyToAvoid {
		return min(g.retries.readyCount-1, 0), true
	}
	return g.findAllowedTask(node, now)
}

func (g *groupState) findAllowedTask(node string, now time.Time) (retryIndex int, ok bool) {
	candidates := g.retries.listCandidates()
	if index := slices.IndexFunc(candidates, func(r *retry) bool { return g.placement.isAllowed(r, node, now) }); index >= 0 {
		return index, true
	}
	// With no task waiting, this says whether an idle container on node is worth keeping.
	return noRetry, (len(candidates) == 0 || g.countAdmissibleTasks() > 0) && g.placement.isAllowed(nil, node, now)
}

// updateAvoidedNodes makes g's ask avoid the nodes on which none of its waiting tasks may start.
func (s *poolState) updateAvoidedNodes(g *groupState, now time.Time) {
	p := &g.placement
	var avoided []string
	if g.gang != nil {
		avoided = g.gang.avoidedNodes
	} else if g.isPlacementActive() {
		avoided = slices.DeleteFunc(s.listRestrictedNodes(g, now), func(node string) bool {
			_, ok := g.findAllowedTask(node, now)
			return ok
		})
	}
	if p.hasTooManyToAvoid = len(avoided)+len(g.ask.Avoid) > spec.MaxPlacementNames; p.hasTooManyToAvoid {
		avoided = nil
	}
	if !slices.Equal(avoided, p.avoidedNodes) {
		p.avoidedNodes, g.askSent = avoided, false
	}
}

// listRestrictedNodes returns, sorted, the nodes that one of g's waiting tasks may have to avoid. It
// schedules a plan for when a retry's restrictions are relaxed.
func (s *poolState) listRestrictedNodes(g *groupState, now time.Time) []string {
	p := &g.placement
	nodes := slices.AppendSeq(slices.Collect(maps.Keys(p.penalties)), maps.Keys(p.isolatedNodes))
	for _, r := range g.retries.listCandidates() {
		nodes = append(nodes, r.history.Nodes...)
		s.checkDeadline(r.readyTime.Add(otherNodeTimeout), now)
		s.checkDeadline(r.readyTime.Add(maxSuspension), now)
	}
	if g.updateVacatedNode() {
		nodes = slices.AppendSeq(nodes, maps.Keys(p.runningByNode))
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// updateVacatedNode reports whether a task is waiting for isolation. While one is, the node with the
// fewest of g's tasks gets no others, because a long queue would otherwise leave no node empty.
func (g *groupState) updateVacatedNode() (isNeeded bool) {
	p := &g.placement
	isNeeded = slices.ContainsFunc(g.retries.listCandidates(), func(r *retry) bool { return r.history.needsIsolation() })
	if !isNeeded {
		p.vacatedNode = ""
	} else if p.vacatedNode == "" && len(p.runningByNode) > 0 {
		p.vacatedNode = slices.MinFunc(slices.Sorted(maps.Keys(p.runningByNode)), func(a, b string) int { return cmp.Compare(p.runningByNode[a], p.runningByNode[b]) })
	}
	return isNeeded
}
