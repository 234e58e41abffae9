package nodecmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The interval between polls of a draining node doubles from minPollInterval to maxPollInterval.
const (
	minPollInterval = 20 * time.Millisecond
	maxPollInterval = time.Second
)

func newDrainCommand() *cobra.Command {
	var gracePeriod time.Duration
	var cancelDrain, noWait bool
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "drain NAME",
		Short: "Mark a node unschedulable, and wait until it has no containers",
		Long: `Mark a node unschedulable, and wait until it has no containers.

The application masters of its containers receive a preemption notice immediately,
and any container still there at the deadline is preempted. Draining the node again
sets a new deadline. The node stays unschedulable (cordoned) until --cancel, even if
its agent restarts.`,
		Example: `  bobbin node drain node-7 --deadline 10m
  bobbin node drain node-7 --deadline 0 --no-wait
  bobbin node drain node-7 --cancel`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteArgs(CompleteNodes),
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			request := &api.DrainRequest{Node: args[0], GraceMs: gracePeriod.Milliseconds(), Cancel: cancelDrain}
			if _, err := c.Nodes.Drain(cmd.Context(), request); err != nil {
				return err
			}
			node, err := getNode(cmd.Context(), c, request.Node)
			if err == nil && !cancelDrain && !noWait {
				node, err = waitUntilDrained(cmd, c, node)
			}
			if err != nil {
				return err
			}
			return output.Print(cmd, node, output.Linef("%s", node.formatDrainProgress()))
		}),
	})
	cmd.Flags().DurationVar(&gracePeriod, "deadline", time.Hour, "how long the node's containers may keep running")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return immediately, while the drain continues")
	cmd.Flags().BoolVar(&cancelDrain, "cancel", false, "make the node schedulable again, and withdraw the preemption notices")
	cmd.MarkFlagsMutuallyExclusive("cancel", "deadline")
	return cmd
}

// getNode returns the first entry of the node list page that starts at name.
func getNode(ctx context.Context, c *client.Client, name string) (nodeReport, error) {
	page, err := c.Nodes.List(ctx, &api.ListNodesRequest{Page: name})
	if err != nil {
		return nodeReport{}, err
	}
	if len(page.Nodes) == 0 || page.Nodes[0].Node.Name != name {
		return nodeReport{}, fmt.Errorf("node %s has been removed", name)
	}
	return newNodeReport(page.Nodes[0]), nil
}

// waitUntilDrained polls node until it has no containers, and prints each change in their count to
// standard error. It retries for as long as there is no leader, because a drain survives a failover.
func waitUntilDrained(cmd *cobra.Command, c *client.Client, node nodeReport) (nodeReport, error) {
	ctx := cmd.Context()
	var lastPrintedCount uint64
	for interval := minPollInterval; node.Draining && node.Containers > 0; interval = min(2*interval, maxPollInterval) {
		if node.Containers != lastPrintedCount {
			lastPrintedCount = node.Containers
			output.PrintNoticef(cmd, "%s", node.formatDrainProgress())
		}
		_ = wait.Sleep(ctx, interval) // cancellation is handled after getNode
		switch latest, err := getNode(ctx, c, node.Name); {
		case err == nil:
			node = latest
		case ctx.Err() != nil:
			return node, fmt.Errorf("%[1]s is still draining; `bobbin node drain %[1]s --cancel` makes it schedulable again", node.Name)
		case status.Code(err) != codes.Unavailable:
			return node, err
		}
	}
	if !node.Draining {
		return node, fmt.Errorf("the drain of %s was canceled", node.Name)
	}
	return node, nil
}

func (r nodeReport) formatDrainProgress() string {
	switch {
	case !r.Draining:
		return r.Name + " is not draining, and is " + r.State
	case r.Containers == 0:
		return r.Name + " is drained"
	case *r.DrainRemainingMs == 0:
		return fmt.Sprintf("%s is draining: %s being stopped", r.Name, spec.FormatCount(r.Containers, "container"))
	}
	return fmt.Sprintf("%s is draining: %s, with %s left", r.Name, spec.FormatCount(r.Containers, "container"), output.FormatDuration(*r.DrainRemainingMs))
}
