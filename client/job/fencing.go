package job

import (
	"context"
	"fmt"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// applyFencing returns a copy of job whose tasks are fenced, unless job or the cluster's version rules
// that out. After a restore it first waits until such tasks can start, so that the delay uses none of
// their time limit.
func applyFencing(ctx context.Context, master *client.Master, job *Job, reporter *progressReporter) (*Job, error) {
	result := *job
	result.Task = job.Task.CloneVT()
	result.Task.Fenced = !job.AllowOverlap && master.SupportsFencing()
	delay := time.Duration(master.Inheritance.GetFencingDelayMs()) * time.Millisecond
	if !result.Task.Fenced || delay == 0 {
		return &result, nil
	}
	reporter.addNote(fmt.Sprintf("waiting %s for the leases from before the restore to expire", delay.Round(time.Second)))
	return &result, wait.Sleep(ctx, delay)
}
