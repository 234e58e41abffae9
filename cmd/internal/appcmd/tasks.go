package appcmd

import (
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

var taskStates = []api.TaskState{
	api.TaskState_TASK_STATE_PENDING, api.TaskState_TASK_STATE_RUNNING, api.TaskState_TASK_STATE_SUCCEEDED,
	api.TaskState_TASK_STATE_FAILED, api.TaskState_TASK_STATE_CANCELLED,
}

// taskRowsPerFlush bounds the rows that are held in memory to align the table's columns.
const taskRowsPerFlush = 10_000

func newTasksCommand() *cobra.Command {
	var stateNames []string
	labels := output.MapSlice(taskStates, api.TaskState.Label)
	cmd := withAppArg(&cobra.Command{
		Use:   "tasks APP",
		Short: "List a job's tasks, with their states, exits and resource usage",
		Long: `List every task of a job in order of index, while it runs or after it has ended.

The node, exit, times, cpu and peak memory are those of the task's last attempt.
A task is cancelled if the job ended before it could finish; with 0 attempts, it never ran.
Only the job's owner and administrators can list its tasks.`,
		Example: `  bobbin app tasks app-17 --state failed,cancelled
  bobbin app tasks app-17 -o json | jq 'map(.peak_memory_bytes) | max'`,
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		request := &api.ListTasksRequest{App: appID}
		for _, name := range stateNames {
			i := slices.Index(labels, name)
			if i < 0 {
				return output.WithCode(output.CodeUsage, fmt.Errorf("--state must be one of %s, not %.80q", strings.Join(labels, ", "), name))
			}
			request.States = append(request.States, taskStates[i])
		}
		return listTasks(cmd, c, request)
	})
	cmd.Flags().StringSliceVar(&stateNames, "state", nil, "list only tasks in these `states`: "+strings.Join(labels, ", "))
	cmdutil.RegisterFlagCompletion(cmd, "state", cmdutil.CompleteValues(labels...))
	return cmd
}

// listTasks prints the tasks as their pages arrive, so that its memory does not depend on their number.
func listTasks(cmd *cobra.Command, c *client.Client, request *api.ListTasksRequest) error {
	compactedCount := 0
	reports := func(yield func(taskReport, error) bool) {
		for info, err := range c.ListTasks(cmd.Context(), request) {
			if info.GetCompacted() {
				compactedCount++
			}
			if !yield(newTaskReport(info), err) {
				return
			}
		}
	}
	err := output.PrintSeq(cmd, reports, printTasks)
	if compactedCount > 0 {
		cmd.PrintErrf("bobbin: the details of %s that succeeded were dropped, to keep the task records within their size limit\n", spec.FormatCount(compactedCount, "task"))
	}
	return err
}

// A taskReport is one element of the output of `app tasks`. A value that is not known is null.
type taskReport struct {
	Index           uint32     `json:"index"`
	Input           string     `json:"input"`
	State           string     `json:"state"`
	Attempts        uint32     `json:"attempts"`
	Node            string     `json:"node"`
	ExitCode        *int32     `json:"exit_code"`
	Signal          int32      `json:"signal"`
	Reason          string     `json:"reason"` // how the last attempt ended, unless it succeeded
	Started         *time.Time `json:"started"`
	Ended           *time.Time `json:"ended"`
	CPUMs           *uint64    `json:"cpu_ms"`
	PeakMemoryBytes *uint64    `json:"peak_memory_bytes"`
	Compacted       bool       `json:"compacted,omitempty"`
}

// newTaskReport accepts a nil info, which accompanies an error.
func newTaskReport(info *api.TaskInfo) taskReport {
	if info == nil {
		return taskReport{}
	}
	report := taskReport{
		Index: info.Index, Input: info.Input, State: info.State.Label(), Attempts: info.Attempts, Node: info.Node,
		ExitCode: toExitCode(info.Exit), Signal: info.Exit.GetSignal(), Reason: describeAttemptEnd(info), Compacted: info.Compacted,
	}
	if info.StartedUnixMs != 0 {
		report.Started = new(toTime(info.StartedUnixMs))
	}
	if info.EndedUnixMs != 0 {
		report.Ended = new(toTime(info.EndedUnixMs))
	}
	if usage := info.Exit.GetUsage(); usage != nil {
		report.CPUMs, report.PeakMemoryBytes = &usage.CpuMs, &usage.PeakMemoryBytes
	}
	return report
}

// toExitCode returns the exit status as a shell reports it, or nil if no process is known to have exited.
func toExitCode(exit *spec.Exit) *int32 {
	const signalBase = 128
	switch {
	case exit.GetSignal() != 0:
		return new(signalBase + exit.Signal)
	case exit.Succeeded(), exit.GetCode() != 0, exit.GetUsage() != nil:
		return &exit.Code
	}
	return nil
}

func describeAttemptEnd(info *api.TaskInfo) string {
	switch info.Outcome {
	case spec.Outcome_OUTCOME_RUNNING, spec.Outcome_OUTCOME_FINISHED:
		return ""
	case spec.Outcome_OUTCOME_FAILED, spec.Outcome_OUTCOME_OUT_OF_MEMORY:
		return info.Exit.Describe()
	case spec.Outcome_OUTCOME_TIME_LIMIT:
		return "reached its time limit"
	case spec.Outcome_OUTCOME_RELEASED:
		return "was stopped"
	}
	return "was " + info.Outcome.Label()
}

func printTasks(w io.Writer, reports iter.Seq2[taskReport, error]) error {
	table := output.NewTable(w, "INDEX", "STATE", "ATTEMPTS", "NODE", "EXIT", "STARTED", "TIME", "CPU", "PEAK MEMORY", "INPUT")
	rowCount := 0
	for report, err := range reports {
		if err != nil {
			return err
		}
		table.AddRow(report.formatCells()...)
		if rowCount++; rowCount%taskRowsPerFlush == 0 {
			if err := table.Flush(); err != nil {
				return err
			}
		}
	}
	return table.Flush()
}

func (r taskReport) formatCells() []string {
	var attempts, exit, started, elapsed, cpu, peakMemory string
	if !r.Compacted {
		attempts = fmt.Sprint(r.Attempts)
	}
	if exit = strings.TrimPrefix(r.Reason, "exited with "); exit == "" && r.ExitCode != nil {
		exit = fmt.Sprint(*r.ExitCode)
	}
	if r.Started != nil {
		end := time.Now()
		if r.Ended != nil {
			end = *r.Ended
		}
		started, elapsed = r.Started.Local().Format(time.DateTime), formatTaskDuration(end.Sub(*r.Started))
	}
	if r.CPUMs != nil {
		cpu, peakMemory = formatTaskDuration(time.Duration(*r.CPUMs)*time.Millisecond), resource.Format(resource.Memory, int64(*r.PeakMemoryBytes))
	}
	return []string{fmt.Sprint(r.Index), r.State, attempts, r.Node, exit, started, elapsed, cpu, peakMemory, spec.Truncate(r.Input, spec.MaxTextBytes)}
}

// formatTaskDuration keeps the milliseconds of a duration under a minute.
func formatTaskDuration(d time.Duration) string {
	if d < time.Minute {
		return max(d, 0).Round(time.Millisecond).String()
	}
	return output.FormatDuration(d.Milliseconds())
}
