package appcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// minQueryTimeout is how long "app wait" may take to read an app's state, however short --timeout is.
const minQueryTimeout = 3 * time.Second

// A waitReport is the result of "app wait".
type waitReport struct {
	appReport
	TimedOut bool `json:"timed_out"`
}

func newWaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := withAppArg(&cobra.Command{
		Use:   "wait APP",
		Short: "Wait for an app to end, and exit 0 only if it succeeded",
		Long: `Wait until an app has ended and its tasks have stopped.

The exit status is 0 if the app succeeded, 1 if it failed or was killed, 124 if --timeout
expired first, and 2 for any other error, such as an unknown app or an unreachable cluster.`,
		Example: `  bobbin app wait "$(bobbin run --detach -n 100 -- ./render.sh)"
  bobbin app wait --timeout 10m app-17`,
		Annotations: map[string]string{cmdutil.ReportsAppOutcome: ""},
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		if timeout < 0 {
			return output.WithCode(output.CodeUsage, fmt.Errorf("--timeout cannot be negative: %s", timeout))
		}
		info, err := waitWithTimeout(cmd.Context(), c, appID, timeout)
		if err != nil {
			return err
		}
		result := waitReport{newAppReport(info), !isDone(info)}
		switch {
		case result.TimedOut:
			err = output.WithCode(output.CodeTimeout, fmt.Errorf("%s has not ended within %s, and is left running", result.ID, timeout))
		case info.State == spec.AppState_APP_STATE_SUCCEEDED:
			return output.Print(cmd, result, output.Linef("%s", result.formatOutcome()))
		case info.State == spec.AppState_APP_STATE_KILLED:
			err = output.WithCode(output.CodeAppKilled, errors.New(result.formatOutcome()))
		default:
			err = output.WithCode(output.CodeAppFailed, errors.New(result.formatOutcome()))
		}
		// In text format, the outcome is printed only as the error.
		return cmp.Or(output.Print(cmd, result, func(io.Writer) error { return nil }), err)
	})
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "maximum time to wait (default unlimited)")
	return cmd
}

func isDone(info *api.AppInfo) bool { return info.State.Ended() && info.Containers == 0 }

// waitWithTimeout returns the app once it is done or, unless timeout is 0, once that has expired.
func waitWithTimeout(ctx context.Context, c *client.Client, appID uint64, timeout time.Duration) (*api.AppInfo, error) {
	waitCtx := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	// Fail if the cluster has no leader at the start. waitForAppEnd would retry indefinitely.
	initial, err := getAppInfo(ctx, c, appID, timeout)
	if err != nil || isDone(initial) || waitCtx.Err() != nil {
		return initial, cmp.Or(err, ctx.Err())
	}
	info, err := waitForAppEnd(waitCtx, c, appID)
	if err == nil || !hasExpired(waitCtx) {
		return info, err
	}
	latest, _ := getAppInfo(ctx, c, appID, minQueryTimeout) // an outage does not turn the timeout into an error
	return cmp.Or(latest, initial), nil
}

// getAppInfo reads an app's state. A timeout of 0 leaves the client's own.
func getAppInfo(ctx context.Context, c *client.Client, appID uint64, timeout time.Duration) (*api.AppInfo, error) {
	if timeout > 0 {
		timeout = max(timeout, minQueryTimeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	detail, err := c.Apps.Get(ctx, &api.GetAppRequest{App: appID})
	if err != nil && hasExpired(ctx) {
		err = output.WithCode(output.CodeUnavailable, fmt.Errorf("the cluster did not respond within %s; see `bobbin status`", timeout))
	}
	return detail.GetInfo(), err
}

// hasExpired reads the clock, because a server may report the deadline before ctx.Err does.
func hasExpired(ctx context.Context) bool {
	deadline, hasDeadline := ctx.Deadline()
	return hasDeadline && !time.Now().Before(deadline)
}

// waitForAppEnd waits until the app has ended and its last task has stopped. It retries for as long
// as there is no leader, because tasks keep running without one.
func waitForAppEnd(ctx context.Context, c *client.Client, appID uint64) (*api.AppInfo, error) {
	for {
		info, err := c.Apps.Wait(ctx, &api.WaitRequest{App: appID})
		if status.Code(err) != codes.Unavailable {
			return info, err
		}
	}
}
