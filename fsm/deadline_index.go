package fsm

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// A deadlineIndex tracks the live containers that have a deadline. It ignores all others, so they
// cost it nothing. The zero value is empty.
type deadlineIndex struct {
	containerCount int
	timers         *btree.BTreeG[deadlineTimer] // one for each that is not stopping; nil until first used
}

// A deadlineTimer expires when a container's time limit notice is due or, after that, at its deadline.
type deadlineTimer struct {
	expiry    Time
	container ContainerID
}

func newDeadlineTimer(c *Container) deadlineTimer {
	return deadlineTimer{cmp.Or(c.noticeAt, c.Deadline), c.ID}
}

func (t deadlineTimer) isBefore(other deadlineTimer) bool {
	return t.expiry < other.expiry || t.expiry == other.expiry && t.container < other.container
}

func (c *Container) hasDeadlineTimer() bool { return c.Deadline != Never && !c.Ended && !c.Stopping() }

func (x *deadlineIndex) add(c *Container) {
	if c.Deadline != Never {
		x.containerCount++
		x.setTimer(c)
	}
}

func (x *deadlineIndex) remove(c *Container) {
	if c.Deadline != Never {
		x.containerCount--
		x.cancelTimer(c)
	}
}

func (x *deadlineIndex) setTimer(c *Container) {
	if !c.hasDeadlineTimer() {
		return
	}
	if x.timers == nil {
		x.timers = btree.NewBTreeGOptions(deadlineTimer.isBefore, btree.Options{NoLocks: true})
	}
	x.timers.Set(newDeadlineTimer(c))
}

// cancelTimer must be called before any change to c that affects its timer.
func (x *deadlineIndex) cancelTimer(c *Container) {
	if c.hasDeadlineTimer() {
		x.timers.Delete(newDeadlineTimer(c))
	}
}

// allTimers yields the timers in order of expiry.
func (x *deadlineIndex) allTimers() iter.Seq[deadlineTimer] {
	return func(yield func(deadlineTimer) bool) {
		if x.timers != nil {
			x.timers.Scan(yield)
		}
	}
}

// nextExpiry returns the earliest expiry of a timer, or Never.
func (x *deadlineIndex) nextExpiry() Time {
	if x.containerCount > 0 && x.timers != nil {
		if timer, ok := x.timers.Min(); ok {
			return timer.expiry
		}
	}
	return Never
}

func (x *deadlineIndex) clone() deadlineIndex {
	if x.timers == nil {
		return *x
	}
	return deadlineIndex{x.containerCount, x.timers.Copy()}
}
