// Package wait holds the context-aware waiting primitives that every other package shares: Sleep,
// Poll, Signal for one consumer and Broadcast for many. None of them starts a goroutine.
package wait

import (
	"context"
	"time"
)

// Sleep waits for duration. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Forever is a timeout for Poll that does not expire.
const Forever time.Duration = 1 << 62

// Poll calls attempt, with interval between calls, until it returns nil. If ctx ends, Poll returns
// the cause. If timeout expires, it returns the last error that the timeout itself did not cause.
func Poll(ctx context.Context, interval, timeout time.Duration, attempt func(context.Context) error) error {
	attemptCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lastErr error
	for {
		err := attempt(attemptCtx)
		if err == nil {
			return nil
		}
		if lastErr == nil || attemptCtx.Err() == nil {
			lastErr = err
		}
		if Sleep(attemptCtx, interval) != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return lastErr
		}
	}
}

// A Signal wakes one consumer, which receives from it. Notifications coalesce: any number of calls
// to Notify leave it pending until the next receive.
type Signal chan struct{}

// NewSignal returns a Signal that is not pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify makes s pending. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A Broadcast wakes every goroutine that waits for some state to change, like a sync.Cond that
// works in a select. The mutex that guards the state must be held exclusively for both methods. The
// zero value is ready to use.
type Broadcast struct{ changed chan struct{} }

// Changed returns a channel that the next call to Notify closes.
func (b *Broadcast) Changed() <-chan struct{} {
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

// Notify wakes all current waiters.
func (b *Broadcast) Notify() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
