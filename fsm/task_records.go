package fsm

import (
	"fmt"
	"iter"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// TaskRecords holds a record of each task of an app that was submitted with a spec.TaskArray. The
// commands that start and end tasks write them, so they depend on no master or node, and cost no
// commit. task_retention.go bounds their size.
type TaskRecords struct {
	// Array is nil once the records have been evicted. Its InputsFile is resolved into Inputs.
	Array *spec.TaskArray
	// RetainedApp is the submitted app without its master, if it is done and can be rerun.
	RetainedApp *spec.App

	blocks          btree.Map[uint32, taskBlock] // by index / tasksPerBlock
	compactedBlocks uint32                       // the blocks with lower numbers have been compacted
	sizeBytes       int
}

func (r *TaskRecords) clone() *TaskRecords {
	if r == nil {
		return nil
	}
	c := *r
	c.blocks = *c.blocks.Copy()
	return &c
}

// KeepsTaskRecords reports whether the app has task records that have not been evicted.
func (a *App) KeepsTaskRecords() bool { return a.TaskRecords != nil && a.TaskRecords.Array != nil }

// RecordsFrom yields the index and record of each task from index start on, in ascending order.
func (r *TaskRecords) RecordsFrom(start uint32) iter.Seq2[uint32, *TaskRecord] {
	return func(yield func(uint32, *TaskRecord) bool) {
		var records [tasksPerBlock]TaskRecord
		var blockEnd uint32
		for index := range r.Array.IndexesFrom(start) {
			if number := index / tasksPerBlock; index >= blockEnd {
				getOrZero(&r.blocks, number).decode(&records)
				blockEnd = (number + 1) * tasksPerBlock
			}
			if !yield(index, &records[index%tasksPerBlock]) {
				return
			}
		}
	}
}

// StartedBound returns an index from which on no task has been started.
func (r *TaskRecords) StartedBound() uint32 {
	if number, _, exists := r.blocks.Max(); exists {
		return (number + 1) * tasksPerBlock
	}
	return 0
}

// createTaskRecords starts the records of a new app. array may be nil.
func (s *State) createTaskRecords(app *App, array *spec.TaskArray) {
	if array == nil {
		return
	}
	app.TaskRecords = &TaskRecords{Array: &spec.TaskArray{
		IndexBounds: array.IndexBounds, Inputs: array.ResolveInputs(app.Spec), InputChunks: array.InputChunks, Definition: array.Definition,
	}}
	s.addRecordBytes(app, app.TaskRecords.computeSubmissionBytes())
	s.enforceRecordLimits(app)
}

// recordTaskStart records that c has just started its task.
func (s *State) recordTaskStart(app *App, c *Container) {
	s.updateRecordOfTask(app, c, func(previous TaskRecord) TaskRecord {
		return TaskRecord{Attempts: previous.Attempts + 1, Node: c.Node, StartedMs: c.TaskChangedAt - app.SubmittedAt}
	})
}

// recordTaskEnd records the end of c's task. report has the task's outcome, and is nil for a clean exit.
func (s *State) recordTaskEnd(app *App, c *Container, report *spec.Report) {
	outcome, exit := spec.Outcome_OUTCOME_FINISHED, cleanExit
	if report != nil {
		outcome, exit = report.Outcome, report.Exit
	}
	s.updateRecordOfTask(app, c, func(previous TaskRecord) TaskRecord {
		usage := exit.GetUsage()
		ended := TaskRecord{
			Attempts: previous.Attempts, MarkedFailed: previous.MarkedFailed,
			Node: c.Node, StartedMs: c.TaskChangedAt - app.SubmittedAt, Outcome: outcome, ElapsedMs: s.Now - c.TaskChangedAt,
			HasExit: exit != nil, Cause: exit.GetCause(), Code: exit.GetCode(), Signal: exit.GetSignal(),
			HasUsage: usage != nil, CPUMs: usage.GetCpuMs(), PeakMemoryKiB: (usage.GetPeakMemoryBytes() + 1023) >> 10,
		}
		// If a master runs attempts concurrently, the first success counts, and otherwise the last attempt.
		isLastAttempt := previous.Node == ended.Node && previous.StartedMs == ended.StartedMs
		if previous.Succeeded() || !ended.Succeeded() && !isLastAttempt {
			return previous
		}
		return ended
	})
}

// markTasksFailed applies spec.Update.FailedTasks.
func (s *State) markTasksFailed(app *App, indexes []uint32) {
	for _, index := range indexes {
		s.updateRecord(app, index, func(r TaskRecord) TaskRecord {
			r.MarkedFailed = true
			return r
		})
	}
}

// updateRecordOfTask updates the record of c's task, if its name is an index.
func (s *State) updateRecordOfTask(app *App, c *Container, update func(TaskRecord) TaskRecord) {
	if index, err := strconv.ParseUint(c.Task.Name, 10, 32); err == nil && !s.Ask(c.Ask).Master {
		s.updateRecord(app, uint32(index), update)
	}
}

func (s *State) updateRecord(app *App, index uint32, update func(TaskRecord) TaskRecord) {
	if !app.KeepsTaskRecords() || !app.TaskRecords.Array.Contains(index) {
		return
	}
	number := index / tasksPerBlock
	if block := getOrZero(&app.TaskRecords.blocks, number).withUpdate(byte(index%tasksPerBlock), update); block.sizeBytes() > 0 {
		s.putTaskBlock(app, number, block)
		s.enforceRecordLimits(app)
	}
}

func (s *State) putTaskBlock(app *App, number uint32, block taskBlock) {
	previous, _ := app.TaskRecords.blocks.Set(number, block)
	s.addRecordBytes(app, block.sizeBytes()-previous.sizeBytes())
}

// yieldItems yields the snapshot items of r, which may be nil.
func (r *TaskRecords) yieldItems(yield func(*record.Item) bool) bool {
	if r == nil {
		return true
	}
	header := &record.TaskRecords{Array: r.Array, RetainedApp: r.RetainedApp, CompactedBlocks: r.compactedBlocks}
	more := yield(&record.Item{Item: &record.Item_TaskRecords{TaskRecords: header}})
	r.blocks.Scan(func(number uint32, block taskBlock) bool {
		more = more && yield(&record.Item{Item: &record.Item_TaskBlock{TaskBlock: &record.TaskBlock{Number: number, Rows: block.rows, Compacted: block.compacted}}})
		return more
	})
	return more
}

func (l *loader) addTaskRecords(r *record.TaskRecords) error {
	l.app.TaskRecords = &TaskRecords{Array: r.GetArray(), RetainedApp: r.GetRetainedApp(), compactedBlocks: r.GetCompactedBlocks()}
	l.addRecordBytes(l.app, l.app.TaskRecords.computeSubmissionBytes())
	return r.GetArray().CheckFor(nil)
}

func (l *loader) addTaskBlock(r *record.TaskBlock) error {
	switch size := len(r.GetCompacted()); {
	case !l.app.KeepsTaskRecords():
		return fmt.Errorf("task block %d belongs to %s, which has no task records", r.GetNumber(), l.app.ID)
	case size != 0 && size != tasksPerBlock/8:
		return fmt.Errorf("task block %d has a bitmap of %d bytes", r.GetNumber(), size)
	}
	l.putTaskBlock(l.app, r.GetNumber(), taskBlock{rows: r.GetRows(), compacted: r.GetCompacted()})
	return nil
}
