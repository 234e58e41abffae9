package fsm

import (
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// recordSizes totals TaskRecords.sizeBytes. Apply depends on it, so it is computed from lengths, and
// not from encoded or allocated sizes.
type recordSizes struct {
	clusterBytes int
	userBytes    btree.Map[string, int]
}

func (s *State) addRecordBytes(app *App, delta int) {
	app.TaskRecords.sizeBytes += delta
	sizes := &s.recordSizes
	sizes.clusterBytes += delta
	if sum := getOrZero(&sizes.userBytes, app.User) + delta; sum == 0 {
		sizes.userBytes.Delete(app.User)
	} else {
		sizes.userBytes.Set(app.User, sum)
	}
}

// computeSubmissionBytes returns the size of r without its blocks.
func (r *TaskRecords) computeSubmissionBytes() (bytes int) {
	const boundBytes, chunkBytes, fileOverheadBytes = 4, 64, 128
	for _, file := range r.RetainedApp.GetFiles() {
		bytes += fileOverheadBytes + len(file.Name) + len(file.Content)
	}
	array := r.Array
	return bytes + boundBytes*len(array.GetIndexBounds()) + len(array.GetInputs()) + chunkBytes*len(array.GetInputChunks()) + len(array.GetDefinition())
}

// retainSubmission keeps what a rerun of app needs, if it can have one, and otherwise drops its
// definition. It must be called when app becomes done, while app.Spec is still complete.
func (s *State) retainSubmission(app *App) {
	if !app.KeepsTaskRecords() {
		return
	}
	records := app.TaskRecords
	array, previousBytes := records.Array, records.computeSubmissionBytes()
	if app.State == spec.AppState_APP_STATE_SUCCEEDED || len(array.Definition) == 0 {
		records.Array = &spec.TaskArray{IndexBounds: array.IndexBounds, Inputs: array.Inputs, InputChunks: array.InputChunks}
	} else {
		records.RetainedApp = app.Spec.CloneVT()
		records.RetainedApp.Master, records.RetainedApp.After, records.RetainedApp.AfterAny = nil, nil, nil
		records.RetainedApp.Files = slices.DeleteFunc(records.RetainedApp.Files, (*spec.File).GetForMaster)
	}
	s.addRecordBytes(app, records.computeSubmissionBytes()-previousBytes)
}

// enforceRecordLimits restores the limits of app, its user and the cluster after app's records have grown.
func (s *State) enforceRecordLimits(app *App) {
	if app.TaskRecords == nil {
		return
	}
	for app.TaskRecords.sizeBytes > spec.MaxAppRecordBytes {
		if !s.compactNextBlock(app) {
			s.evictTaskRecords(app)
		}
	}
	exceedsUserLimit := func() bool { return getOrZero(&s.recordSizes.userBytes, app.User) > spec.MaxUserRecordBytes }
	for exceedsUserLimit() {
		s.freeRecordBytes(exceedsUserLimit, func(other *App) bool { return other.User == app.User })
	}
	exceedsClusterLimit := func() bool { return s.recordSizes.clusterBytes > spec.MaxClusterRecordBytes }
	for exceedsClusterLimit() {
		s.freeRecordBytes(exceedsClusterLimit, func(*App) bool { return true })
	}
}

// freeRecordBytes evicts the records of the done apps in scope, oldest first, until exceedsLimit is false.
// If that is not enough, it compacts the largest records, or evicts them if they are already compact.
func (s *State) freeRecordBytes(exceedsLimit func() bool, isInScope func(*App) bool) {
	for app := range mapSeq(valuesFrom(&s.doneApps, 0), s.App) {
		if app.KeepsTaskRecords() && isInScope(app) {
			if s.evictTaskRecords(s.apps.Edit(app.ID)); !exceedsLimit() {
				return
			}
		}
	}
	var largest *App
	for app := range s.Apps() {
		if app.KeepsTaskRecords() && isInScope(app) && (largest == nil || app.TaskRecords.sizeBytes > largest.TaskRecords.sizeBytes) {
			largest = app
		}
	}
	largest = s.apps.Edit(largest.ID)
	previousBytes := largest.TaskRecords.sizeBytes
	for s.compactNextBlock(largest) {
	}
	if largest.TaskRecords.sizeBytes == previousBytes {
		s.evictTaskRecords(largest)
	}
}

// compactNextBlock compacts app's lowest block that has not been compacted. It returns false if there
// is none.
func (s *State) compactNextBlock(app *App) (found bool) {
	records := app.TaskRecords
	var number uint32
	records.blocks.Ascend(records.compactedBlocks, func(key uint32, _ taskBlock) bool {
		number, found = key, true
		return false
	})
	if found {
		s.putTaskBlock(app, number, getOrZero(&records.blocks, number).compact())
		records.compactedBlocks = number + 1
	}
	return found
}

// evictTaskRecords deletes app's records, if it has any. It leaves an empty TaskRecords, so that a
// reader can be told why they are missing.
func (s *State) evictTaskRecords(app *App) {
	if app.KeepsTaskRecords() {
		s.addRecordBytes(app, -app.TaskRecords.sizeBytes)
		app.TaskRecords = &TaskRecords{}
	}
}

func (c *checker) checkTaskRecords() {
	userBytes, clusterBytes := map[string]int{}, 0
	for app := range c.Apps() {
		if app.KeepsTaskRecords() {
			bytes := app.TaskRecords.computeSubmissionBytes()
			for block := range valuesFrom(&app.TaskRecords.blocks, 0) {
				bytes += block.sizeBytes()
				c.checkTaskBlock(app, block)
			}
			c.checkCount(app.ID.String(), "task record size", app.TaskRecords.sizeBytes, bytes)
			userBytes[app.User] += bytes
			clusterBytes += bytes
		}
	}
	c.checkCount("cluster", "task record size", c.recordSizes.clusterBytes, clusterBytes)
	c.checkCount("cluster", "count of users with task records", c.recordSizes.userBytes.Len(), len(userBytes))
	for _, user := range slices.Sorted(maps.Keys(userBytes)) {
		c.checkCount("user "+user, "task record size", getOrZero(&c.recordSizes.userBytes, user), userBytes[user])
	}
}

func (c *checker) checkTaskBlock(app *App, block taskBlock) {
	parsedBytes := 0
	for _, row := range block.allRows() {
		parsedBytes += len(row)
		if node := decodeRow(row).Node; c.Node(node) == nil {
			c.failf("%s: a task record refers to unknown node %d", app.ID, node)
		}
	}
	c.checkCount(app.ID.String(), "size of a task block's rows", len(block.rows), parsedBytes)
}
