package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// listConnectedNodes returns the names of the nodes that are ready, and have a stream to the leader.
func listConnectedNodes(ctx context.Context, c *client.Client) (names []string, _ error) {
	for info, err := range c.ListNodes(ctx) {
		if err != nil {
			return nil, err
		}
		if info.Connected && info.State == spec.NodeState_NODE_STATE_READY {
			names = append(names, info.Node.GetName())
		}
	}
	return names, nil
}

// awaitNodesConnected waits until each of the named nodes has a stream to the current leader. The
// ready state proves nothing after a failover, because an absent node keeps it for several seconds.
// The problems are those that remain after timeout, or when one of the nodes is no longer ready.
func awaitNodesConnected(ctx context.Context, c *client.Client, names []string, timeout time.Duration) (problems problemList, _ error) {
	deadline := time.Now().Add(timeout)
	var listErr error
	err := loadgen.WaitUntil(ctx, func() (bool, string) {
		var nodes []*api.NodeInfo
		if nodes, listErr = client.Collect(c.ListNodes(ctx)); listErr != nil {
			return true, ""
		}
		var areAllReady bool
		problems, areAllReady = findAbsentNodes(names, nodes)
		return len(problems) == 0 || !areAllReady || time.Now().After(deadline), fmt.Sprint(len(problems), " nodes are not connected")
	})
	if err != nil {
		return nil, err
	}
	return problems, listErr
}

// findAbsentNodes describes each of names that is not both ready and connected in nodes.
func findAbsentNodes(names []string, nodes []*api.NodeInfo) (problems problemList, areAllReady bool) {
	nodesByName := map[string]*api.NodeInfo{}
	for _, info := range nodes {
		nodesByName[info.Node.GetName()] = info
	}
	areAllReady = true
	for _, name := range names {
		switch info := nodesByName[name]; {
		case info == nil:
			problems.addf("%s is no longer listed", name)
			areAllReady = false
		case info.State != spec.NodeState_NODE_STATE_READY:
			problems.addf("%s is %s, not ready", name, info.State.Label())
			areAllReady = false
		case !info.Connected:
			problems.addf("%s has not connected to the leader", name)
		}
	}
	return problems, areAllReady
}

// awaitRunningNodesConnected is awaitNodesConnected for every node except those whose agent has exited
// or is unreachable. restoreCluster reports an agent that exited by itself.
func (d *drill) awaitRunningNodesConnected(ctx context.Context) (problemList, error) {
	names := slices.DeleteFunc(slices.Clone(d.nodeNames), func(name string) bool {
		agent := d.cluster.Process(name) // nil for a simulated node
		return agent != nil && !agent.IsRunning() || name == d.unreachableNode
	})
	return awaitNodesConnected(ctx, d.cluster.Client, names, d.checkTimeout)
}
