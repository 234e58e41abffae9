package supervisor

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// forEachBitFlip calls check with each variant of original that differs from it in one bit.
func forEachBitFlip(original []byte, check func(content []byte)) {
	for bit := range 8 * len(original) {
		content := slices.Clone(original)
		content[bit/8] ^= 1 << (bit % 8)
		check(content)
	}
}

func TestBitFlipNeverChangesRecord(t *testing.T) {
	store, id := recordStore(t.TempDir()), client.TaskID{App: 1, Container: 2, Number: 1}
	beforeFork := process.Identity{EnvMarker: "DIR=/agent-1/app-1.2.1"}
	afterFork := process.Identity{EnvMarker: beforeFork.EnvMarker, PID: 1234, StartTime: process.StartTime{BootID: "boot", Ticks: 56}}
	exit := &spec.Exit{Code: 1, LastOutput: []byte("failed")}
	require.NoError(t, store.appendRecord(TaskRecord{ID: id, Process: beforeFork}))
	for _, expected := range []*spec.Exit{nil, exit} {
		require.NoError(t, store.appendRecord(TaskRecord{ID: id, Process: afterFork, Exit: expected}))
		original, err := os.ReadFile(store.path(id))
		require.NoError(t, err)
		require.True(t, expected.EqualVT(parseRecordFile(id, original).Exit))

		forEachBitFlip(original, func(content []byte) {
			record := parseRecordFile(id, content)
			require.Equal(t, id, record.ID)
			require.Contains(t, []process.Identity{beforeFork, afterFork}, record.Process, "%s", content)
			require.True(t, expected.EqualVT(record.Exit) || record.Exit == nil && record.corrupt, "%s", content)
		})
	}
}

func TestBitFlipInFormat1RecordNeverChangesMarker(t *testing.T) {
	id := client.TaskID{App: 1, Container: 2, Number: 1}
	original, err := os.ReadFile("../testdata/format-1/supervisor/tasks/app-1.2.1")
	require.NoError(t, err)
	expected := parseRecordFile(id, original).Process
	require.Equal(t, 30866, expected.PID)
	forEachBitFlip(original, func(content []byte) {
		record := parseRecordFile(id, content)
		require.Nil(t, record.Exit)
		require.Contains(t, []string{expected.EnvMarker, ""}, record.Process.EnvMarker, "%s", content)
	})
}
