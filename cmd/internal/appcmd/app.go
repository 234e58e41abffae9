// Package appcmd implements "bobbin app", which inspects and controls submitted apps. Each
// subcommand has its own file.
package appcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// NewCommand returns the "app" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("app", "List, inspect, kill and move apps (submitted jobs)",
		newListCommand(), newShowCommand(), newWhyCommand(), newLogsCommand(), newTasksCommand(), newRerunCommand(),
		newWaitCommand(), newKillCommand(), newMoveCommand())
}

// withAppArg configures cmd as a command whose first argument is an app ID, and returns it. It adds
// argument validation, completion, the --output flag, and a RunE that connects and calls run.
func withAppArg(cmd *cobra.Command, run func(cmd *cobra.Command, c *client.Client, appID uint64) error) *cobra.Command {
	cmd.Args = cmdutil.RequireNamedArgs
	cmd.ValidArgsFunction = cmdutil.CompleteArgs(CompleteApps)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		appID, err := ParseAppID(args[0])
		if err != nil {
			return output.WithCode(output.CodeUsage, err)
		}
		return cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error { return run(cmd, c, appID) })(cmd, args)
	}
	return output.AddFormatFlag(cmd)
}

// ParseAppID parses an app ID in Bobbin's format (app-17) or YARN's (application_STAMP_0017).
func ParseAppID(text string) (uint64, error) {
	if yarnID, ok := hadoop.ParseAppID(text); ok {
		return yarnID.BobbinID(), nil
	}
	return spec.ParseApp(text)
}

// CompleteApps completes app IDs, including those of ended apps.
var CompleteApps = cmdutil.CompleteFromCluster(func(ctx context.Context, c *client.Client) ([]cobra.Completion, error) {
	apps, err := client.Collect(c.ListApps(ctx, true))
	return output.MapSlice(apps, func(app *api.AppInfo) cobra.Completion {
		return cobra.CompletionWithDesc(spec.FormatApp(app.Id), output.EscapeControl(output.JoinDetail(app.State.Label(), app.Name)))
	}), err
})
