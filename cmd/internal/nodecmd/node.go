// Package nodecmd implements "bobbin node", which lists, drains and removes nodes, changes their capacity,
// and issues and revokes their certificates.
package nodecmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

// NewCommand returns the "node" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("node", "List, add, drain, resize and remove worker nodes",
		newListCommand(), newShowCommand(), newDrainCommand(), newResizeCommand(), newOfferCommand(), newAddCommand(), newRemoveCommand(), newRevokeCommand(),
		newPendingCommand(), newConfirmCommand())
}

// CompleteNodes completes node names.
var CompleteNodes = cmdutil.CompleteFromCluster(func(ctx context.Context, c *client.Client) ([]cobra.Completion, error) {
	nodes, err := listNodes(ctx, c)
	return output.MapSlice(nodes, func(node nodeReport) cobra.Completion { return cobra.CompletionWithDesc(node.Name, node.formatState()) }), err
})
