package drill

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

// The leader is not actually partitioned, which simulates one that keeps serving during a partition.
func TestPartitionedLeaderThatServesRequestsIsDetected(t *testing.T) {
	t.Parallel()
	d := &drill{cluster: deploytest.Start(t, localcluster.Options{Queues: newQueueConfig(), Relayed: true}).Cluster}
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		require.NoError(collect, d.attachPinnedClient(t.Context()))
		d.pinnedClient.startCalls()
		time.Sleep(200 * time.Millisecond)
		require.NoError(collect, d.stopPinnedClient(t.Context(), nil))
		check, err := d.checkPinnedClient(t.Context())
		require.NoError(collect, err)
		assert.Subset(collect, check.Problems, []string{
			"it confirmed 1 updates and granted 0 containers",
			"it responded to a read with status OK",
			"an ask that was sent only to it still exists after the partition",
		})
	})
}
