package client

import (
	"context"
	"errors"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ErrNoTaskRecords reports that the leader is of a release without the Tasks service.
var ErrNoTaskRecords = errors.New("the cluster keeps no task records yet; upgrade its servers")

// ListTasks iterates over the task records that request selects, in order of index. It is paginated
// like [Client.ListApps].
func (c *Client) ListTasks(ctx context.Context, request *api.ListTasksRequest) iter.Seq2[*api.TaskInfo, error] {
	return iteratePages(func(pageToken uint32) ([]*api.TaskInfo, uint32, error) {
		pageRequest := request.CloneVT()
		pageRequest.Page = max(pageToken, request.Page)
		response, err := c.Tasks.List(ctx, pageRequest)
		if status.Code(err) == codes.Unimplemented {
			err = ErrNoTaskRecords
		}
		return response.GetTasks(), response.GetNext(), err
	})
}

// MarkTaskFailed records that the task at index in the app's spec.TaskArray has failed, and will not
// run again. Like [Master.Start], it only queues the change. It does nothing if the app has no task records.
func (m *Master) MarkTaskFailed(index uint32) error {
	return m.queueChange(func(o *outbox) {
		if m.Inheritance.GetHasTaskRecords() {
			update := o.prepareUpdate(updateSizeThreshold / spec.MaxFailedTasksPerUpdate) // which keeps the count within that limit
			update.FailedTasks = append(update.FailedTasks, index)
		}
	})
}
