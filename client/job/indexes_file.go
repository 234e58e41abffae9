package job

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// indexesEnv holds the path of the file with Job.Only, if that is not in jobEnv.
	indexesEnv = "BOBBIN_JOB_INDEXES"
	// maxInlineRanges keeps jobEnv well below Linux's limit of 128 KiB for one variable.
	maxInlineRanges = 2000
	// masterBytesPerRange estimates the memory that the master needs to parse and copy a range.
	masterBytesPerRange = 128
)

// needsIndexesFile reports whether j.Only is too large for the environment of a detached job's master,
// as it can be in a rerun after scattered failures.
func (j *Job) needsIndexesFile() bool { return len(j.Only) > maxInlineRanges }

// addIndexesFile makes app's master read indexes from a file.
func addIndexesFile(app *spec.App, indexes Indexes) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	// Writes to a bytes.Buffer cannot fail.
	_, _ = writer.Write([]byte(indexes.String()))
	_ = writer.Close()
	file := &spec.File{Name: ".bobbin-indexes.gz", Content: compressed.Bytes(), ForMaster: true}
	app.Files = append(app.Files, file)
	master := app.Master
	master.Task.Env[indexesEnv] = file.Name
	// An older master would ignore the file, and run every task.
	master.Task.Capabilities = append(master.Task.Capabilities, spec.CapabilityIndexesFile)
	master.Resources.Memory += int64(len(indexes)) * masterBytesPerRange >> 20 << 20 // rounded down to whole MiB
}

// loadIndexesFile sets j.Only from the file that addIndexesFile added, if there is one.
func (j *Job) loadIndexesFile() error {
	path := os.Getenv(indexesEnv)
	if path == "" {
		return nil
	}
	lines, err := readCompressedInputs(path)
	if err == nil {
		j.Only, err = ParseIndexes(lines[0])
	}
	if err != nil {
		return fmt.Errorf("cannot read the job's indexes: %w", err)
	}
	return nil
}
