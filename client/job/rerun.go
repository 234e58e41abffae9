package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// BuildRerun returns a job that runs the tasks of an ended job that did not succeed, or all the tasks
// of a gang. They keep their indexes, inputs and settings, but not the app's dependencies. Only the
// user who submitted the app may call it.
func BuildRerun(ctx context.Context, c *client.Client, appID uint64) (*Job, error) {
	detail, err := c.Apps.Get(ctx, &api.GetAppRequest{App: appID})
	if err == nil && detail.Info.State.Ended() {
		// A task that is still stopping may yet succeed, and must not overlap with its rerun.
		_, err = c.Apps.Wait(ctx, &api.WaitRequest{App: appID})
	}
	if err != nil {
		return nil, err
	}
	submission, err := c.Tasks.GetSubmission(ctx, &api.GetSubmissionRequest{App: appID})
	if status.Code(err) == codes.Unimplemented {
		return nil, client.ErrNoTaskRecords
	} else if err != nil {
		return nil, err
	}
	unsuccessful, err := listIndexes(ctx, c, appID, api.TaskState_TASK_STATE_FAILED, api.TaskState_TASK_STATE_CANCELLED)
	switch appName := spec.FormatApp(appID); {
	case err != nil:
		return nil, err
	case len(unsuccessful) == 0:
		return nil, fmt.Errorf("there is nothing to rerun: every task of %s succeeded", appName)
	case submission.App == nil:
		return nil, fmt.Errorf("%s cannot be rerun, because its job was not stored: its inputs were too large, it was interactive, or it is not a job "+
			"of `bobbin run`; repeat its command with --only and the indexes that `bobbin app tasks %[1]s` shows as failed or cancelled", appName)
	}
	job, err := decodeSubmission(submission)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be rerun, because it is not a job of `bobbin run`: %w", spec.FormatApp(appID), err)
	}
	if job.Only = unsuccessful; job.Ask.Gang {
		job.Only, err = listIndexes(ctx, c, appID)
	}
	return job, err
}

// listIndexes returns the indexes of an app's tasks that are in one of states, or of all if there are none.
func listIndexes(ctx context.Context, c *client.Client, appID uint64, states ...api.TaskState) (indexes Indexes, _ error) {
	for task, err := range c.ListTasks(ctx, &api.ListTasksRequest{App: appID, States: states, OmitInputs: true}) {
		if err != nil {
			return nil, err
		}
		if index, last := int(task.Index), len(indexes)-1; last >= 0 && indexes[last].Last == index-1 {
			indexes[last].Last = index
		} else {
			indexes = append(indexes, Range{index, index})
		}
	}
	return indexes, nil
}

// decodeSubmission is the inverse of Job.buildTaskArray, apart from Job.Only.
func decodeSubmission(submission *api.Submission) (*Job, error) {
	job, array := &Job{App: submission.App}, submission.TaskArray
	if err := json.Unmarshal(array.Definition, job); err != nil {
		return nil, err
	}
	if job.Ask == nil || job.Task == nil {
		return nil, errors.New("its definition has no Ask or no Task")
	}
	job.App.After, job.App.AfterAny = nil, nil
	if len(array.InputChunks) > 0 {
		reader := api.InputReader{Array: array}
		for index := range job.Tasks {
			input, err := reader.ReadInput(uint32(index))
			if err != nil {
				return nil, err
			}
			job.Inputs = append(job.Inputs, input)
		}
	}
	return job, nil
}
