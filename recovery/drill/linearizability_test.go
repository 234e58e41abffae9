package drill

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// staleAppsClient counts the Get responses in which an app is no longer in its initial queue. If
// injectStale is set, it reports the initial queue in them instead, as a stale server would.
type staleAppsClient struct {
	api.AppsClient
	injectStale bool
	movedCount  atomic.Uint64
}

func (c *staleAppsClient) Get(ctx context.Context, request *api.GetAppRequest, options ...grpc.CallOption) (*api.AppDetail, error) {
	const initialQueue = "root." + workQueue
	app, err := c.AppsClient.Get(ctx, request, options...)
	if err == nil && app.Info.Queue != initialQueue {
		if c.movedCount.Add(1); c.injectStale {
			app.Info.Queue = initialQueue
		}
	}
	return app, err
}

func TestInjectedStaleReadIsDetected(t *testing.T) {
	t.Parallel()
	d := &drill{cluster: deploytest.Start(t, localcluster.Options{Queues: newQueueConfig()}).Cluster, checkTimeout: deploytest.Timeout}
	realApps := d.cluster.Client.Apps
	runCheck := func(injectStale bool) []string {
		apps := &staleAppsClient{AppsClient: realApps, injectStale: injectStale}
		d.cluster.Client.Apps = apps
		check, err := d.checkLinearizabilityDuring(t.Context(), func() error {
			// Wait for several, because a concurrent write could make a single stale read legal.
			return loadgen.WaitForCount(t.Context(), apps.movedCount.Load, 12, "reads have followed a move")
		})
		require.NoError(t, err)
		return check.Problems
	}
	assert.Empty(t, runCheck(false))
	problems := runCheck(true)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0], "no linearization is consistent with a read that returned queue root.work")
}

// unavailableAppsClient fails every Move once isUnavailable is set.
type unavailableAppsClient struct {
	api.AppsClient
	isUnavailable atomic.Bool
}

func (c *unavailableAppsClient) Move(ctx context.Context, request *api.MoveRequest, options ...grpc.CallOption) (*api.MoveResponse, error) {
	if c.isUnavailable.Load() {
		return nil, status.Error(codes.Unavailable, "injected")
	}
	return c.AppsClient.Move(ctx, request, options...)
}

// Writes with an unknown outcome are always linearizable, so only their count can fail the check.
func TestHistoryWithoutAnswersIsRejected(t *testing.T) {
	t.Parallel()
	d := &drill{cluster: deploytest.Start(t, localcluster.Options{Queues: newQueueConfig()}).Cluster, checkTimeout: deploytest.Timeout}
	apps := &unavailableAppsClient{AppsClient: d.cluster.Client.Apps}
	d.cluster.Client.Apps = apps
	check, err := d.checkLinearizabilityDuring(t.Context(), func() error {
		apps.isUnavailable.Store(true)
		d.checkTimeout = 200 * time.Millisecond
		return nil
	})
	require.NoError(t, err)
	require.Len(t, check.Problems, 1)
	assert.Contains(t, check.Problems[0], "after the fault: ")
	assert.Contains(t, check.Problems[0], "0 moves were answered, expected at least 2")
}
