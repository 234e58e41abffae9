package ratelimit

import "github.com/bobbin-sched/bobbin/rpc/internal/auth"

// ListCallers returns the caller of each open call.
func (l *Limiter) ListCallers() (callers []auth.Caller) {
	for usage := range l.Usages {
		usage.mu.Lock()
		for call := range usage.openCalls {
			callers = append(callers, call.caller)
		}
		usage.mu.Unlock()
	}
	return callers
}
