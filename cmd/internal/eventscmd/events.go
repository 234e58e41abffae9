// Package eventscmd implements "bobbin events", which lists or follows the cluster's event log.
package eventscmd

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/appcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/filtercheck"
	"github.com/bobbin-sched/bobbin/cmd/internal/nodecmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/cmd/internal/queuecmd"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// eventOptions holds the flags of the command. parseFlags fills in the rest of filter from kinds,
// app and since.
type eventOptions struct {
	filter       api.EventFilter
	kinds        []string
	app          string
	since        time.Duration
	maxPastCount int
	afterSeq     uint64

	follow, showAll bool
}

// NewCommand returns the "events" command.
func NewCommand() *cobra.Command {
	var options eventOptions
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "events",
		Short: "Show cluster events, including the audit log of who changed what",
		Long: fmt.Sprintf(`Show the latest events, oldest first. The cluster retains %d of each kind.

With -f, the command streams new events, and neither misses nor repeats one across a
failover. If events are evicted before it reads them, it warns on standard error.
With -f and -o json, each event is one JSON object on its own line.`, spec.RetainedEvents),
		Example: `  bobbin events -f
  bobbin events --changes --since 24h          # audit log: who changed what
  bobbin events --kind node,leader.elected -n 200
  bobbin events --app app-17
  bobbin events -f -o json --after 5120        # resume after the last seq received`,
		Args: cobra.NoArgs,
		// Invalid flags are reported before connecting to the cluster.
		PreRunE: func(cmd *cobra.Command, _ []string) error { return options.parseFlags(cmd) },
		RunE:    cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error { return options.showEvents(cmd, c) }),
	})
	flags := cmd.Flags()
	flags.BoolVarP(&options.follow, "follow", "f", false, "stream new events until interrupted")
	flags.IntVarP(&options.maxPastCount, "last", "n", 50, "number of past events to show; with --since, all of them by default")
	flags.BoolVar(&options.showAll, "all", false, "show all retained events")
	flags.Uint64Var(&options.afterSeq, "after", 0, "with -f, start after the event with this sequence number (`seq`)")
	flags.Var((*cmdutil.Duration)(&options.since), "since", "only events newer than this `duration`, such as 90m or 7d")
	flags.BoolVar(&options.filter.Changes, "changes", false, "only audit events: changes made by a user or administrator")
	flags.StringSliceVar(&options.kinds, "kind", nil, "only these `kinds`, such as node.lost, or node for all node events")
	flags.StringVar(&options.app, "app", "", "only this `app`'s events")
	flags.StringVar(&options.filter.Node, "node", "", "only this `node`'s events")
	flags.StringVar(&options.filter.User, "user", "", "only events about this `user` or their apps, and changes that they made")
	flags.StringVar(&options.filter.Queue, "queue", "", "only events of apps in this `queue` or its descendants")
	cmd.MarkFlagsMutuallyExclusive("last", "all", "after")
	cmdutil.RegisterFlagCompletion(cmd, "kind", cmdutil.CompleteValues(output.MapSlice(spec.EventKinds(), spec.Event_Kind.Label)...))
	cmdutil.RegisterFlagCompletion(cmd, "app", appcmd.CompleteApps)
	cmdutil.RegisterFlagCompletion(cmd, "node", nodecmd.CompleteNodes)
	cmdutil.RegisterFlagCompletion(cmd, "queue", queuecmd.CompleteQueues)
	return cmd
}

func (o *eventOptions) parseFlags(cmd *cobra.Command) (err error) {
	switch isSet := cmd.Flags().Changed; {
	case o.maxPastCount < 0:
		return errors.New("--last cannot be negative; --all shows every event")
	case isSet("since") && o.since <= 0:
		return errors.New("--since must be a positive duration, such as 90m")
	case isSet("after") && !o.follow:
		return errors.New("--after requires -f, because it sets where to start following")
	case o.showAll, isSet("since") && !isSet("last"):
		o.maxPastCount = math.MaxInt
	}
	if o.since > 0 {
		o.filter.SinceUnixMs = time.Now().Add(-o.since).UnixMilli()
	}
	for _, text := range o.kinds {
		kinds, err := spec.ParseEventKinds(text)
		if err != nil {
			return err
		}
		o.filter.Kinds = append(o.filter.Kinds, kinds...)
	}
	o.filter.Kinds = slices.Compact(slices.Sorted(slices.Values(o.filter.Kinds)))
	if o.app != "" {
		o.filter.App, err = appcmd.ParseAppID(o.app)
	}
	return err
}

// showEvents prints the past events that match the filter and then, with --follow, the new ones.
func (o *eventOptions) showEvents(cmd *cobra.Command, c *client.Client) (err error) {
	ctx, afterSeq := cmd.Context(), o.afterSeq
	var pastEvents []*spec.Event
	if !cmd.Flags().Changed("after") {
		if pastEvents, afterSeq, err = c.RecentEvents(ctx, &o.filter, o.maxPastCount); err != nil {
			return err
		}
	}
	if len(pastEvents) == 0 {
		err := filtercheck.Check(cmd, c, filtercheck.Names{App: o.filter.App, Node: o.filter.Node, User: o.filter.User, Queue: o.filter.Queue})
		if err != nil && !o.follow {
			return err
		} else if err != nil {
			output.PrintNoticef(cmd, "warning: %v", err) // it may be created later
		}
	}
	if !o.follow {
		return output.Print(cmd, output.MapSlice(pastEvents, newEventReport), func(w io.Writer) error { return printEventTable(w, pastEvents) })
	}
	if err := printEventLines(cmd, pastEvents); err != nil {
		return err
	}
	err = c.FollowEvents(ctx, &o.filter, afterSeq, func(page *api.EventPage) error {
		if page.Gap {
			output.PrintNoticef(cmd, "some events between seq %d and %d are missing, because the cluster no longer retains them", afterSeq, page.Next)
		}
		afterSeq = page.Next
		return printEventLines(cmd, page.Events)
	})
	if ctx.Err() != nil {
		return nil // an interrupt is the normal way to end --follow
	}
	return err
}
