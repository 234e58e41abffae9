package job

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// cleanupTimeout is how long an interrupted Run waits for its tasks to stop. It is finite because
	// no second signal follows the closing of a terminal.
	cleanupTimeout    = 10 * time.Minute
	killRetryInterval = 100 * time.Millisecond
)

// newCleanupContext returns a context that ends cleanupTimeout after ctx does, for the calls that
// must outlive an interrupt. It acknowledges the interrupt on display, unless the cleanup is immediate.
func newCleanupContext(ctx context.Context, display Display) (_ context.Context, stop func()) {
	cleanupCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	var goroutine sync.WaitGroup
	goroutine.Go(func() {
		select {
		case <-cleanupCtx.Done():
			return
		case <-ctx.Done():
		}
		if wait.Sleep(cleanupCtx, progressInterval) == nil {
			display.ShowNote("stopping the tasks; interrupt again to exit without waiting")
		}
		if wait.Sleep(cleanupCtx, cleanupTimeout) == nil {
			display.ShowNote(fmt.Sprintf("the tasks are not known to have stopped after %v; the cluster stops them after master_expiry", cleanupTimeout))
			cancel(ErrInterrupted)
		}
	})
	return cleanupCtx, func() {
		cancel(nil)
		goroutine.Wait()
	}
}

// killApp kills an app as `bobbin app kill` does, and retries while the cluster is unavailable. It
// returns no error, because the caller's Master.Finish then either ends the app or reports why not.
func killApp(ctx context.Context, c *client.Client, appID uint64) {
	for {
		_, err := c.Apps.Kill(ctx, &api.KillRequest{App: appID})
		if status.Code(err) != codes.Unavailable || wait.Sleep(ctx, killRetryInterval) != nil {
			return
		}
	}
}
