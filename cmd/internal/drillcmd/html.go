package drillcmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/bench"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/recovery/drill"
)

// buildHTMLReport converts result to the page that --html writes.
func buildHTMLReport(result *drill.Report) console.Report {
	roundTable := console.Table{Title: "Rounds", Headings: []string{"ROUND", "FAULT", "GAP", "LEADER BEFORE", "LEADER AFTER", "WHAT WAS DONE"}}
	checkTable := console.Table{Title: "Checks", Headings: []string{"ROUND", "CHECK", "FINDING"}}
	addChecks := func(roundLabel string, checks []drill.Check) {
		for _, check := range checks {
			checkTable.AddRow(roundLabel, output.FormatResult(check.Passed()), output.JoinDetail(check.Claim, strings.Join(check.Problems, "; ")))
		}
	}
	for i, round := range result.Rounds {
		roundTable.AddRow(fmt.Sprint(i+1), round.Fault, formatGap(round.GapMs), round.Before.Leader, round.After.Leader, round.Action)
		addChecks(fmt.Sprint(i+1), round.Checks)
	}
	addChecks("at the end", result.FinalChecks)
	return console.Report{
		Title: "Failover drill", About: output.JoinDetail(result.Cluster, result.Error), Result: output.FormatResult(result.Passed),
		Metrics: []console.Metric{
			{Label: "Rounds", Value: fmt.Sprint(len(result.Rounds))},
			{Label: "Median gap", Value: formatGap(result.GapMs.P50)},
			{Label: "Worst gap", Value: formatGap(result.GapMs.Max)},
			{Label: "Checks", Value: fmt.Sprint(len(checkTable.Rows))},
			{Label: "Seed", Value: fmt.Sprint(result.Seed)},
		},
		Timeline: buildTimeline(result), Tables: []console.Table{roundTable, checkTable},
	}
}

// formatGap returns "-" for 0, which means that no gap was measured.
func formatGap(gapMs float64) string {
	if gapMs == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f ms", gapMs)
}

// buildTimeline plots each container at the times when its master was notified of it, so that the
// scheduling gap after a fault is visible.
func buildTimeline(result *drill.Report) console.Timeline {
	var timeline console.Timeline
	if len(result.Containers) == 0 {
		return timeline
	}
	// toOffsetMs returns the time since the first grant, and extends timeline.End to include it.
	toOffsetMs := func(timestamp time.Time) float64 {
		offsetMs := bench.ToMilliseconds(timestamp.Sub(result.Containers[0].GrantedAt))
		timeline.End = max(timeline.End, offsetMs)
		return offsetMs
	}
	for _, container := range result.Containers {
		span := console.Span{
			Container: container.ID, App: container.App, Key: container.Key, Node: container.Node,
			Start: toOffsetMs(container.GrantedAt), State: container.Outcome.Label(),
		}
		if !container.EndedAt.IsZero() {
			span.End = new(toOffsetMs(container.EndedAt))
		}
		timeline.Spans = append(timeline.Spans, span)
	}
	for _, round := range result.Rounds {
		faultMs := toOffsetMs(round.InjectedAt)
		annotation := console.Annotation{At: faultMs, Until: faultMs + round.GapMs, Text: round.Fault}
		if round.HasGap() {
			annotation.Text += ", " + formatGap(round.GapMs)
		}
		timeline.Annotations = append(timeline.Annotations, annotation)
	}
	return timeline
}
