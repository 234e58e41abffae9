package queueimport

import (
	"cmp"
	"math"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// lifetimes holds a queue's effective application lifetimes in YARN, in seconds. 0 means none.
type lifetimes struct {
	defaultSeconds, maxSeconds int64
	defaultSource              *setting // the nearest default that is set on the queue or an ancestor, or nil
}

// readLifetimes converts the application lifetimes of q's subtree to time limits. No container outlives
// its app, so these stop only containers that YARN would have stopped. parent and inherited are the
// effective values of q's parent in YARN and in Bobbin.
func (r capacityReader) readLifetimes(q *queue, parent lifetimes, inherited spec.TimeLimits) {
	effective := r.resolveLifetimes(q, parent)
	if q != r.root { // which cannot have limits
		defaultMs, maxMs := toTimeLimitMs(effective.defaultSeconds), toTimeLimitMs(effective.maxSeconds)
		if maxMs != inherited.MaxMs {
			q.MaxTimeLimitMs = &maxMs
		}
		// A parent's default is left to its children if they would not inherit it in YARN.
		if (q.isLeaf() || maxMs != 0) && q.ResolveTimeLimits(inherited).Apply(0) != defaultMs {
			q.DefaultTimeLimitMs = &defaultMs
		}
	}
	for _, child := range q.children {
		r.readLifetimes(child, effective, q.ResolveTimeLimits(inherited))
	}
}

// resolveLifetimes follows Hadoop's QueueAppLifetimeAndLimitSettings.
func (r capacityReader) resolveLifetimes(q *queue, parent lifetimes) lifetimes {
	effective := parent
	if seconds, s := r.readLifetime(q, "maximum-application-lifetime", "max_time_limit"); s != nil {
		effective.maxSeconds = seconds
	}
	switch seconds, s := r.readLifetime(q, "default-application-lifetime", "default_time_limit"); {
	case s != nil:
		if q != r.root && effective.maxSeconds != 0 && seconds > effective.maxSeconds {
			r.rejectValue(s, "at most the queue's maximum-application-lifetime")
		}
		effective.defaultSeconds, effective.defaultSource = seconds, s
	case parent.defaultSource == nil:
		effective.defaultSeconds = 0
	default:
		if effective.defaultSeconds = min(parent.defaultSeconds, effective.maxSeconds); effective.maxSeconds == 0 && parent.defaultSeconds != 0 {
			r.addNote(Ignored, parent.defaultSource, "In YARN, a queue with no maximum-application-lifetime does not inherit a default, so such queues get no default_time_limit.")
		}
	}
	effective.defaultSeconds = cmp.Or(effective.defaultSeconds, effective.maxSeconds)
	return effective
}

// readLifetime returns the lifetime that q sets under key, and its setting. The setting is nil if q
// inherits the lifetime.
func (r capacityReader) readLifetime(q *queue, key, queueFileKey string) (seconds int64, _ *setting) {
	s := r.getQueueSetting(q, key)
	n := r.readNumber(s, -1)
	seconds = int64(min(max(n, 0), math.MaxInt32))
	switch {
	case n != math.Trunc(n):
		r.rejectValue(s, "a whole number of seconds")
	case n < 0:
		return 0, nil
	case toTimeLimitMs(seconds) != 0:
		r.addNote(Changed, s, "Converted to %s, which limits each container from its grant. YARN limits the whole app from its submission, "+
			"but in Bobbin an app and its master can run for longer.", queueFileKey)
	case seconds != 0:
		r.addNote(Dropped, s, "A time limit can be at most 366 days.")
	}
	return seconds, s
}

// toTimeLimitMs converts a lifetime to a time limit. One that is too long to express becomes none.
func toTimeLimitMs(seconds int64) int64 {
	if seconds*1000 > spec.MaxDurationMs {
		return 0
	}
	return seconds * 1000
}
