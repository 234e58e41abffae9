package history

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/internal/convert"
)

func TestEndedContainersOverwritesOldestRecords(t *testing.T) {
	var ended EndedContainers
	ended.Add([]fsm.ContainerRecord{{App: 1, Container: 1}, {App: 1, Container: 2}, {App: 1, Container: 3}})
	for i := range maxEndedContainers - 2 {
		ended.Add([]fsm.ContainerRecord{{App: 2, Container: fsm.ContainerID(4 + i)}})
	}
	assert.Equal(t, []fsm.ContainerRecord{{App: 1, Container: 3}, {App: 1, Container: 2}}, ended.ListByApp(1))
	newest := ended.ListByApp(2)
	require.Len(t, newest, convert.MaxPageItems)
	assert.EqualValues(t, maxEndedContainers+1, newest[0].Container)
	assert.Empty(t, ended.ListByApp(3))
}
