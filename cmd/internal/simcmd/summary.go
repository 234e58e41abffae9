package simcmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/scheduler/sim"
)

// maxListedReasons is the maximum number of distinct reasons for which jobs did not complete that a
// report lists.
const maxListedReasons = 10

// describeInput returns the scenario's description, or one of the log and its cluster.
func describeInput(result *sim.Result) string {
	log := result.Log
	if log == nil {
		return result.About
	}
	nodeSize := resource.Vector{CPU: log.NodeCPUs * 1000, Memory: log.NodeMemoryBytes}
	return fmt.Sprintf("Replayed %d of %s on %s of %s, until %s.",
		log.ReplayedCount, spec.FormatCount(log.JobCount, "job"), spec.FormatCount(int(log.NodeCount), "node"), nodeSize, result.Until)
}

// describeLowerBounds explains the figures that are marked as lower bounds, if there are any.
func describeLowerBounds(result *sim.Result) string {
	count := result.Statistics.Overall.StillWaitingCount
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("Waits marked >= are lower bounds: they count %s, refused or still pending, as waiting until %s.", spec.FormatCount(count, "app"), result.Until)
}

// buildSummaryTables returns the tables whose size does not depend on the number of apps.
func buildSummaryTables(result *sim.Result) []console.Table {
	statistics := result.Statistics
	summaries := append([]sim.QueueSummary{{Queue: "all", Summary: statistics.Overall}}, statistics.Queues...)
	tables := []console.Table{buildWaitTable(summaries), buildUtilizationTable(summaries)}
	if result.Log != nil {
		tables = append(tables, buildSkippedTable(result.Log), buildIncompleteTable(result.Apps))
	}
	return tables
}

func buildWaitTable(summaries []sim.QueueSummary) console.Table {
	table := console.Table{Title: "Wait and slowdown", Headings: []string{"QUEUE", "APPS", "NEVER STARTED", "MEAN WAIT", "P50", "P90", "P95", "P99", "LONGEST", "SLOWDOWN"}}
	for _, summary := range summaries {
		wait := summary.Wait
		if wait == nil {
			continue
		}
		row := []string{summary.Queue, fmt.Sprint(summary.AppCount), fmt.Sprint(summary.NeverStartedCount)}
		for _, duration := range []sim.Seconds{wait.Mean, wait.P50, wait.P90, wait.P95, wait.P99, wait.Max} {
			row = append(row, formatWait(duration, summary.StillWaitingCount > 0))
		}
		table.AddRow(append(row, fmt.Sprintf("%.1f", *summary.MeanBoundedSlowdown))...)
	}
	return table
}

// formatWait formats wait, rounded to a second if it is over a minute.
func formatWait(wait sim.Seconds, isLowerBound bool) string {
	if wait > 60_000 {
		wait = (wait + 500) / 1000 * 1000
	}
	if isLowerBound {
		return ">=" + wait.String()
	}
	return wait.String()
}

func buildUtilizationTable(summaries []sim.QueueSummary) console.Table {
	table := console.Table{Title: "Utilization", Headings: []string{"QUEUE"}}
	names := slices.Sorted(maps.Keys(summaries[0].Utilization))
	if len(names) == 0 {
		return table
	}
	for _, name := range names {
		table.Headings = append(table.Headings, strings.ToUpper(name)+" UTILIZATION")
	}
	for _, summary := range summaries {
		row := []string{summary.Queue}
		for _, name := range names {
			row = append(row, fmt.Sprintf("%.1f%%", 100*summary.Utilization[name]))
		}
		table.AddRow(row...)
	}
	return table
}

func buildSkippedTable(log *sim.LogSummary) console.Table {
	table := console.Table{Title: "Not replayed", Headings: []string{"NOT REPLAYED", "FIRST LINE", "WHY"}}
	for _, skipped := range log.Skipped {
		table.AddRow(fmt.Sprint(skipped.Count), fmt.Sprint(skipped.FirstLine), skipped.Reason)
	}
	return table
}

// buildIncompleteTable counts the replayed jobs that did not complete, by reason.
func buildIncompleteTable(apps []*sim.App) console.Table {
	var reasons []string
	appNames := map[string][]string{}
	for _, app := range apps {
		if reason := explainIncompleteJob(app); reason != "" {
			if appNames[reason] = append(appNames[reason], app.Name); len(appNames[reason]) == 1 {
				reasons = append(reasons, reason)
			}
		}
	}
	slices.SortStableFunc(reasons, func(a, b string) int { return cmp.Compare(len(appNames[b]), len(appNames[a])) })
	table := console.Table{Title: "Not completed", Headings: []string{"NOT COMPLETED", "FIRST JOB", "WHY"}}
	unlistedCount := 0
	for i, reason := range reasons {
		if names := appNames[reason]; i < maxListedReasons {
			table.AddRow(fmt.Sprint(len(names)), names[0], reason)
		} else {
			unlistedCount += len(names)
		}
	}
	if unlistedCount > 0 {
		table.AddRow(fmt.Sprint(unlistedCount), "", "other reasons, which -o json lists")
	}
	return table
}

// explainIncompleteJob returns why app did not complete, or "" if it did.
func explainIncompleteJob(app *sim.App) string {
	switch {
	case app.Refusal != "":
		return "refused: " + app.Refusal
	case len(app.Waiting) > 0:
		return "still pending: " + app.Waiting[0].Reason
	case app.Expired > 0:
		return "stopped at its time limit"
	}
	return ""
}
