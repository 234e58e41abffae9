package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// maxExitsPerMessage keeps a node's messages well below the maximum size of a log entry.
const maxExitsPerMessage = 128

// ServeNode keeps node joined to the cluster and passes the leader's orders to runner, until ctx
// ends or the leader rejects the node. It calls onJoined, if that is not nil, each time a leader
// accepts the node. If runner is a [LeaseHolder], ServeNode also renews its lease.
func (c *Client) ServeNode(ctx context.Context, node *Node, runner Runner, onJoined func()) error {
	if err := node.spec.Check(); err != nil {
		return err
	}
	var rejoinJitter float64 // 0 until the first join, which is not delayed
	return c.retryOnLeader(ctx, noTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		if wait.Sleep(ctx, c.computeRejoinDelay(rejoinJitter)) != nil {
			return status.FromContextError(ctx.Err()).Err()
		}
		var sender sync.WaitGroup
		defer sender.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := api.NewAgentsClient(conn).Join(ctx)
		if err != nil {
			return err
		}
		heartbeat := newHeartbeatTimer(node.sendSignal)
		defer heartbeat.setInterval(0)
		hello, lease := node.buildHello(), newLeaseRenewer(runner, node.sendSignal)
		sender.Go(func() { node.sendMessages(ctx, stream, hello, heartbeat, lease) })

		for isFirst := true; ; isFirst = false {
			orders, err := stream.Recv()
			if err != nil {
				c.reportSuspension(err)
				return err
			}
			if orders.HeartbeatMs > 0 {
				heartbeat.setInterval(time.Duration(orders.HeartbeatMs) * time.Millisecond)
			}
			node.executeOrders(orders, runner)
			lease.handleOrders(orders)
			if isFirst {
				rejoinJitter = rand.Float64()
				if onJoined != nil {
					onJoined()
				}
			}
		}
	})
}

// computeRejoinDelay returns how long a node must wait before it joins the current leader. jitter,
// from 0 to 1, is the node's position in the leader's rejoin window. The result is negative once
// that position has passed.
func (c *Client) computeRejoinDelay(jitter float64) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.leader == nil {
		return 0
	}
	return time.Duration(jitter*float64(c.leader.rejoinWindow)) - time.Since(c.leader.start)
}

// buildHello returns the first message for a new stream, and queues every known exit to be resent.
func (n *Node) buildHello() *api.NodeHello {
	n.mu.Lock()
	defer n.mu.Unlock()
	hello := &api.NodeHello{Node: n.spec, Incarnation: n.incarnation, Status: n.status}
	n.unsentExits, n.isStatusUnsent = nil, false
	for id, exit := range n.tasks {
		hello.Tasks = append(hello.Tasks, id.ToProto())
		if exit != nil {
			n.unsentExits = append(n.unsentExits, &spec.TaskExit{Task: id.ToProto(), Exit: exit})
		}
	}
	n.sendSignal.Notify()
	return hello
}

// sendMessages sends hello and then status changes, exits and heartbeats, until ctx ends or a send
// fails. It returns no error because stream.Recv reports the cause. All of those events notify
// n.sendSignal, because receiving from one channel is much cheaper than a select.
func (n *Node) sendMessages(ctx context.Context, stream api.Agents_JoinClient, hello *api.NodeHello, heartbeat *heartbeatTimer, lease *leaseRenewer) {
	context.AfterFunc(ctx, n.sendSignal.Notify)
	for err := stream.Send(&api.NodeNews{Hello: hello, RenewLease: lease.takeRenewal()}); err == nil && ctx.Err() == nil; {
		<-n.sendSignal
		n.mu.Lock()
		exits, newStatus := n.unsentExits, n.takeUnsentStatusLocked()
		n.unsentExits = nil
		n.mu.Unlock()
		// The status precedes the exits, so that the resources they free are not granted again on a
		// node that is unhealthy.
		renewsLease := lease.takeRenewal()
		hasUpdate := newStatus != nil || renewsLease
		if heartbeat.takeHeartbeat(len(exits) > 0 || hasUpdate) || hasUpdate {
			err = stream.Send(&api.NodeNews{Status: newStatus, RenewLease: renewsLease})
		}
		for chunk := range slices.Chunk(exits, maxExitsPerMessage) {
			err = errors.Join(err, stream.Send(&api.NodeNews{Exits: chunk}))
		}
	}
}
