package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

const (
	maxTasksPerPage = 10_000
	// maxScannedTasks bounds the work for a page in which few tasks match.
	maxScannedTasks = 1_000_000
	// maxChunksPerPage bounds the decompression for a page, whose inputs may be a small part of their chunks.
	maxChunksPerPage = 8
)

// taskService implements the Tasks service of tasks.proto.
type taskService struct {
	api.UnsafeTasksServer
	store *stateStore
}

func (s *taskService) List(ctx context.Context, request *api.ListTasksRequest) (*api.ListTasksResponse, error) {
	if _, err := s.store.awaitReadBarrier(ctx); err != nil {
		return nil, err
	}
	state := s.store.node.CloneState() // so that commits do not wait while the page is built
	app, err := auth.FromContext(ctx).FindOwnedApp(state, request.App)
	if err == nil {
		err = checkHasTaskRecords(app)
	}
	if err != nil {
		return nil, err
	}
	return buildTaskPage(state, app, request)
}

func buildTaskPage(state *fsm.State, app *fsm.App, request *api.ListTasksRequest) (*api.ListTasksResponse, error) {
	states := slices.Compact(slices.Sorted(slices.Values(request.States)))
	isSelected := func(record *fsm.TaskRecord) bool {
		_, found := slices.BinarySearch(states, convert.ToTaskState(app, record))
		return found || len(states) == 0
	}
	endIndex := uint32(spec.MaxArrayTasks)
	if !isSelected(&fsm.TaskRecord{}) {
		endIndex = app.TaskRecords.StartedBound()
	}
	response, inputs := &api.ListTasksResponse{}, api.InputReader{Array: app.TaskRecords.Array}
	limit := int(min(cmp.Or(request.Limit, maxTasksPerPage), maxTasksPerPage))
	var scannedCount, inputBytes int
	for index, record := range app.TaskRecords.RecordsFrom(request.Page) {
		if index >= endIndex {
			break
		}
		if len(response.Tasks) == limit || scannedCount == maxScannedTasks || inputBytes > convert.MaxPageBytes || inputs.LoadedChunkCount == maxChunksPerPage {
			response.Next = index
			break
		}
		if scannedCount++; !isSelected(record) {
			continue
		}
		info := convert.ToTaskInfo(state, app, index, record)
		if !request.OmitInputs {
			input, err := inputs.ReadInput(index)
			if err != nil {
				return nil, status.Errorf(codes.DataLoss, "%s was submitted with invalid inputs: %v", app.ID, err)
			}
			info.Input = strings.ToValidUTF8(input, "\uFFFD")
			inputBytes += len(info.Input)
		}
		response.Tasks = append(response.Tasks, info)
	}
	return response, nil
}

func (s *taskService) GetSubmission(ctx context.Context, request *api.GetSubmissionRequest) (*api.Submission, error) {
	caller := auth.FromContext(ctx)
	return s.store.read(ctx, func(state *fsm.State, _ fsm.Time) (*api.Submission, error) {
		app, err := caller.FindVisibleApp(state, request.App)
		if err != nil {
			return nil, err
		}
		// An administrator is refused too: the rerun would run another user's code under their account.
		if caller.Name != app.User {
			return nil, caller.Denyf("rerun %s: only its owner, %s, can use its stored command and inputs", app.ID, app.User)
		}
		if err := checkHasTaskRecords(app); err != nil {
			return nil, err
		}
		if !app.Done() {
			return nil, status.Errorf(codes.FailedPrecondition,
				"%s has not ended; wait for it with `bobbin app wait %[1]s`, or stop it with `bobbin app kill %[1]s`", app.ID)
		}
		return &api.Submission{App: app.TaskRecords.RetainedApp, TaskArray: app.TaskRecords.Array}, nil
	})
}

func checkHasTaskRecords(app *fsm.App) error {
	switch {
	case app.TaskRecords == nil:
		return status.Errorf(codes.FailedPrecondition, "%s has no task records: it is not a job of `bobbin run`, or was submitted before the "+
			"cluster and the client were upgraded; `bobbin app show %[1]s` lists its recent failures", app.ID)
	case !app.KeepsTaskRecords():
		return status.Errorf(codes.NotFound, "the task records of %s have expired: they were evicted to stay within the limits of %d MiB for an app, "+
			"%d MiB for a user and %d MiB for the cluster; to keep a job's records, save the output of `bobbin app tasks -o json`",
			app.ID, spec.MaxAppRecordBytes>>20, spec.MaxUserRecordBytes>>20, spec.MaxClusterRecordBytes>>20)
	}
	return nil
}
