package agent

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
)

// A healthCheck names one condition that a node must meet to take new containers.
type healthCheck string

const (
	supervisorCheck healthCheck = "supervisor"
	executableCheck healthCheck = "executable"
	diskCheck       healthCheck = "disk"
	scriptCheck     healthCheck = "script"
)

// nodeHealth combines the results of the node's health checks. It is safe for concurrent use.
type nodeHealth struct {
	log hclog.Logger

	mu       sync.Mutex
	failures map[healthCheck]string
	onChange func(reason string) // nil until subscribe
}

func newNodeHealth(log hclog.Logger) *nodeHealth {
	return &nodeHealth{log: log, failures: map[healthCheck]string{}}
}

// subscribe calls onChange with the reason that the node is unhealthy, or "" if it is healthy, now
// and whenever that changes.
func (h *nodeHealth) subscribe(onChange func(reason string)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.onChange = onChange
	onChange(h.getReasonLocked())
}

// setResult records that check has failed with err, or has passed if err is nil.
func (h *nodeHealth) setResult(check healthCheck, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch failure, wasFailing := h.failures[check]; {
	case err == nil && wasFailing:
		delete(h.failures, check)
		h.log.Info("a health check passes again", "check", check)
	case err != nil && err.Error() != failure:
		h.failures[check] = err.Error()
		h.log.Error("a health check fails, so the node takes no new containers", "check", check, "error", err)
	default:
		return
	}
	if h.onChange != nil {
		h.onChange(h.getReasonLocked())
	}
}

// listResults returns whether each check is failing.
func (h *nodeHealth) listResults() map[healthCheck]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	isFailing := map[healthCheck]bool{}
	for _, check := range []healthCheck{supervisorCheck, executableCheck, diskCheck, scriptCheck} {
		_, isFailing[check] = h.failures[check]
	}
	return isFailing
}

func (h *nodeHealth) getReasonLocked() string {
	return strings.Join(slices.Sorted(maps.Values(h.failures)), "; ")
}
