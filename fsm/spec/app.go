package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// MasterKey is the ask key of a master that the cluster runs.
const MasterKey = "master"

// Ended reports whether the state is final.
func (s AppState) Ended() bool {
	return s == AppState_APP_STATE_SUCCEEDED || s == AppState_APP_STATE_FAILED || s == AppState_APP_STATE_KILLED
}

// Check validates the app, independently of the cluster's state.
func (a *App) Check() error {
	if a == nil {
		return errors.New("the app is missing")
	}
	if err := errors.Join(checkNoUnknownFields(a), checkNoUnknownFields(a.Master), checkNoUnknownFields(a.Files...),
		CheckText("the app's name", a.Name)); err != nil {
		return err
	}
	if err := errors.Join(CheckText("the app's kind", a.Kind), checkTags(a.Tags), a.checkDependencies()); err != nil {
		return err
	}
	if reason := describeInvalidText(a.Queue); reason != "" {
		return fmt.Errorf("the queue's path, %.80q, %s", a.Queue, reason)
	}
	if a.Master != nil {
		if err := errors.Join(checkContainerSize(a.Master.Resources), a.Master.Task.Check(),
			checkPlacementNames("avoided nodes", a.Master.Avoid), checkLabels(a.Master.Require)); err != nil {
			return fmt.Errorf("master: %w", err)
		}
		if err := a.Master.checkOverhead(); err != nil {
			return fmt.Errorf("master: %w", err)
		}
		if a.Master.Task.KeepContainer {
			return errors.New("master: keep_container cannot be set, because a master's container ends when the master exits")
		}
	}
	return checkFiles(a.Files)
}

func checkFiles(files []*File) error {
	if len(files) > MaxFiles {
		return newLimitError("files", len(files), MaxFiles)
	}
	size := 0
	for i, f := range files {
		if err := CheckText("a file's name", f.GetName()); err != nil {
			return err
		}
		if !fs.ValidPath(f.GetName()) || f.Name == "." {
			return fmt.Errorf("file name %q must be a relative path inside the task's directory, with no empty, . or .. elements", f.GetName())
		}
		for _, other := range files[:i] {
			if strings.HasPrefix(f.Name+"/", other.Name+"/") || strings.HasPrefix(other.Name, f.Name+"/") {
				return fmt.Errorf("files %q and %q would overwrite each other", other.Name, f.Name)
			}
		}
		size += len(f.Content)
	}
	if size > MaxFileBytes {
		return newLimitError("bytes in files", size, MaxFileBytes)
	}
	return nil
}

// Check validates the ask, independently of the cluster's state.
func (a *Ask) Check() error {
	if a.GetKey() == "" {
		return errors.New("an ask must have a key")
	}
	if err := CheckText("an ask's key", a.Key); err != nil {
		return err
	}
	if err := errors.Join(checkNoUnknownFields(a), a.checkFields()); err != nil {
		return fmt.Errorf("ask %q: %w", a.Key, err)
	}
	return nil
}

func (a *Ask) checkFields() error {
	if a.Total > MaxAskTotal {
		return fmt.Errorf("total %d exceeds the limit of %d", a.Total, uint64(MaxAskTotal))
	}
	if a.Resources == nil {
		if !a.EqualVT(&Ask{Key: a.Key, Total: a.Total}) {
			return errors.New("only the total can be set without resources")
		}
		return nil
	}
	if a.Task != nil {
		if err := a.Task.Check(); err != nil {
			return err
		}
	}
	return errors.Join(
		checkContainerSize(a.Resources),
		checkPlacementNames("preferred nodes", a.Prefer),
		checkPlacementNames("preferred racks", a.PreferRacks),
		checkPlacementNames("avoided nodes", a.Avoid),
		checkLabels(a.Require),
		checkCapabilities(a.Capabilities),
		CheckDuration("locality wait", a.GetLocalityWaitMs()),
		CheckDuration("the time limit", a.TimeLimitMs),
	)
}

