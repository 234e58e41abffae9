package pool

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// maxUsableNodes is enough to find a node that an ask does not avoid.
	maxUsableNodes = spec.MaxPlacementNames + 1
	// A nodeList is refreshed less often the more nodes had to be read for it.
	nodeListRefreshInterval        = 3 * time.Second
	nodeListRefreshIntervalPerNode = 30 * time.Millisecond
)

// A nodeList names the nodes that could run a group's tasks if they were idle. It is fetched only
// while the group has failures, to tell whether avoiding a node would leave another.
type nodeList struct {
	names       []string
	isKnown     bool
	isFetching  bool
	refreshTime time.Time
}

// takeStaleGroups returns the groups whose nodeList has to be fetched now. The caller must call
// setUsableNodes for each.
func (s *poolState) takeStaleGroups() []*groupState {
	groups := s.staleGroups
	s.staleGroups = nil
	return groups
}

// requestUsableNodes adds g to s.staleGroups if its waiting tasks need a newer nodeList.
func (s *poolState) requestUsableNodes(g *groupState, now time.Time) {
	list := &g.placement.usableNodes
	if g.isPlacementActive() && g.queuedCount+len(g.retries.entries) > 0 && !list.isFetching && s.checkDeadline(list.refreshTime, now) {
		list.isFetching, s.staleGroups = true, append(s.staleGroups, g)
	}
}

// setUsableNodes stores the result of listUsableNodes. After an error it keeps the previous list or,
// if there is none, assumes the nodes that have been granted.
func (s *poolState) setUsableNodes(g *groupState, names []string, readCount int, err error, now time.Time) {
	list := &g.placement.usableNodes
	if err == nil {
		list.names = names
	} else if !list.isKnown {
		list.names = slices.Sorted(maps.Keys(s.rackByNode))
	}
	list.isKnown, list.isFetching = true, false
	list.refreshTime = now.Add(nodeListRefreshInterval + time.Duration(readCount)*nodeListRefreshIntervalPerNode)
}

// fetchUsableNodes updates the nodeList of g, whose ask is ask.
func (p *Pool) fetchUsableNodes(ctx context.Context, g *groupState, ask *spec.Ask) {
	names, readCount, err := listUsableNodes(p.master.ListNodes(ctx), ask)
	p.modifyState(func() { p.state.setUsableNodes(g, names, readCount, err, time.Now()) })
}

// listUsableNodes returns up to maxUsableNodes of nodes that ask could be granted, and how many it read.
func listUsableNodes(nodes iter.Seq2[*api.NodeInfo, error], ask *spec.Ask) (names []string, readCount int, _ error) {
	for node, err := range nodes {
		if err != nil {
			return nil, readCount, err
		}
		if readCount++; isUsable(node, ask) {
			names = append(names, node.Node.Name)
		}
		if len(names) == maxUsableNodes {
			break
		}
	}
	return names, readCount, nil
}

func isUsable(node *api.NodeInfo, ask *spec.Ask) bool {
	return node.State == spec.NodeState_NODE_STATE_READY && node.DrainLeftMs == nil && node.Status.GetUnhealthyReason() == "" &&
		ask.Resources.Vector().FitsIn(node.Capacity.Vector()) && !slices.Contains(ask.Avoid, node.Node.Name) &&
		hasLabels(node.Node.Labels, ask.Require) && spec.FindMissingCapability(node.Status.GetCapabilities(), ask.RequiredCapabilities()) == ""
}

func hasLabels(labels, required map[string]string) bool {
	for name, requiredValue := range required {
		if value, ok := labels[name]; !ok || value != requiredValue {
			return false
		}
	}
	return true
}
