package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// JobMasterCommand is the bobbin subcommand that is the master of `bobbin run --detach`.
	JobMasterCommand = "run-master"
	// JobEnvPrefix begins the name of each environment variable that configures that master.
	JobEnvPrefix = "BOBBIN_JOB"
	// MaxOverheadMemory is the largest memory limit of a master that is node overhead.
	MaxOverheadMemory = 256 << 20

	// CapabilityGang means that a node's job master restarts a gang as a whole.
	CapabilityGang = "gang"
)

// checkOverhead verifies that a master that is node overhead can run none of the user's code. The
// agent's own executable is first on every task's PATH, and no variable may change how it is loaded.
func (m *Master) checkOverhead() error {
	if !m.Overhead {
		return nil
	}
	prefix := []string{"bobbin", JobMasterCommand, "--"}
	if command := m.Task.Command; len(command) < len(prefix) || !slices.Equal(command[:len(prefix)], prefix) {
		return fmt.Errorf("overhead can be set only if the command begins with %q; any other master must be allocated its resources", strings.Join(prefix, " "))
	}
	if task := m.Task; !task.EqualVT(&Task{Name: task.Name, Command: task.Command, Env: task.Env, Capabilities: task.Capabilities}) {
		return errors.New("overhead can be set only if the task has nothing but a name, a command, an environment and capabilities")
	}
	for name := range m.Task.Env {
		if !strings.HasPrefix(name, JobEnvPrefix) {
			return fmt.Errorf("overhead can be set only if the name of every environment variable begins with %s", JobEnvPrefix)
		}
	}
	if size := m.Resources.Vector(); size.Memory > MaxOverheadMemory || size.CPU != 0 || len(m.Resources.Named) > 0 {
		return fmt.Errorf("overhead can be set only for a master that requests nothing but memory, and at most %d MiB; it requests %s", MaxOverheadMemory>>20, size)
	}
	return nil
}