func checkContainerSize(r *Resources) error {
	if err := r.Check(); err != nil {
		return err
	}
	if r.Vector().IsZero() {
		return errors.New("a container must request a nonzero amount of cpu, memory or another resource")
	}
	return nil
}

func checkPlacementNames(subject string, names []string) error {
	if len(names) > MaxPlacementNames {
		return newLimitError(subject, len(names), MaxPlacementNames)
	}
	for _, name := range names {
		if err := CheckText("one of the "+subject, name); err != nil {
			return err
		}
	}
	return nil
}

// CheckDuration returns an error unless ms is between 0 and MaxDurationMs. subject names the value in
// the error.
func CheckDuration(subject string, ms int64) error {
	if ms < 0 || ms > MaxDurationMs {
		return fmt.Errorf("%s must be between 0 and 366 days", subject)
	}
	return nil
}

// Check validates the task's command, environment, name and timeout.
func (t *Task) Check() error {
	if len(t.GetCommand()) == 0 || t.Command[0] == "" {
		return errors.New("a task must have a command")
	}
	if size := t.SizeVT(); size > MaxTaskBytes {
		return newLimitError("bytes in the command and environment", size, MaxTaskBytes)
	}
	for i, argument := range t.Command {
		if reason := describeInvalidText(argument); reason != "" {
			return fmt.Errorf("element %d of the command, %.80q, %s", i+1, argument, reason)
		}
	}
	if len(t.Env) > 0 {
		for _, name := range slices.Sorted(maps.Keys(t.Env)) {
			if name == "" || strings.Contains(name, "=") || describeInvalidText(name) != "" {
				return fmt.Errorf("%.80q is not a valid environment variable name", name)
			}
			if reason := describeInvalidText(t.Env[name]); reason != "" {
				return fmt.Errorf("the value of %.80q %s", name, reason)
			}
		}
	}
	return errors.Join(checkNoUnknownFields(t), CheckText("the task's name", t.Name), CheckDuration("timeout", t.TimeoutMs), checkCapabilities(t.Capabilities), t.checkOptions())
}

// describeInvalidText returns the reason that text cannot be passed to a process, or "" if it can.
func describeInvalidText(text string) string {
	switch {
	case !utf8.ValidString(text):
		return "is not valid UTF-8"
	case strings.ContainsRune(text, 0):
		return "contains a NUL byte"
	}
	return ""
}

// Check validates the update, independently of the cluster's state.
func (u *Update) Check() error {
	if u == nil {
		return errors.New("the update is missing")
	}
	if size := u.SizeVT(); size > MaxUpdateBytes {
		return newLimitError("bytes in one update", size, MaxUpdateBytes)
	}
	if len(u.Checkpoint) > MaxCheckpointBytes {
		return newLimitError("bytes in a checkpoint", len(u.Checkpoint), MaxCheckpointBytes)
	}
	if len(u.FailedTasks) > MaxFailedTasksPerUpdate {
		return newLimitError("failed tasks in one update", len(u.FailedTasks), MaxFailedTasksPerUpdate)
	}
	if message := u.Finish.GetMessage(); !utf8.ValidString(message) {
		return fmt.Errorf("the app's finish message, %.80q, is not valid UTF-8", message)
	}
	for _, ask := range u.Asks {
		if err := ask.Check(); err != nil {
			return err
		}
	}
	for _, start := range u.Starts {
		if err := start.GetTask().Check(); err != nil {
			return err
		}
	}
	return errors.Join(checkNoUnknownFields(u), checkNoUnknownFields(u.Starts...), checkNoUnknownFields(u.Finish), u.Status.Check())
}

func checkTags(tags []string) error {
	if len(tags) > MaxTags {
		return newLimitError("tags", len(tags), MaxTags)
	}
	for _, tag := range tags {
		if err := CheckText("a tag", tag); err != nil {
			return err
		}
	}
	return nil
}
