package fsm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var typicalRecord = TaskRecord{
	Attempts: 1, Node: 1000, StartedMs: 3_600_000, ElapsedMs: 60_000, Outcome: spec.Outcome_OUTCOME_FINISHED,
	HasExit: true, HasUsage: true, CPUMs: 60_000, PeakMemoryKiB: 1 << 20,
}

func newLargestArrayApp(tb testing.TB) (*State, *App) {
	tb.Helper()
	s := New()
	submit := &record.Submit{App: &spec.App{Queue: "default"}, TaskArray: &spec.TaskArray{IndexBounds: []uint32{0, spec.MaxArrayTasks - 1}}}
	result, err := s.Execute(&record.Command{Op: &record.Command_Submit{Submit: submit}})
	require.NoError(tb, err)
	return s, s.editApp(AppID(result.ID))
}

// buildFullBlock returns a block in which the first failedCount tasks failed, and the others succeeded.
func buildFullBlock(failedCount int) (block taskBlock) {
	for offset := range tasksPerBlock {
		r := typicalRecord
		if offset < failedCount {
			r.Outcome, r.Code = spec.Outcome_OUTCOME_FAILED, 1
		}
		block.rows = appendRow(block.rows, byte(offset), r)
	}
	return block
}

func appendBlocks(s *State, app *App, block taskBlock, taskCount int) {
	for range taskCount / tasksPerBlock {
		if app.KeepsTaskRecords() {
			s.putTaskBlock(app, uint32(app.TaskRecords.blocks.Len()), block)
			s.enforceRecordLimits(app)
		}
	}
}

func TestAppLimitDropsOnlyDetailsOfOldestSuccesses(t *testing.T) {
	s, app := newLargestArrayApp(t)
	getRecord := func(index uint32) TaskRecord {
		for _, r := range app.TaskRecords.RecordsFrom(index) {
			return *r
		}
		return TaskRecord{}
	}
	appendBlocks(s, app, buildFullBlock(1), 1_500_000)
	assert.Equal(t, typicalRecord, getRecord(1))
	appendBlocks(s, app, buildFullBlock(1), 500_000)
	assert.LessOrEqual(t, app.TaskRecords.sizeBytes, spec.MaxAppRecordBytes)
	assert.Equal(t, TaskRecord{Outcome: spec.Outcome_OUTCOME_FINISHED, Compacted: true}, getRecord(1))
	assert.EqualValues(t, 1, getRecord(0).Code)
	assert.Equal(t, typicalRecord, getRecord(1_900_001))
}

func TestAppLimitEvictsRecordsThatCannotBeCompacted(t *testing.T) {
	s, app := newLargestArrayApp(t)
	appendBlocks(s, app, buildFullBlock(tasksPerBlock), 1_700_000)
	assert.False(t, app.KeepsTaskRecords())
	assert.Zero(t, s.recordSizes.clusterBytes)
	require.NoError(t, s.Check())
}

// BenchmarkTaskRecord measures the two updates that each task costs.
func BenchmarkTaskRecord(b *testing.B) {
	s, app := newLargestArrayApp(b)
	var index uint32
	for b.Loop() {
		s.updateRecord(app, index, func(TaskRecord) TaskRecord { return TaskRecord{Attempts: 1, Node: 1000, StartedMs: 3_600_000} })
		s.updateRecord(app, index, func(TaskRecord) TaskRecord { return typicalRecord })
		index++
	}
	b.ReportMetric(float64(app.TaskRecords.sizeBytes)/float64(index), "state-bytes/op")
}
