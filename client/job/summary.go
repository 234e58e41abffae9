package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Summary is the result of a job. Its JSON encoding is the output of `bobbin run -o json`.
type Summary struct {
	// App is the app's ID in display form, such as "app-17".
	App string `json:"app"`
	// Tasks is the sum of Succeeded, Failed and Unfinished.
	Tasks     int `json:"tasks"`
	Succeeded int `json:"succeeded"`
	// Failed counts the tasks that failed with no retries left, or were lost too often.
	Failed int `json:"failed"`
	// Unfinished counts the tasks that were stopped, or never started, because the job ended early.
	Unfinished int `json:"unfinished"`
	// Retried, Preempted, Lost and Expired count the runs after which a task was queued again, by
	// cause. An expired run was stopped at a time limit that it had only part of.
	Retried   int `json:"retried"`
	Preempted int `json:"preempted"`
	Lost      int `json:"lost"`
	Expired   int `json:"expired"`

	ElapsedMs int64 `json:"elapsed_ms"`
	// OutputMissing is true if some of the tasks' output was not shown.
	OutputMissing bool `json:"output_missing"`
	// Error is the reason that the job did not succeed, or empty if it did.
	Error string `json:"error"`
	// FailedIndexes lists the first 10,000 tasks that failed, and Failures describes the first 10.
	FailedIndexes []int     `json:"failed_indexes"`
	Failures      []Failure `json:"failures"`
	// Rerun is the set of tasks that failed or are unfinished. If more than 10,000 failed, it also
	// includes every task from the lowest unlisted failure onward, whatever its result.
	Rerun Indexes `json:"rerun"`
	// ExcludedNodes lists the first 20 nodes that the job stopped using, because tasks failed there
	// while they succeeded elsewhere.
	ExcludedNodes []string `json:"excluded_nodes"`

	// PeakMemoryBytes is the most memory that any task used, or 0 if none was measured.
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
	// SuggestedMemoryBytes is a sufficient request, if the tasks used far less than theirs, or else 0.
	SuggestedMemoryBytes int64 `json:"suggested_memory_bytes"`

	requestedMemoryBytes int64
	canRerun, isGang     bool
	hasFatalError        bool // Error is the job's fatalError, so printing Failures would only repeat it
}

// A Failure describes the last run of a task that failed.
type Failure struct {
	Index int `json:"index"`
	// Input is the task's element of Job.Inputs, if the job has inputs.
	Input string `json:"input,omitempty"`
	Node  string `json:"node"`
	// Reason is how the run ended, such as "exited with 7".
	Reason   string `json:"reason"`
	ExitCode int32  `json:"exit_code"`
	Signal   int32  `json:"signal"`
	// LastOutput is the end of the task's output.
	LastOutput string `json:"last_output"`
}

// String formats f as in "task 3 on n1 exited with 7".
func (f Failure) String() string {
	task := strconv.Itoa(f.Index)
	if f.Input != "" {
		task += fmt.Sprintf(" (%s)", spec.Truncate(f.Input, spec.MaxTextBytes))
	}
	return fmt.Sprintf("task %s on %s %s", task, f.Node, f.Reason)
}

func (s *jobState) buildFailure(index int, event pool.Event) Failure {
	return Failure{
		Index:      index,
		Input:      s.job.getInput(index),
		Node:       event.Container.Node,
		Reason:     describeTaskEnd(event),
		ExitCode:   event.Exit.GetCode(),
		Signal:     event.Exit.GetSignal(),
		LastOutput: string(event.Exit.GetLastOutput()),
	}
}

// describeTaskEnd returns Failure.Reason for event. The text is worded to follow "task 3 on n1".
func describeTaskEnd(event pool.Event) string {
	switch limit := spec.FormatDuration(event.Container.TimeLimit.Milliseconds()); {
	case event.StartedLate:
		return "was stopped early, because its container reached its time limit of " + limit
	case event.Outcome == spec.Outcome_OUTCOME_TIME_LIMIT:
		return "reached its time limit of " + limit
	case event.Failed():
		return event.Exit.Describe()
	}
	return strings.TrimSuffix("was "+event.Outcome.Label()+": "+cmp.Or(event.Message, event.Exit.GetMessage()), ": ")
}

