package appcmd

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/filtercheck"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/queuecmd"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func newListCommand() *cobra.Command {
	var activeOnly bool
	var queue, user string
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List apps, newest first",
		Long:    fmt.Sprintf("List every queued or running app, and the %d most recently ended apps.", spec.RetainedApps),
		Example: `  bobbin app list
  bobbin app list --active --queue prod --user ann`,
		Args: cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			infos, err := client.Collect(c.ListApps(cmd.Context(), !activeOnly))
			if err != nil {
				return err
			}
			apps := []appReport{}
			for _, info := range infos {
				if spec.IsInQueue(info.Queue, queue) && (user == "" || info.User == user) {
					apps = append(apps, newAppReport(info))
				}
			}
			if len(apps) == 0 {
				if err := filtercheck.Check(cmd, c, filtercheck.Names{User: user, Queue: queue}); err != nil {
					return err
				}
			}
			return output.Print(cmd, apps, func(w io.Writer) error { return printApps(w, apps) })
		}),
	})
	cmd.Flags().BoolVar(&activeOnly, "active", false, "omit apps that have ended")
	cmd.Flags().StringVar(&queue, "queue", spec.Root, "list only apps in this `queue` or its descendants")
	cmd.Flags().StringVar(&user, "user", "", "list only this `user`'s apps")
	cmdutil.RegisterFlagCompletion(cmd, "queue", queuecmd.CompleteQueues)
	return cmd
}

// printApps prints a table, with a TRACKING URL column only if some app has one.
func printApps(w io.Writer, apps []appReport) error {
	headings := []string{"APP", "STATE", "USER", "QUEUE", "CONTAINERS", "PENDING", "COMPLETED", "USED", "TIME", "NAME"}
	if slices.ContainsFunc(apps, func(app appReport) bool { return app.TrackingURL != "" }) {
		headings = append(headings, "TRACKING URL")
	}
	table := output.NewTable(w, headings...)
	for _, app := range apps {
		state := app.State
		if app.PendingDependencies > 0 {
			state += " (blocked)"
		}
		cells := []string{
			app.ID, state, app.User, app.Queue, fmt.Sprint(app.Containers), fmt.Sprint(app.Pending),
			fmt.Sprint(app.Counters.Completed), app.Used.String(), output.FormatDuration(app.ElapsedMs), app.Name, app.TrackingURL,
		}
		table.AddRow(cells[:len(headings)]...)
	}
	return table.Flush()
}
