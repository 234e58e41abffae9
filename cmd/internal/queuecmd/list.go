package queuecmd

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type queueReport struct {
	Path        string                `json:"path"`
	Leaf        bool                  `json:"leaf"`
	Draining    bool                  `json:"draining"`
	RunningApps uint64                `json:"running_apps"`
	QueuedApps  uint64                `json:"queued_apps"`
	Used        output.Resources      `json:"used"`
	Reserved    output.Resources      `json:"reserved"`
	Pending     output.Resources      `json:"pending"`
	Share       output.Resources      `json:"share"`
	Guaranteed  output.Resources      `json:"guaranteed"`
	Max         output.ResourceLimits `json:"max"`
	Weight      float64               `json:"weight"`
	Counters    output.Counters       `json:"counters"`
	// The effective time limits; 0 means none.
	DefaultTimeLimitMs int64 `json:"default_time_limit_ms"`
	MaxTimeLimitMs     int64 `json:"max_time_limit_ms"`
}

func newListCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "Show the queue hierarchy, with each queue's usage, fair share and limits",
		Long: `Show the queue hierarchy, with each queue's usage, fair share and limits.

A queue's values include those of its descendants. SHARE is its current fair share.
Percentages in the queue file are shown as absolute amounts. TIME LIMIT, which appears if
any queue has one, is the default for its containers and the most that an app may request.`,
		Example: "  bobbin queue list",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			queues, err := listQueues(cmd.Context(), c)
			if err != nil {
				return err
			}
			return output.Print(cmd, queues, func(w io.Writer) error { return printQueues(w, queues) })
		}),
	})
}

func listQueues(ctx context.Context, c *client.Client) ([]queueReport, error) {
	response, err := c.Queues.List(ctx, &api.ListQueuesRequest{})
	return output.MapSlice(response.GetQueues(), newQueueReport), err
}

func newQueueReport(info *api.QueueInfo) queueReport {
	return queueReport{
		Path: info.Path, Leaf: info.Leaf, Draining: info.Draining, RunningApps: info.RunningApps, QueuedApps: info.QueuedApps,
		Used: output.ToResources(info.Used), Reserved: output.ToResources(info.Reserved), Pending: output.ToResources(info.Pending),
		Share: output.ToResources(info.Share), Guaranteed: output.ToResources(info.Guaranteed), Max: info.Max,
		Weight: float64(info.Weight) / spec.WeightUnit, Counters: output.ToCounters(info.Counters),
		DefaultTimeLimitMs: info.DefaultTimeLimitMs, MaxTimeLimitMs: info.MaxTimeLimitMs,
	}
}

func printQueues(w io.Writer, queues []queueReport) error {
	headings := []string{"QUEUE", "APPS", "USED", "RESERVED", "PENDING", "SHARE", "GUARANTEED", "MAX", "WEIGHT"}
	if slices.ContainsFunc(queues, func(queue queueReport) bool { return queue.formatTimeLimits() != "" }) {
		headings = append(headings, "TIME LIMIT")
	}
	table := output.NewTable(w, headings...)
	for _, queue := range queues {
		name := strings.Repeat("  ", strings.Count(queue.Path, ".")) + strings.TrimPrefix(queue.Path, spec.Root+".")
		if queue.Draining {
			name += " (draining)"
		}
		appCounts := fmt.Sprint(queue.RunningApps)
		if queue.QueuedApps > 0 {
			appCounts += fmt.Sprintf(" + %d queued", queue.QueuedApps)
		}
		var weight string
		if queue.Path != spec.Root {
			weight = fmt.Sprintf("%.10g", queue.Weight)
		}
		row := []string{
			name, appCounts, queue.Used.String(), queue.Reserved.String(), queue.Pending.String(), queue.Share.String(),
			queue.Guaranteed.String(), queue.Max.String(), weight, queue.formatTimeLimits(),
		}
		table.AddRow(row[:len(headings)]...)
	}
	return table.Flush()
}

func (r queueReport) formatTimeLimits() string {
	var parts []string
	if r.DefaultTimeLimitMs != r.MaxTimeLimitMs {
		parts = append(parts, "default "+spec.FormatDuration(r.DefaultTimeLimitMs))
	}
	if r.MaxTimeLimitMs != 0 {
		parts = append(parts, "max "+spec.FormatDuration(r.MaxTimeLimitMs))
	}
	return strings.Join(parts, ", ")
}
