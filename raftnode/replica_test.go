package raftnode

import (
	"cmp"
	"context"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

func TestEntryWithNewerVersionHaltsReplica(t *testing.T) {
	c := newTestCluster(t, 1)
	c.commitCommand(newSubmitCommand("", 0))
	data, err := logstore.EncodeWithChecksum(&record.Entry{Version: fsm.MaxSupportedVersion + 1})
	require.NoError(t, err)
	c.nodes["s0"].raft.Apply(data, 0)
	for range 2 { // before and after a restart
		require.ErrorContains(t, c.waitForFatalError("s0"), "upgrade this server")
		require.NoError(t, c.startNode("s0"))
	}
}

func TestReplicaOutOfSequenceHalts(t *testing.T) {
	for name, test := range map[string]struct {
		entry      *record.Entry
		expectHalt bool
	}{
		"next":                       {&record.Entry{Version: fsm.Version2, Term: 2, Seq: 11}, false},
		"planned in an earlier term": {&record.Entry{Version: fsm.Version2, Term: 1, Seq: 20}, false},
		"after one skipped entry":    {&record.Entry{Version: fsm.Version2, Term: 2, Seq: 12}, true},
		"repeated":                   {&record.Entry{Version: fsm.Version2, Term: 2, Seq: 10}, true},
		"version 1, pipelined after a rejected entry": {&record.Entry{Version: fsm.Version1, Term: 2, Seq: 12}, false},
		"version 1, after two skipped entries":        {&record.Entry{Version: fsm.Version1, Term: 2, Seq: 13}, true},
	} {
		var fatalErr error
		r := newReplica(hclog.NewNullLogger(), func(fsm.Changes) {}, func(err error) { fatalErr = err })
		r.state.Seq = 10
		data, err := logstore.EncodeWithChecksum(test.entry)
		require.NoError(t, err)
		raftFSM{r}.Apply(&raft.Log{Index: 30, Term: 2, Data: data})
		require.Equal(t, test.expectHalt, fatalErr != nil, name)
	}
}

func TestLeaderThatSkippedLastEntryStopsBeforeProposing(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.waitForConvergence()
	leader, _ := c.waitForLeader()
	follower := c.pickFollower()
	node := c.nodes[follower]
	before := node.CloneState()
	c.commitCommand(newSubmitCommand("", 0))
	c.waitForConvergence()
	node.stateMu.Lock()
	node.state = before
	node.stateMu.Unlock()

	// No entry reveals the gap before the election, unless the leader's next comparison is due.
	c.nodes[leader].raft.LeadershipTransferToServer(raft.ServerID(follower), raft.ServerAddress(follower))
	c.waitUntil(func(t *assert.CollectT) {
		require.Error(t, cmp.Or(node.ctx.Err(), c.nodes[leader].ctx.Err()))
	})
	require.ErrorContains(t, context.Cause(node.ctx), "out of sequence")
	c.crashNode(follower)
	c.commitCommand(newSubmitCommand("", 0))
	require.Equal(t, 2, c.waitForConvergence().Root().AppCount)
}
