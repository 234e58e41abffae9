package spec

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

const (
	// CapabilityWorkingDirectory is the capability of a node that honors Task.WorkingDirectory.
	CapabilityWorkingDirectory = "cwd"
	// CapabilityInteractive is the capability of a node that honors Task.Interactive and Task.Terminal.
	CapabilityInteractive = "interactive"
)

// ListImpliedCapabilities returns the capabilities that t must list, because a node without them would
// ignore one of its fields.
func (t *Task) ListImpliedCapabilities() (names []string) {
	if t.WorkingDirectory != "" {
		names = append(names, CapabilityWorkingDirectory)
	}
	if t.Interactive {
		names = append(names, CapabilityInteractive)
	}
	return names
}

// checkOptions validates the task's working directory and input.
func (t *Task) checkOptions() error {
	if reason := describeInvalidText(t.WorkingDirectory); reason != "" {
		return fmt.Errorf("the working directory %.80q %s", t.WorkingDirectory, reason)
	}
	if t.WorkingDirectory != "" && !strings.HasPrefix(t.WorkingDirectory, "/") {
		return fmt.Errorf("the working directory %.80q must be an absolute path", t.WorkingDirectory)
	}
	if t.Terminal != nil && !t.Interactive {
		return errors.New("a task with a terminal must be interactive")
	}
	if missing := FindMissingCapability(t.Capabilities, t.ListImpliedCapabilities()); missing != "" {
		return fmt.Errorf("the task must list the capability %s, because it uses that feature", missing)
	}
	return t.Terminal.Check()
}

// Check validates the size, which may be nil.
func (s *WindowSize) Check() error {
	if s == nil {
		return nil
	}
	if max(s.Rows, s.Columns) > math.MaxUint16 {
		return fmt.Errorf("a terminal has at most %d rows and columns, not %d by %d", math.MaxUint16, s.Rows, s.Columns)
	}
	return checkNoUnknownFields(s)
}
