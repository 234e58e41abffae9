package spec

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
)

// The limits of task records. docs/limits.md lists them for users.
const (
	MaxArrayTasks      = 1_000_000_000 // every index is below it
	MaxIndexRanges     = 500_000
	MaxInputChunks     = 1024
	MaxInputChunkBytes = 2 << 20 // after decompression
	MaxDefinitionBytes = 2 << 20

	MaxFailedTasksPerUpdate = 4096

	// These three determine what Apply evicts, so they can change only with the cluster version.
	MaxAppRecordBytes     = 32 << 20
	MaxUserRecordBytes    = 64 << 20
	MaxClusterRecordBytes = 256 << 20
)

// CapabilityIndexesFile means that the node's job master can read its indexes from a file.
const CapabilityIndexesFile = "indexes-file"

// CheckFor validates a as the task array of app. A nil array is valid.
func (a *TaskArray) CheckFor(app *App) error {
	if a == nil {
		return nil
	}
	if err := errors.Join(checkNoUnknownFields(a), checkNoUnknownFields(a.InputChunks...), a.checkIndexes(), a.checkInputs(app)); err != nil {
		return fmt.Errorf("task array: %w", err)
	}
	if len(a.Definition) > MaxDefinitionBytes {
		return newLimitError("bytes in the task array's definition", len(a.Definition), MaxDefinitionBytes)
	}
	return nil
}

func (a *TaskArray) checkIndexes() error {
	bounds := a.IndexBounds
	switch {
	case len(bounds)%2 != 0:
		return fmt.Errorf("index_bounds has %d elements, but needs the first and last index of each range", len(bounds))
	case len(bounds)/2 > MaxIndexRanges:
		return newLimitError("ranges of indexes", len(bounds)/2, MaxIndexRanges)
	case len(bounds) > 0 && bounds[len(bounds)-1] >= MaxArrayTasks:
		return fmt.Errorf("index %d is not below the limit of %d", bounds[len(bounds)-1], MaxArrayTasks)
	}
	for i := 1; i < len(bounds); i++ {
		if startsRange := i%2 == 0; bounds[i] < bounds[i-1] || startsRange && bounds[i] == bounds[i-1] {
			return fmt.Errorf("index_bounds must be ascending ranges that do not overlap, but %d follows %d", bounds[i], bounds[i-1])
		}
	}
	return nil
}

func (a *TaskArray) checkInputs(app *App) error {
	inputs := a.ResolveInputs(app)
	switch {
	case a.InputsFile != "" && (len(a.Inputs) > 0 || len(inputs) == 0):
		return fmt.Errorf("inputs_file %.80q must name one of the app's files, and cannot be combined with inputs", a.InputsFile)
	case len(inputs) > MaxFileBytes:
		return newLimitError("bytes in the inputs", len(inputs), MaxFileBytes)
	case len(a.InputChunks) > MaxInputChunks:
		return newLimitError("input chunks", len(a.InputChunks), MaxInputChunks)
	case len(inputs) > 0 && (len(a.InputChunks) == 0 || a.InputChunks[0].GetFirstIndex() != 0):
		return errors.New("input_chunks must start with the chunk of index 0")
	}
	for i, chunk := range a.InputChunks {
		isOrdered := i == 0 || chunk.GetFirstIndex() > a.InputChunks[i-1].GetFirstIndex() && chunk.GetOffset() > a.InputChunks[i-1].GetOffset()
		if !isOrdered || int(chunk.GetOffset()) >= len(inputs) {
			return fmt.Errorf("input chunk %d is out of order, or starts beyond the %d bytes of inputs", i, len(inputs))
		}
	}
	return nil
}

// ResolveInputs returns a.Inputs, or the content of the file of app that a.InputsFile names.
func (a *TaskArray) ResolveInputs(app *App) []byte {
	if i := slices.IndexFunc(app.GetFiles(), func(file *File) bool { return file.GetName() == a.InputsFile }); i >= 0 {
		return app.Files[i].GetContent()
	}
	return a.Inputs
}

// findRange returns the position in a.IndexBounds of the first range that does not end before index.
func (a *TaskArray) findRange(index uint32) int {
	return 2 * sort.Search(len(a.IndexBounds)/2, func(i int) bool { return a.IndexBounds[2*i+1] >= index })
}

// Contains reports whether index is one of the array's.
func (a *TaskArray) Contains(index uint32) bool {
	i := a.findRange(index)
	return i < len(a.IndexBounds) && a.IndexBounds[i] <= index
}

// IndexesFrom yields the array's indexes that are at least start, in ascending order.
func (a *TaskArray) IndexesFrom(start uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for i := a.findRange(start); i < len(a.IndexBounds); i += 2 {
			for index := max(a.IndexBounds[i], start); index <= a.IndexBounds[i+1]; index++ {
				if !yield(index) {
					return
				}
			}
		}
	}
}
