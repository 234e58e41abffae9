package raftnode

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"
)

// A stalledTransfer is an InstallSnapshot RPC whose sender has stopped partway through the body.
type stalledTransfer struct {
	writer    *io.PipeWriter
	remainder []byte
	result    chan error
}

// startStalledTransfer sends a snapshot of the leader's state to follower, except for its last byte.
func (c *testCluster) startStalledTransfer(leader, follower string) stalledTransfer {
	c.Helper()
	node := c.nodes[leader]
	future := node.raft.Snapshot()
	require.NoError(c, future.Error())
	meta, source, err := future.Open()
	require.NoError(c, err)
	defer func() { _ = source.Close() }()
	var body bytes.Buffer
	_, err = body.ReadFrom(source)
	require.NoError(c, err)

	request := &raft.InstallSnapshotRequest{
		ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader), Addr: []byte(leader), Term: node.raft.CurrentTerm(),
		SnapshotVersion: meta.Version, LastLogIndex: meta.Index, LastLogTerm: meta.Term, Size: meta.Size,
		Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex,
	}
	reader, writer := io.Pipe()
	c.Cleanup(func() { _ = writer.Close() })
	result := make(chan error, 1)
	go func() {
		err := node.transport.InstallSnapshot(raft.ServerID(follower), raft.ServerAddress(follower), request, &raft.InstallSnapshotResponse{}, reader)
		_ = reader.CloseWithError(err)
		result <- err
	}()
	_, err = writer.Write(body.Next(body.Len() - 1))
	require.NoError(c, err)
	return stalledTransfer{writer, body.Bytes(), result}
}

// finish sends the rest of the body, and returns the result of the RPC.
func (s stalledTransfer) finish() error {
	_, _ = s.writer.Write(s.remainder) // a failure is also the RPC's result
	_ = s.writer.Close()
	return <-s.result
}

// commitLargeApps makes the snapshot larger than the sender's buffer, so that the request is flushed,
// and extends the sender's deadline, which is proportional to the size.
func (c *testCluster) commitLargeApps() {
	c.Helper()
	for range 16 {
		c.commitCommand(newSubmitCommand("", 256<<10))
	}
}

func TestLeaderThatFreezesWhileSendingSnapshotIsReplaced(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.commitLargeApps()
	leader, _ := c.waitForLeader()
	c.startStalledTransfer(leader, c.pickFollower())
	c.freezeNode(leader)
	c.commitCommand(newSubmitCommand("", 0)) // requires the vote and the acknowledgment of both followers
	c.waitForConvergence()
}

func TestSlowSnapshotTransferCompletesUnlessSuperseded(t *testing.T) {
	t.Parallel()
	c := newTestCluster(t, 3)
	c.commitLargeApps()
	leader, _ := c.waitForLeader()
	follower := c.pickFollower()
	first := c.startStalledTransfer(leader, follower)
	c.waitForConvergence() // the follower still applies entries
	second := c.startStalledTransfer(leader, follower)
	time.Sleep(2 * electionTimeout)
	require.NoError(t, second.finish())
	require.ErrorContains(t, first.finish(), "superseded")
	c.waitForConvergence()
}