// buildFinalSummary returns a completed copy of s.Summary for a job that has ended with failure.
func (s *jobState) buildFinalSummary(now time.Time, failure error) *Summary {
	summary := s.Summary
	summary.Unfinished = summary.Tasks - summary.Succeeded - summary.Failed
	// The monotonic clock omits a system suspend, and the wall clock can step back.
	summary.ElapsedMs = max(now.Sub(s.Began), now.Round(0).Sub(s.Began), 0).Milliseconds()
	summary.Rerun = s.computeRerunIndexes()
	summary.SuggestedMemoryBytes, summary.requestedMemoryBytes = s.suggestMemory(), s.job.Ask.GetResources().GetMemory()
	summary.canRerun, summary.isGang = s.canRerun, s.Gang != nil
	summary.hasFatalError = s.fatalError != nil && errors.Is(failure, s.fatalError)
	if failure != nil {
		summary.Error = failure.Error()
	}
	// These copies are never nil, so that they encode as [] instead of null.
	summary.FailedIndexes = append([]int{}, summary.FailedIndexes...)
	summary.Failures = append([]Failure{}, summary.Failures...)
	summary.ExcludedNodes = append([]string{}, summary.ExcludedNodes...)
	slices.Sort(summary.FailedIndexes)
	slices.SortFunc(summary.Failures, func(a, b Failure) int { return cmp.Compare(a.Index, b.Index) })
	return &summary
}

// FormatText returns the summary in human-readable form. The result includes task output that is not
// sanitized. rerunFlags is the `bobbin run` flags to suggest for running the tasks in s.Rerun; if
// it is empty, --only is suggested.
func (s *Summary) FormatText(rerunFlags string) string {
	var b strings.Builder
	if !s.hasFatalError {
		s.writeFailures(&b)
	}
	elapsed := (time.Duration(s.ElapsedMs) * time.Millisecond).Round(10 * time.Millisecond)
	fmt.Fprintf(&b, "%s: %d of %s succeeded in %v", s.App, s.Succeeded, spec.FormatCount(s.Tasks, "task"), elapsed)
	b.WriteString(formatCountSuffix(s.Failed, "failed"))
	b.WriteString(formatCountSuffix(s.Unfinished, "unfinished"))
	b.WriteString(formatCountSuffix(s.Retried, "retried"))
	b.WriteString(formatCountSuffix(s.Preempted, "preempted"))
	b.WriteString(formatCountSuffix(s.Lost, "lost"))
	b.WriteString(formatCountSuffix(s.Expired, "expired"))
	if len(s.ExcludedNodes) > 0 {
		b.WriteString("; excluded " + strings.Join(s.ExcludedNodes, ", "))
	}
	if s.OutputMissing {
		b.WriteString("; some output is missing")
	}
	b.WriteString(s.formatMemoryAdvice())
	if s.canRerun && len(s.Rerun) > 0 && s.isGang {
		fmt.Fprintf(&b, "\n`bobbin app tasks %s` lists every task, and `bobbin app rerun %[1]s` runs the whole gang as a new job", s.App)
	} else if s.canRerun && len(s.Rerun) > 0 && !s.hasFatalError {
		fmt.Fprintf(&b, "\n`bobbin app tasks %s` lists every task, and `bobbin app rerun %[1]s` runs the unsuccessful ones as a new job", s.App)
	}
	if s.Succeeded > 0 && len(s.Rerun) > 0 {
		fmt.Fprintf(&b, "\nto run the rest again, use %s", cmp.Or(rerunFlags, "--only "+s.Rerun.String()))
	}
	return b.String()
}

// writeFailures writes each of s.Failures with the last lines of its output.
func (s *Summary) writeFailures(b *strings.Builder) {
	const maxOutputLines = 5
	for _, failure := range s.Failures {
		fmt.Fprintln(b, failure)
		lines := slices.Collect(strings.Lines(failure.LastOutput))
		for _, line := range lines[max(len(lines)-maxOutputLines, 0):] {
			fmt.Fprintf(b, "  | %s\n", strings.TrimRight(line, "\r\n"))
		}
	}
	if omittedCount := s.Failed - len(s.Failures); omittedCount > 0 {
		fmt.Fprintf(b, "and %d more; `bobbin app logs --task INDEX %s` shows the output of each\n", omittedCount, s.App)
	}
}

// formatFailedIndexes lists the failed indexes on one line, as in "3, 7-9, 12".
func (s *Summary) formatFailedIndexes() string {
	const maxRanges = 30
	listed := mergeRanges(toRanges(slices.Values(s.FailedIndexes)))
	listed = listed[:min(len(listed), maxRanges)]
	return listed.joinRanges(", ") + formatCountSuffix(s.Failed-listed.count(), "more")
}
