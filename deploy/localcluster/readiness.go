package localcluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	readyTimeout = time.Minute
	pollInterval = 10 * time.Millisecond
)

// WaitUntilReady waits until every server has caught up with the same leader, and every agent has
// joined. It fails immediately if a process is not running.
func (c *Cluster) WaitUntilReady(ctx context.Context) error {
	if err := c.waitUntil(ctx, c.Servers, c.checkServersReady); err != nil {
		return err
	}
	return c.waitUntil(ctx, c.Names(), c.checkAgentsReady)
}

// waitUntil polls check until it returns nil. It fails when one of the named processes exits, or
// after readyTimeout.
func (c *Cluster) waitUntil(ctx context.Context, names []string, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, name := range names {
		p := c.Process(name)
		if !p.IsRunning() {
			return p.exitError()
		}
		go func() {
			select {
			case <-p.Exited():
				cancel(p.exitError())
			case <-ctx.Done():
			}
		}()
	}
	err := wait.Poll(ctx, pollInterval, readyTimeout, check)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("the cluster is not ready after %s: %w", readyTimeout, err)
	}
	return err
}

func (c *Cluster) checkServersReady(ctx context.Context) error {
	status, err := c.Client.Cluster.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return err
	}
	servers := c.Client.Servers()
	leader := servers[slices.IndexFunc(servers, func(s client.Server) bool { return s.Name == status.Leader })]
	leaderInfo, err := leader.Cluster.Describe(ctx, &api.DescribeRequest{})
	if err != nil {
		return fmt.Errorf("%s does not respond: %w", leader.Name, err)
	}
	for _, server := range servers {
		switch info, err := server.WaitForIndex(ctx, leaderInfo.AppliedIndex); {
		case err != nil:
			return fmt.Errorf("%s has not caught up: %w", server.Name, err)
		case info.Leader != leader.Name:
			return fmt.Errorf("%s does not follow %s", server.Name, leader.Name)
		}
	}
	return nil
}

func (c *Cluster) listNodesByName(ctx context.Context) (map[string]*api.NodeInfo, error) {
	nodes := map[string]*api.NodeInfo{}
	for info, err := range c.Client.ListNodes(ctx) {
		if err != nil {
			return nil, err
		}
		nodes[info.Node.GetName()] = info
	}
	return nodes, nil
}

// checkStaleNodesExpired returns an error while a node from an earlier run has no agent but is
// still ready, and so could be assigned containers.
func (c *Cluster) checkStaleNodesExpired(ctx context.Context) error {
	nodes, err := c.listNodesByName(ctx)
	for name, info := range nodes {
		if !info.Connected && info.State == spec.NodeState_NODE_STATE_READY {
			return fmt.Errorf("%s has no agent, but its node is still in the ready state", name)
		}
	}
	return err
}

func (c *Cluster) checkAgentsReady(ctx context.Context) error {
	nodes, err := c.listNodesByName(ctx)
	if err != nil {
		return err
	}
	for _, name := range c.Agents {
		// Check Connected too, because the ready state may be left from the agent's previous run.
		if info := nodes[name]; !info.GetConnected() || info.State != spec.NodeState_NODE_STATE_READY {
			return fmt.Errorf("%s has not joined%s", name, c.Process(name).formatLogTail())
		}
	}
	return nil
}
