package nodecmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type removalReport struct {
	Name    string `json:"name"`
	Removed bool   `json:"removed"`
}

func newRemoveCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Remove a node that is lost or drained",
		Long: `Remove a node that is lost or drained. The task output that is stored on it can no
longer be read.

The agent of a drained node exits. It can join again after "bobbin node add NAME", or
after its machine reboots. If a lost node's agent returns, it kills its old tasks and
joins as a new node. To keep a machine out for good, use "bobbin node revoke" too.`,
		Example:           `  bobbin node drain node-7 && bobbin node remove node-7`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteArgs(CompleteNodes),
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if _, err := c.Nodes.Remove(cmd.Context(), &api.RemoveNodeRequest{Node: args[0]}); err != nil {
				return err
			}
			return output.Print(cmd, removalReport{Name: args[0], Removed: true}, output.Linef("%s was removed", args[0]))
		}),
	})
}
