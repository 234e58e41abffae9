// Package simcmd implements "bobbin sim", which runs a scenario or replays a job log with package
// sim, and prints the result as text, JSON or HTML. It needs no cluster.
package simcmd

import (
	"cmp"
	"context"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/scheduler/sim"
)

// NewCommand returns the "sim" command.
func NewCommand() *cobra.Command {
	var flags simFlags
	var htmlFile output.HTMLFile
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "sim FILE",
		Short: "Simulate a scenario or a job log with the real scheduler, on a virtual clock",
		Long: `Simulate nodes, apps and resource requests (asks) with the real scheduler, without a
cluster, and print a timeline, wait times, slowdown and utilization. The exit status
is 1 if a check fails. With -o json, the output also lists every container and
reservation.

A scenario is a queue file with a few additional keys:

  queues: [{name: prod, weight: 3}, {name: adhoc}]
  nodes:
    - {name: w, count: 2, resources: {cpu: 4, memory: 8GiB}}
  events:
    - {at: 0s, submit: {app: a, queue: prod}}
    - {at: 0s, ask: {app: a, key: k, total: 20, resources: {cpu: 1, memory: 1GiB}, runtime: 30s}}
    - {at: 10s, lose_node: w1}
  until: 5m
  expect:
    - {at: 5m, app: a, completed: 20, lost: 4}

A FILE that ends in .swf or .swf.gz is a job log in the Standard Workload Format. Each
job is replayed as a gang, with its requested time as its time limit, and only the
summary is printed. Placement rules can match the log's numbers as the user "user7"
and the groups "group3", "queue1" and "partition2".`,
		Example: `  bobbin sim busy-day.yaml
  bobbin sim --summary --queues proposed.yaml busy-day.yaml
  bobbin sim --html busy-day.html busy-day.yaml
  bobbin sim --queues proposed.yaml --nodes 64 --node-cpus 32 last-year.swf.gz`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteFileArg("yaml", "yml", "swf", "gz"),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Most of the heap is the result, so frequent collections free little.
			defer debug.SetGCPercent(debug.SetGCPercent(200))
			scenario, err := flags.loadScenario(args[0])
			if err != nil {
				return err
			}
			printsTimeline := !flags.summary && (scenario.Log == nil || flags.timeline)
			// A scenario's HTML report has the timeline even with --summary.
			scenario.OmitTimeline = !printsTimeline && (htmlFile == "" || scenario.Log != nil)
			result, err := sim.Run(scenario, func(sim.Round) error { return context.Cause(cmd.Context()) })
			if err != nil {
				return err
			}
			if err := htmlFile.WriteReport(func() console.Report { return buildHTMLReport(args[0], result) }); err != nil {
				return err
			}
			if !printsTimeline {
				result.Timeline = []sim.TimelineEntry{}
			}
			return cmp.Or(output.Print(cmd, result, func(w io.Writer) error { return printResult(w, result) }), result.Err())
		},
	})
	flags.register(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("summary", "timeline")
	output.AddHTMLFlag(cmd, &htmlFile)
	return cmd
}

func printResult(w io.Writer, result *sim.Result) error {
	table := output.NewTable(w)
	if about := describeInput(result); about != "" {
		table.AddRow(about)
	}
	var sections []console.Table
	if result.Log == nil || len(result.Timeline) > 0 {
		sections = append(sections, buildTimelineTable(result))
		sections = append(sections, buildDetailTables(result)...)
	}
	for _, section := range append(sections, buildSummaryTables(result)...) {
		table.StartSection(section.Headings...)
		for _, row := range section.Rows {
			table.AddRow(row...)
		}
	}
	if caveat := describeLowerBounds(result); caveat != "" {
		table.StartSection()
		table.AddRow(caveat)
	}
	return table.Flush()
}
