package pool

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// RetryGang is like [Group.RunGang], for a gang whose attempts the group's [History] has recorded as the
// runs of one task, named gangName. The event to record for an attempt is the end of the member that
// caused it to fail.
//
// The gang is requested after a backoff. It avoids as many of those members' nodes as it can fit without,
// until it has waited for a time that doubles with each failure on the latest. To find out, RetryGang may
// list the nodes, which ctx cancels. Call it from the goroutine that calls [Pool.Next].
func (g *Group) RetryGang(ctx context.Context, gangName string, n int, build func([]Container) []*spec.Task) error {
	gang := &queuedGang{size: n, build: build}
	g.pool.mu.Lock()
	history, ask, isRequested := g.state.placement.history, g.state.ask, g.state.requestedTotal > g.state.grantedTotal
	g.pool.mu.Unlock()
	if history == nil || history.tasks[gangName] == nil {
		return g.queueGang(gang)
	}
	task := history.tasks[gangName]
	if gang.readyTime = time.Now(); !isRequested { // an earlier master may have waited out the backoff
		gang.readyTime = gang.readyTime.Add(task.computeBackoff(rand.Float64()))
	}
	if len(task.Nodes) > 0 && len(task.Nodes)+len(ask.Avoid) <= spec.MaxPlacementNames {
		const maxExponent = 16
		var failureCount int
		if node := history.nodes[task.Nodes[len(task.Nodes)-1]]; node != nil {
			failureCount = node.Charges[gangName]
		}
		gang.avoidedNodes = selectAvoidableNodes(g.pool.master.ListNodes(ctx), ask, n, task.Nodes)
		gang.avoidUntil = gang.readyTime.Add(min(otherNodeTimeout<<min(max(failureCount-1, 0), maxExponent), maxSuspension))
	}
	return g.queueGang(gang)
}

// selectAvoidableNodes returns the longest suffix of suspects without which size containers of ask would
// fit on nodes, if those were idle. If the nodes cannot be listed, it returns all of suspects.
func selectAvoidableNodes(nodes iter.Seq2[*api.NodeInfo, error], ask *spec.Ask, size int, suspects []string) []string {
	missingCount, slotsBySuspect := int64(size), map[string]int64{}
	for node, err := range nodes {
		if err == nil && isUsable(node, ask) {
			slotCount := min(ask.Resources.Vector().CountIn(node.Capacity.Vector()), spec.MaxContainersPerNode)
			if slices.Contains(suspects, node.Node.Name) {
				slotsBySuspect[node.Node.Name] = slotCount
			} else {
				missingCount -= slotCount
			}
		}
		if err != nil || missingCount <= 0 {
			return slices.Clone(suspects)
		}
	}
	for ; missingCount > 0 && len(suspects) > 0; suspects = suspects[1:] {
		missingCount -= slotsBySuspect[suspects[0]]
	}
	return slices.Clone(suspects)
}

// updateGangRetry ends the backoff of gang, and later its avoidance of nodes, when each is due.
func (s *poolState) updateGangRetry(gang *queuedGang, now time.Time) {
	gang.isReady = s.checkDeadline(gang.readyTime, now)
	if s.checkDeadline(gang.avoidUntil, now) {
		gang.avoidedNodes = nil
	}
}
