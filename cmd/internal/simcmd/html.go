package simcmd

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/scheduler/sim"
)

// buildHTMLReport converts result to the page that --html writes.
func buildHTMLReport(scenarioPath string, result *sim.Result) console.Report {
	about := strings.TrimSpace(describeInput(result) + " " + describeLowerBounds(result))
	report := console.Report{Title: "Simulation of " + filepath.Base(scenarioPath), About: about, Timeline: console.Timeline{End: float64(result.Until)}}
	if len(result.Checks) > 0 {
		report.Result = output.FormatResult(result.Passed)
	}
	// The timeline table goes last, because the chart above the tables shows the same events.
	report.Tables = append(slices.Concat(buildSummaryTables(result), buildDetailTables(result)), buildTimelineTable(result))

	addSpan := func(containerID int, labels sim.Filter, start sim.Seconds, end *sim.Seconds, state string) {
		span := console.Span{Container: uint64(containerID), App: labels.App, Key: labels.Key, Node: labels.Node, Start: float64(start), State: state}
		if end != nil {
			span.End = new(float64(*end))
		}
		report.Timeline.Spans = append(report.Timeline.Spans, span)
	}
	outcomeCounts := map[sim.Metric]int{}
	for i, container := range result.Containers {
		state := string(container.Outcome)
		if container.Outcome == sim.Expired {
			state = spec.Outcome_OUTCOME_TIME_LIMIT.Label() // as in the console
		}
		addSpan(i+1, container.Filter, container.Start, container.End, state)
		outcomeCounts[container.Outcome]++
	}
	for _, reservation := range result.Reservations {
		addSpan(0, reservation.Filter, reservation.Start, reservation.End, console.StateReserved)
	}
	report.Metrics = []console.Metric{
		{Label: "Simulated time", Value: formatCompactDuration(result.Until)},
		{Label: "Apps", Value: fmt.Sprint(len(result.Apps))},
		{Label: "Granted", Value: fmt.Sprint(len(result.Containers))},
		{Label: "Completed", Value: fmt.Sprint(outcomeCounts[sim.Completed])},
		{Label: "Preempted", Value: fmt.Sprint(outcomeCounts[sim.Preempted])},
		{Label: "Lost", Value: fmt.Sprint(outcomeCounts[sim.Lost])},
		{Label: "Expired", Value: fmt.Sprint(outcomeCounts[sim.Expired])},
	}
	return report
}

// formatCompactDuration formats a duration of 100 hours or more in days, so that it fits a metric's cell.
func formatCompactDuration(duration sim.Seconds) string {
	if hours := (time.Duration(duration) * time.Millisecond).Hours(); hours >= 100 {
		return fmt.Sprintf("%.0f days", hours/24)
	}
	return duration.String()
}
