// Package usagecmd implements "bobbin usage", which reports resource-hours by user or queue.
package usagecmd

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/filtercheck"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/queuecmd"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The values of --by.
const (
	byUser  = "user"
	byQueue = "queue"
)

// usageOptions holds the flags of the command. parseFlags fills in the rest of request from the
// other fields.
type usageOptions struct {
	request     api.GetUsageRequest
	groupBy     string
	since, step time.Duration
}

// NewCommand returns the "usage" command.
func NewCommand() *cobra.Command {
	var options usageOptions
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "usage",
		Short: "Show resource-hours by user or queue",
		Long: `Show resource-hours by user or leaf queue: the size of each container multiplied by the
time for which it was allocated. Running containers are counted up to now.

The output states the interval that it covers, and is exact for that interval. The start is
rounded down to the resolution of the history: a second for the last 15 minutes, a minute
for 25 hours, an hour for 35 days, and a UTC day for 400 days.`,
		Example: `  bobbin usage --since 7d
  bobbin usage --by queue --since 24h -o json
  bobbin usage --queue research            # who used this queue and its descendants
  bobbin usage --user ann --since 2w --step 1d`,
		Args: cobra.NoArgs,
		// Invalid flags are reported before connecting to the cluster.
		PreRunE: func(cmd *cobra.Command, _ []string) error { return options.parseFlags(cmd) },
		RunE:    cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error { return options.showUsage(cmd, c) }),
	})
	flags := cmd.Flags()
	flags.StringVar(&options.groupBy, "by", byUser, "group by `user|queue`")
	flags.Var((*cmdutil.Duration)(&options.since), "since", "report this `duration` up to now, such as 90m or 7d (default all retained history)")
	flags.Var((*cmdutil.Duration)(&options.step), "step", "report each interval of this `duration` separately, such as 1h or 1d")
	flags.StringVar(&options.request.User, "user", "", "only this `user`'s apps")
	flags.StringVar(&options.request.Queue, "queue", "", "only apps in this `queue` or its descendants")
	cmdutil.RegisterFlagCompletion(cmd, "by", cmdutil.CompleteValues(byUser, byQueue))
	cmdutil.RegisterFlagCompletion(cmd, "queue", queuecmd.CompleteQueues)
	return cmd
}

func (o *usageOptions) parseFlags(cmd *cobra.Command) error {
	switch isSet := cmd.Flags().Changed; {
	case isSet("since") && o.since < time.Millisecond:
		return errors.New("--since must be a positive duration of at least 1ms, such as 90m or 7d")
	case isSet("step") && o.step < time.Second:
		return errors.New("--step must be at least 1s, such as 1h or 1d")
	case o.groupBy == byQueue:
		o.request.GroupBy = api.GetUsageRequest_GROUP_BY_QUEUE
	case o.groupBy != byUser:
		return fmt.Errorf("--by must be user or queue, not %q", o.groupBy)
	}
	o.request.DurationMs, o.request.StepMs = o.since.Milliseconds(), o.step.Milliseconds()
	return nil
}

func (o *usageOptions) showUsage(cmd *cobra.Command, c *client.Client) error {
	response, err := c.Usage.Get(cmd.Context(), &o.request)
	if status.Code(err) == codes.Unimplemented {
		return errors.New("the cluster's leader runs a release that does not record usage; upgrade the servers")
	} else if err != nil {
		return err
	}
	report := newUsageReport(response, o.groupBy, o.step > 0)
	if len(report.Usage) == 0 && o.request.User != "" {
		if err := o.checkUser(cmd, c); err != nil {
			return err
		}
	}
	return output.Print(cmd, report, func(w io.Writer) error { return report.print(w, o.since) })
}

// checkUser returns an error if --user is misspelled; the leader checks --queue. Usage is retained for
// longer than events and apps, so any usage makes the name valid.
func (o *usageOptions) checkUser(cmd *cobra.Command, c *client.Client) error {
	history, err := c.Usage.Get(cmd.Context(), &api.GetUsageRequest{User: o.request.User})
	if err != nil || len(history.Groups) > 0 {
		return err
	}
	return filtercheck.Check(cmd, c, filtercheck.Names{User: o.request.User})
}
