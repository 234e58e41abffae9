package drillcmd

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/recovery/drill"
)

// printProgress prints the latest round of report. The first round and a failed round are printed
// in detail, and any other as one line.
func printProgress(w io.Writer, report *drill.Report) {
	roundNumber := len(report.Rounds)
	if roundNumber == 0 {
		fmt.Fprintf(w, "Started %s (seed %d).\n\n", report.Cluster, report.Seed)
		return
	}
	round := report.Rounds[roundNumber-1]
	if roundNumber == 2 {
		fmt.Fprintln(w)
	}
	if report.PlannedRounds > 1 {
		fmt.Fprintf(w, "Round %d of %d, %s: ", roundNumber, report.PlannedRounds, round.Fault)
	}
	if roundNumber > 1 && round.Passed() {
		if round.HasGap() {
			fmt.Fprintf(w, "a gap of %.1f ms, and ", round.GapMs)
		}
		fmt.Fprintln(w, "every check passed.")
		return
	}
	fmt.Fprintf(w, "%s, mid-job.", round.Action)
	if round.HasGap() {
		fmt.Fprintf(w, " The next grant came %.1f ms later.", round.GapMs)
	}
	fmt.Fprintln(w)
	printStateComparison(w, round.Before, round.After)
	printChecks(w, round.Checks)
}

// printStateComparison prints the cluster's state before and after a fault, side by side.
func printStateComparison(w io.Writer, before, after drill.View) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n  \tbefore\tafter")
	hasPreemption := before.Notice.Container != 0 // a live drill sets up no reservation or preemption
	afterRows := buildStateRows(after, hasPreemption)
	for i, beforeRow := range buildStateRows(before, hasPreemption) {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", beforeRow.label, beforeRow.value, afterRows[i].value)
	}
	fmt.Fprintln(table)
	_ = table.Flush() // printSummary, which runs last, returns an error if w is broken
}

type stateRow struct{ label, value string }

func buildStateRows(state drill.View, hasPreemption bool) []stateRow {
	rows := []stateRow{
		{"leader", state.Leader},
		{"live containers", fmt.Sprint(state.Containers)},
		{"granted, completed", fmt.Sprintf("%d, %d", state.Granted, state.Completed)},
		{"preempted, lost", fmt.Sprintf("%d, %d", state.Preempted, state.Lost)},
	}
	if !hasPreemption {
		return rows
	}
	return append(rows, []stateRow{
		{"reserved on", state.Reservation.Node + ", " + state.Preemption.Node},
		{"re-reservations", fmt.Sprintf("%d, %d", state.Reservation.ReReservations, state.Preemption.ReReservations)},
		{"under notice", fmt.Sprint("container ", state.Notice.Container)},
		{"its deadline", fmt.Sprint(time.Duration(state.Notice.DeadlineMs) * time.Millisecond)},
	}...)
}

func printChecks(w io.Writer, checks []drill.Check) {
	for _, check := range checks {
		outcome := "ok"
		if !check.Passed() {
			outcome = "FAILED:"
		}
		fmt.Fprintf(w, "  %s  %s\n", outcome, check.Claim)
		for _, problem := range check.Problems {
			fmt.Fprintln(w, "     ", output.EscapeControl(problem))
		}
	}
}

// printSummary prints the checks that follow the last round, and whether the drill passed.
func printSummary(w io.Writer, report *drill.Report) error {
	printChecks(w, report.FinalChecks)
	summary := "FAILED"
	if report.Passed {
		summary = "PASSED"
	}
	if len(report.Rounds) > 1 {
		summary += fmt.Sprintf(": %d rounds", len(report.Rounds))
		if report.GapMs.Max > 0 {
			summary += fmt.Sprintf(", with gaps of %.1f ms at the median and %.1f ms at worst", report.GapMs.P50, report.GapMs.Max)
		}
	}
	_, err := fmt.Fprintf(w, "\n%s\n", summary)
	return err
}
