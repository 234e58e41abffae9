package raftnode

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

func TestMajorityThatReturnsAfterRecoveryKeepsRunning(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.waitForConvergence()
	c.crashNode("s0")
	c.commitCommand(newSubmitCommand("", 0))
	c.crashNode("s1")
	c.crashNode("s2")
	_, err := Recover(c.dirs["s0"], Member{"s0", "s0"}, fsm.Revocations{}, func([]Member, uint64) error { return nil })
	require.NoError(t, err)
	for _, name := range []string{"s0", "s1", "s2"} {
		require.NoError(t, c.startNode(name))
	}
	recovered := c.nodes["s0"]
	delete(c.nodes, "s0")
	t.Cleanup(func() { _ = recovered.Close() })
	// A version 1 server exits, and advises deleting its log, if a peer with its cluster ID rejects it.
	require.NotEqual(t, testClusterID, recovered.ClusterID())

	for _, node := range c.nodes {
		err := node.transport.ExchangeHandshakes(t.Context(), transport.Peer{Name: "s0", Address: "s0"})
		require.ErrorContains(t, err, "Keep the data directory")
		require.NoError(t, node.ctx.Err())
	}
	c.commitCommand(newSubmitCommand("", 0))
	require.Equal(t, 2, c.waitForConvergence().Root().AppCount)
}

func TestRemovalDetector(t *testing.T) {
	voters := []Member{{Name: "self"}, {Name: "a"}, {Name: "b"}}
	fromA, fromB, start := &transport.RemovedError{Reporter: "a"}, &transport.RemovedError{Reporter: "b"}, time.Now()
	for name, test := range map[string]struct {
		results                                 map[string]error
		stopsImmediately, stopsAfterGracePeriod bool
	}{
		"no report":                     {map[string]error{"a": syscall.ECONNREFUSED, "b": syscall.ECONNREFUSED}, false, false},
		"one report against a quorum":   {map[string]error{"a": fromA, "b": nil}, false, false},
		"one report, and no quorum":     {map[string]error{"a": fromA, "b": syscall.ECONNREFUSED}, false, true},
		"reports that exclude a quorum": {map[string]error{"a": fromA, "b": fromB}, true, true},
	} {
		var detector removalDetector
		require.Equal(t, test.stopsImmediately, detector.check(voters, test.results, start) != nil, name)
		require.Equal(t, test.stopsAfterGracePeriod, detector.check(voters, test.results, start.Add(removalGracePeriod)) != nil, name)
	}
}
