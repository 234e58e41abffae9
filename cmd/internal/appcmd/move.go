package appcmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/queuecmd"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func newMoveCommand() *cobra.Command {
	cmd := withAppArg(&cobra.Command{
		Use:     "move APP QUEUE",
		Short:   "Move an app and its containers to another queue",
		Example: "  bobbin app move app-17 prod.etl",
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		queue := cmd.Flags().Arg(1)
		if _, err := c.Apps.Move(cmd.Context(), &api.MoveRequest{App: appID, Queue: queue}); err != nil {
			return err
		}
		result := struct {
			ID    string `json:"id"`
			Queue string `json:"queue"`
		}{spec.FormatApp(appID), spec.QueuePath(queue)}
		return output.Print(cmd, result, output.Linef("%s is now in %s", result.ID, result.Queue))
	})
	cmd.ValidArgsFunction = cmdutil.CompleteArgs(CompleteApps, queuecmd.CompleteQueues)
	return cmd
}
