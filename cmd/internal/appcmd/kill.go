package appcmd

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// killProgressDelay is how long "app kill" waits for tasks to stop before it prints a message.
const killProgressDelay = 2 * time.Second

func newKillCommand() *cobra.Command {
	return withAppArg(&cobra.Command{
		Use:     "kill APP",
		Short:   "Kill (cancel) an app, and wait until its tasks have stopped",
		Example: "  bobbin app kill app-17",
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		if _, err := c.Apps.Kill(cmd.Context(), &api.KillRequest{App: appID}); err != nil {
			return err
		}
		progressTimer := time.AfterFunc(killProgressDelay, func() {
			output.PrintNoticef(cmd, "%s has ended; waiting for its tasks to stop", spec.FormatApp(appID))
		})
		info, err := waitForAppEnd(cmd.Context(), c, appID)
		progressTimer.Stop()
		if err != nil {
			return err
		}
		result := newAppReport(info)
		if info.State != spec.AppState_APP_STATE_KILLED {
			return output.Print(cmd, result, output.Linef("%s had already %s", result.ID, result.State))
		}
		return output.Print(cmd, result, output.Linef("%s", result.formatOutcome()))
	})
}
