package spec

import (
	"cmp"
	"fmt"
)

// CapabilityTimeLimit is the capability of a node whose bobbin binary, as the master of a detached
// job, applies the job's time limit. That of the first release would ignore it.
const CapabilityTimeLimit = "time-limit"

// TimeLimits are a queue's effective default_time_limit and max_time_limit. 0 means none.
type TimeLimits struct{ DefaultMs, MaxMs int64 }

// ResolveTimeLimits returns q's time limits, given those of its parent.
func (q *Queue) ResolveTimeLimits(parent TimeLimits) TimeLimits {
	return TimeLimits{*cmp.Or(q.DefaultTimeLimitMs, &parent.DefaultMs), *cmp.Or(q.MaxTimeLimitMs, &parent.MaxMs)}
}

// Apply returns the time limit of a container whose ask specifies requestedMs. For both, 0 means none.
func (l TimeLimits) Apply(requestedMs int64) int64 {
	limitMs := cmp.Or(requestedMs, l.DefaultMs, l.MaxMs)
	if l.MaxMs != 0 {
		return min(limitMs, l.MaxMs)
	}
	return limitMs
}

// Check returns an error if requestedMs exceeds the maximum of the queue at queuePath.
func (l TimeLimits) Check(requestedMs int64, queuePath string) error {
	if l.MaxMs == 0 || requestedMs <= l.MaxMs {
		return nil
	}
	return fmt.Errorf("the time limit of %s exceeds the max_time_limit of %s in queue %s; lower the time limit, or use another queue",
		FormatDuration(requestedMs), FormatDuration(l.MaxMs), queuePath)
}

// checkDefaultTimeLimits rejects a queue that sets a default above its effective maximum. An inherited
// default is capped instead, so that a child can lower the maximum alone.
func checkDefaultTimeLimits(queues []*Queue, parentPath string, parent TimeLimits) error {
	for _, q := range queues {
		path, limits := parentPath+"."+q.Name, q.ResolveTimeLimits(parent)
		if limits.MaxMs != 0 && q.GetDefaultTimeLimitMs() > limits.MaxMs {
			return &ConfigError{Queue: q, Key: "default_time_limit", Err: fmt.Errorf("queue %.300s: its default_time_limit of %s exceeds its max_time_limit of %s",
				path, FormatDuration(limits.DefaultMs), FormatDuration(limits.MaxMs))}
		}
		if err := checkDefaultTimeLimits(q.Queues, path, limits); err != nil {
			return err
		}
	}
	return nil
}
