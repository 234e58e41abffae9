package loadgen

import (
	"context"
	"fmt"
	"time"
)

const (
	// stallTimeout is how long a wait may go without progress before it fails.
	stallTimeout = 30 * time.Second

	minPollInterval, maxPollInterval = 5 * time.Millisecond, 100 * time.Millisecond
)

// WaitUntil polls check until it reports done. It has no overall timeout, unlike wait.Poll: it fails
// only if the progress text does not change for stallTimeout, and includes that text in the error.
func WaitUntil(ctx context.Context, check func() (done bool, progress string)) error {
	var lastProgress string
	for lastChange := time.Now(); ; {
		checkStart := time.Now()
		done, progress := check()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case done:
			return nil
		case progress != lastProgress:
			lastProgress, lastChange = progress, time.Now()
		case time.Since(lastChange) > stallTimeout:
			return fmt.Errorf("no progress for %s: %s", stallTimeout, progress)
		}
		// Back off in proportion to the cost of check, so that polling does not load the cluster.
		time.Sleep(min(max(10*time.Since(checkStart), minPollInterval), maxPollInterval))
	}
}

// WaitForCount waits until count returns at least target. description completes the progress text,
// as in "3 of 5 containers are granted".
func WaitForCount(ctx context.Context, count func() uint64, target uint64, description string) error {
	return WaitUntil(ctx, func() (bool, string) {
		current := count()
		return current >= target, fmt.Sprintf("%d of %d %s", current, target, description)
	})
}
