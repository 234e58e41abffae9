package service

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestTaskPageDecompressesBoundedNumberOfChunks(t *testing.T) {
	const taskCount = 2 * maxChunksPerPage
	array := &spec.TaskArray{IndexBounds: []uint32{0, taskCount - 1}}
	chunk, _ := api.CompressInputs([]string{"input"})
	for index := range uint32(taskCount) {
		array.InputChunks = append(array.InputChunks, &spec.InputChunk{FirstIndex: index, Offset: uint32(len(array.Inputs))})
		array.Inputs = append(array.Inputs, chunk...)
	}
	state := fsm.New()
	result, err := state.Execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: "u", TaskArray: array}}})
	require.NoError(t, err)

	page, err := buildTaskPage(state, state.App(fsm.AppID(result.ID)), &api.ListTasksRequest{})
	require.NoError(t, err)
	require.Len(t, page.Tasks, maxChunksPerPage)
	require.EqualValues(t, maxChunksPerPage, page.Next)
}
