package raftnode

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestLargeEntriesTriggerCompactionAndFollowerCatchesUp(t *testing.T) {
	c := newTestCluster(t, 3)
	follower := c.pickFollower()
	c.crashNode(follower)
	const fileBytes = 2 << 20
	const appCount = 6 * snapshotThresholdBytes / fileBytes
	for i := range uint64(appCount) {
		c.commitCommand(newSubmitCommand(fmt.Sprint(i), fileBytes))
		c.commitCommand(&record.Command{Op: &record.Command_End{End: &record.End{App: i + 1, State: spec.AppState_APP_STATE_KILLED}}})
	}
	c.waitUntil(func(t *assert.CollectT) {
		for _, node := range c.nodes {
			firstIndex, err := node.store.FirstIndex()
			require.NoError(t, err)
			require.Greater(t, firstIndex, uint64(10), "the log exceeded snapshotThresholdBytes, but was not compacted")
		}
	})
	require.NoError(t, c.startNode(follower))
	require.NotNil(t, c.waitForConvergence().App(appCount))

	for name := range c.dirs {
		c.crashNode(name)
	}
	for name := range c.dirs {
		require.NoError(t, c.startNode(name))
	}
	require.NotNil(t, c.waitForConvergence().App(appCount))
}
