package supervisor

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// builtInCapabilities names the features that this build's agent and supervisor have beyond those of
// the first release. An older agent or supervisor ignores a field that it does not know, so a feature
// that adds one to a task must add its name here, and to the task's spec.Task.Capabilities.
var builtInCapabilities = []string{capabilityPing, spec.CapabilityFencing, spec.CapabilityTimeLimit, spec.CapabilityWorkingDirectory, spec.CapabilityInteractive, spec.CapabilityIndexesFile}

// agentCapabilities names the features that work with any supervisor.
var agentCapabilities = []string{spec.CapabilityGang}

// SharedCapabilities returns the capabilities that this build has with the supervisor, which may be
// from an earlier or a later release.
func (h *Handshake) SharedCapabilities() []string {
	shared := slices.DeleteFunc(slices.Clone(builtInCapabilities), func(name string) bool { return !slices.Contains(h.Capabilities, name) })
	return append(shared, agentCapabilities...)
}
