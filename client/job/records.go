package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// inputsFileName is the file from which a detached job's master reads its inputs.
const inputsFileName = ".bobbin-inputs.gz"

// buildTaskArray returns the task array of j, which must be valid. If the inputs cannot be stored,
// inputsErr says why, and the array has only the indexes.
func (j *Job) buildTaskArray() (array *spec.TaskArray, inputsErr error) {
	array = &spec.TaskArray{}
	for _, r := range j.getIndexes() {
		array.IndexBounds = append(array.IndexBounds, uint32(r.First), uint32(r.Last))
	}
	if err := j.storeInputs(array); err != nil {
		return array, err
	}
	// The whole Job is encoded, so that a rerun also has the fields that are added later.
	storedJob := *j
	storedJob.Only = nil
	// A rerun is detached, so it could not have the standard input of an interactive task.
	if definition, err := json.Marshal(storedJob); err == nil && len(definition) <= spec.MaxDefinitionBytes && !j.Task.Interactive {
		array.Definition = definition
	}
	return array, nil
}

// storeInputs puts j.Inputs in array. A detached job, and so a rerun, sends them as one more of the
// app's files, so they must fit beside the others.
func (j *Job) storeInputs(array *spec.TaskArray) error {
	if slices.ContainsFunc(j.Inputs, func(input string) bool { return strings.Contains(input, "\n") }) {
		return errors.New("an input contains a newline")
	}
	inputs, chunks := api.CompressInputs(j.Inputs)
	totalBytes := len(inputs)
	for _, file := range j.App.Files {
		totalBytes += len(file.Content)
	}
	if totalBytes > spec.MaxFileBytes || len(chunks) > spec.MaxInputChunks {
		return fmt.Errorf("the inputs and files together exceed %d MiB after compression", spec.MaxFileBytes>>20)
	}
	array.Inputs, array.InputChunks = inputs, chunks
	return nil
}

// markFailedTasks tells the cluster which tasks have failed for good since the last call. The marks
// are queued before the next checkpoint, so a later master that does not repeat them has no need to.
func (s *jobState) markFailedTasks(master *client.Master) {
	for _, index := range s.unmarkedFailures {
		_ = master.MarkTaskFailed(uint32(index)) // if the session has ended, Pool.Next returns the cause
	}
	s.unmarkedFailures = s.unmarkedFailures[:0]
}
