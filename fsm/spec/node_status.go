package spec

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var capabilityPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)

// NewNodeStatus returns a status in canonical form, which is nil for a healthy node that has no
// capabilities. unhealthyReason may be any text: it is made into one line of at most MaxTextBytes.
func NewNodeStatus(unhealthyReason string, capabilities []string) *NodeStatus {
	if unhealthyReason == "" && len(capabilities) == 0 {
		return nil
	}
	singleLine := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, unhealthyReason)
	return &NodeStatus{
		UnhealthyReason: Truncate(singleLine, MaxTextBytes),
		Capabilities:    slices.Compact(slices.Sorted(slices.Values(capabilities))),
	}
}

// Check validates the status, which may be nil.
func (s *NodeStatus) Check() error {
	return errors.Join(checkNoUnknownFields(s), CheckText("the unhealthy reason", s.GetUnhealthyReason()), checkCapabilities(s.GetCapabilities()), s.GetNetwork().Check())
}

// checkCapabilities accepts names that this release does not know, because a server only compares
// them: an agent can gain a capability without a new cluster version.
func checkCapabilities(names []string) error {
	if len(names) > MaxCapabilities {
		return newLimitError("capabilities", len(names), MaxCapabilities)
	}
	for _, name := range names {
		if !capabilityPattern.MatchString(name) {
			return fmt.Errorf("capability %.80q must be 1 to 32 characters from a-z 0-9 - and must start with a letter", name)
		}
	}
	return nil
}

// FindMissingCapability returns the first of required that is not in available, or "".
func FindMissingCapability(available, required []string) string {
	for _, name := range required {
		if !slices.Contains(available, name) {
			return name
		}
	}
	return ""
}

// RequiredCapabilities returns the capabilities that a node needs to be granted to the ask: its own,
// and those of its task. The caller must not modify the result.
func (a *Ask) RequiredCapabilities() []string {
	if len(a.Capabilities) == 0 {
		return a.Task.GetCapabilities()
	}
	return slices.Concat(a.Capabilities, a.Task.GetCapabilities())
}

// NewMissingCapabilityExit returns the exit of a task that was not started because its node lacks
// capability.
func NewMissingCapabilityExit(nodeName, capability string) *Exit {
	return &Exit{Cause: Exit_CAUSE_NOT_STARTED, Message: fmt.Sprintf(
		"node %s lacks the capability %s; upgrade its agent and supervisor, or list the capability in the ask", nodeName, capability)}
}

// NewLostCapabilityExit returns the exit of a task whose node lost capability after the task was sent.
func NewLostCapabilityExit(capability string) *Exit {
	return NewNodeFaultExit("the node no longer has the capability " + capability)
}
