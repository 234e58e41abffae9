package runcmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// selectTasks applies --each and --only to jobSpec, and validates --failed.
func (f *runFlags) selectTasks(jobSpec *job.Job) (err error) {
	isSet := f.flagSet.Changed
	switch {
	case isSet("each") && isSet("tasks"):
		return errors.New("--each cannot be used with -n, because it runs one task per line; --parallel limits the number of concurrent tasks")
	case f.failedInputsPath != "" && !isSet("each"):
		return errors.New("--failed requires --each; without it, rerun tasks by passing the indexes in the summary to --only")
	case f.failedInputsPath != "" && f.detach:
		return errors.New("--failed cannot be used with --detach; `bobbin app rerun APP` reruns the tasks that did not succeed")
	}
	if isSet("only") {
		if jobSpec.Only, err = job.ParseIndexes(f.onlyIndexes); err != nil {
			return fmt.Errorf("--only: %w", err)
		}
	}
	if isSet("each") {
		if jobSpec.Inputs, err = readInputs(f.inputsPath); err != nil {
			return fmt.Errorf("--each %s: %w", f.inputsPath, err)
		}
		jobSpec.Tasks = len(jobSpec.Inputs)
	}
	if f.failedInputsPath != "" {
		return checkFailedInputsPath(f.failedInputsPath)
	}
	return nil
}

// readInputs reads the input lines from the file at path, or from standard input if path is "-".
func readInputs(path string) ([]string, error) {
	if path == "-" {
		return job.ReadInputs(os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller adds the path
	}
	defer func() { _ = file.Close() }()
	return job.ReadInputs(file)
}

// warnIfInputsAreLocalPaths prints a warning if the first input is a relative path that exists
// locally and is not sent with --file. A task's working directory would not contain it.
func warnIfInputsAreLocalPaths(w io.Writer, jobSpec *job.Job) {
	if len(jobSpec.Inputs) == 0 || filepath.IsAbs(jobSpec.Inputs[0]) || jobSpec.Task.WorkingDirectory != "" {
		return
	}
	firstPath := filepath.Clean(jobSpec.Inputs[0])
	isSent := slices.ContainsFunc(jobSpec.App.Files, func(file *spec.File) bool { return strings.HasPrefix(firstPath+"/", file.Name+"/") })
	if _, err := os.Stat(firstPath); err == nil && !isSent {
		fmt.Fprintf(w, "bobbin: %q is relative to the current directory, but each task starts in an empty one; use `--cwd .` or absolute paths, on storage that the nodes share\n", jobSpec.Inputs[0])
	}
}

// checkFailedInputsPath checks, before the job runs, that writeFailedInputs can write to path.
func checkFailedInputsPath(path string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--failed %s is not a regular file", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("--failed %s cannot be written: %w", path, errors.Unwrap(err))
	}
	return file.Cleanup()
}

// writeFailedInputs writes to path the input lines of the tasks that have not succeeded, including
// those that --only leaves out. summary is nil before the job has run. The file is replaced
// atomically, because path may also be the --each file.
func writeFailedInputs(path string, jobSpec *job.Job, summary *job.Summary) error {
	var lines []byte
	for index, input := range jobSpec.Inputs {
		if isSelected := len(jobSpec.Only) == 0 || jobSpec.Only.Contains(index); summary == nil || !isSelected || summary.Rerun.Contains(index) {
			lines = append(append(lines, input...), '\n')
		}
	}
	if err := renameio.WriteFile(path, lines, 0o666); err != nil {
		return fmt.Errorf("--failed %s cannot be written: %w", path, err)
	}
	return nil
}
