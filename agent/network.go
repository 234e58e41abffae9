package agent

import (
	"context"
	"time"

	"github.com/bobbin-sched/bobbin/agent/internal/nodenet"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const networkRetryInterval = 2 * time.Second

// reportNetwork sets the network of node. An agent can start before its machine has a route to the
// servers, so after a failure it retries in the background.
func (r *runner) reportNetwork(node *client.Node, servers []identity.Member) {
	detectNetwork := func(context.Context) error {
		network, err := nodenet.Detect(r.options.Address, servers)
		if err == nil {
			node.SetNetwork(network)
		}
		return err
	}
	if err := detectNetwork(r.ctx); err != nil {
		r.options.Log.Warn("cannot determine the node's address yet; --address sets it", "error", err)
		r.workers.Go(func() { _ = wait.Poll(r.ctx, networkRetryInterval, wait.Forever, detectNetwork) })
	}
}
