package simcmd

import (
	"fmt"
	"slices"

	"github.com/bobbin-sched/bobbin/internal/console"
	"github.com/bobbin-sched/bobbin/scheduler/sim"
)

func buildTimelineTable(result *sim.Result) console.Table {
	timeline := console.Table{Title: "What happened", Headings: []string{"TIME", "APP", "WHAT HAPPENED"}}
	for _, entry := range result.Timeline {
		timeline.AddRow(entry.At.String(), entry.App, entry.Text)
	}
	return timeline
}

// buildDetailTables returns the tables that have a row for each app, pending ask and check.
func buildDetailTables(result *sim.Result) []console.Table {
	apps := console.Table{Title: "Apps", Headings: []string{"APP", "QUEUE", "STATE", "SUBMITTED", "ENDED", "FIRST WAIT", "TOTAL WAIT", "GRANTED", "COMPLETED", "PREEMPTED", "LOST"}}
	if slices.ContainsFunc(result.Apps, func(app *sim.App) bool { return app.Expired > 0 }) {
		apps.Headings = append(apps.Headings, "EXPIRED")
	}
	pendingAsks := console.Table{Title: "Still waiting", Headings: []string{"WAITING AT " + result.Until.String(), "ASK", "PENDING", "WHY"}}
	for _, app := range result.Apps {
		row := []string{
			app.Name, app.Queue, app.State, app.Submitted.String(), formatOptionalSeconds(app.End), formatOptionalSeconds(app.FirstWait), app.Wait.String(),
			fmt.Sprint(app.Granted), fmt.Sprint(app.Completed), fmt.Sprint(app.Preempted), fmt.Sprint(app.Lost), fmt.Sprint(app.Expired),
		}
		apps.AddRow(row[:len(apps.Headings)]...)
		for _, ask := range app.Waiting {
			pendingAsks.AddRow(app.Name, ask.Key, fmt.Sprint(ask.Pending), ask.Reason)
		}
	}

	checks := console.Table{Title: "Checks", Headings: []string{"CHECK", "FINDING"}}
	for _, check := range result.Checks {
		outcome := "FAILED"
		if check.Passed {
			outcome = "passed"
		}
		checks.AddRow(outcome, check.String())
	}
	return []console.Table{apps, pendingAsks, checks}
}

func formatOptionalSeconds(seconds *sim.Seconds) string {
	if seconds == nil {
		return ""
	}
	return seconds.String()
}
