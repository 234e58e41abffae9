package appcmd

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// findTaskRecord returns the record of the named task, or nil if the cluster keeps no record under such
// a name. It fails if the records show that there is no such task.
func findTaskRecord(ctx context.Context, c *client.Client, appID uint64, taskName string) (*api.TaskInfo, error) {
	index, err := strconv.ParseUint(taskName, 10, 32)
	if err != nil || strconv.FormatUint(index, 10) != taskName {
		return nil, nil
	}
	response, err := c.Tasks.List(ctx, &api.ListTasksRequest{App: appID, Page: uint32(index), Limit: 1, OmitInputs: true})
	switch code := status.Code(err); {
	case code == codes.FailedPrecondition, code == codes.NotFound, code == codes.Unimplemented:
		return nil, nil
	case err != nil:
		return nil, err
	case len(response.Tasks) == 0 || response.Tasks[0].Index != uint32(index):
		return nil, output.WithCode(output.CodeNotFound, fmt.Errorf("%s has no task %s; `bobbin app tasks %[1]s` lists its tasks", spec.FormatApp(appID), taskName))
	}
	return response.Tasks[0], nil
}

// locateTask fails if the named task is known not to exist. If all its output is known to be on one
// node, it returns that node, so that the loss of another is not reported.
func locateTask(ctx context.Context, c *client.Client, appID uint64, taskName string, isFollowing bool) (nodeName string, _ error) {
	record, err := findTaskRecord(ctx, c, appID, taskName)
	if record.GetAttempts() == 1 && (!isFollowing || record.State == api.TaskState_TASK_STATE_SUCCEEDED) {
		return record.Node, nil
	}
	return "", err
}

// checkTaskStarted fails unless the named task, of which no node has any trace, is known to have started.
func checkTaskStarted(ctx context.Context, c *client.Client, appID uint64, taskName string) error {
	app := spec.FormatApp(appID)
	switch record, err := findTaskRecord(ctx, c, appID, taskName); {
	case err != nil, record.GetAttempts() > 0, record.GetCompacted():
		return err
	case record.GetState() == api.TaskState_TASK_STATE_PENDING:
		return output.WithCode(output.CodeNotFound, fmt.Errorf("task %s of %s has not started; --follow waits for it, and `bobbin app why %[2]s` gives the reason", taskName, app))
	case record != nil:
		return output.WithCode(output.CodeNotFound, fmt.Errorf("task %s never started, because %s ended first; see `bobbin app show %[2]s`", taskName, app))
	}
	for container, err := range c.ListContainers(ctx, appID) {
		if err != nil || container.Busy && container.Task == taskName {
			return err
		}
	}
	return output.WithCode(output.CodeNotFound, fmt.Errorf("%s has no output or record of a task named %q: it does not exist or has not started; `bobbin run` names each task by its index", app, taskName))
}
