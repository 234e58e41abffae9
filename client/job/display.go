package job

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Display shows a job to its user. Its methods are called from several goroutines, so it must be
// safe for concurrent use.
type Display interface {
	// ShowOutput shows a page of the tasks' output. Returning an error aborts the job.
	ShowOutput(*api.LogsResponse) error
	// ShowNote shows a status message of one or more lines. The message may include task output.
	ShowNote(string)
	// ShowProgress shows the current task counts. It is called ten times a second.
	ShowProgress(Progress)
}

// Progress counts a job's tasks by state. The tasks that are neither done nor waiting are running.
type Progress struct {
	// App is the app's ID in display form, such as "app-17".
	App string
	// Tasks is the total. Failed counts only tasks that have no retries left.
	Tasks, Succeeded, Failed, Waiting int
}

// DoneCount returns the number of tasks that will not run again.
func (p Progress) DoneCount() int { return p.Succeeded + p.Failed }

// String formats p as in "3/10 done, 1 failed, 4 running, 3 waiting".
func (p Progress) String() string {
	runningCount := p.Tasks - p.DoneCount() - p.Waiting
	return fmt.Sprintf("%d/%d done", p.DoneCount(), p.Tasks) +
		formatCountSuffix(p.Failed, "failed") + formatCountSuffix(runningCount, "running") + formatCountSuffix(p.Waiting, "waiting")
}

// formatCountSuffix returns ", COUNT LABEL", or "" unless count is positive.
func formatCountSuffix(count int, label string) string {
	if count <= 0 {
		return ""
	}
	return fmt.Sprintf(", %d %s", count, label)
}
