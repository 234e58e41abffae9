package raftnode

import (
	"fmt"
	"os"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// Every release must start from testdata/format-1, which has a snapshot followed by log entries. Add
// a directory for each new format, and never change an existing one.
func TestNodeStartsFromFormat1Directory(t *testing.T) {
	c := newFormat1Cluster(t)
	require.NoError(t, c.startNode("s0"))
	state := c.waitForConvergence()
	require.NoError(t, state.Check())
	require.Equal(t, fsm.Counters{Granted: 81, Completed: 41, Failed: 14, Released: 13, Preempted: 1, Lost: 7}, state.Root().Counters)
}

// Every release must replay the same snapshot and log to the same state, or
// replicas diverge during a rolling upgrade. Raft is not started, so no entry is
// appended. Never update expectedDigest.
func TestFormat1DirectoryReplaysToPinnedDigest(t *testing.T) {
	const expectedDigest = "1f428d1216fd658d93ad83cc9c7f102c0c49f5099acfa0f4e7b90d162c6c711d"
	directory := t.TempDir()
	require.NoError(t, os.CopyFS(directory, os.DirFS("testdata/format-1")))
	reportError := func(err error) { t.Error(err) }
	store, err := logstore.Open(directory, reportError)
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()

	replayed := newReplica(hclog.NewNullLogger(), func(fsm.Changes) {}, reportError)
	_, err = replayLog(store, raftFSM{replayed})
	require.NoError(t, err)

	const snapshotIndex uint64 = 29
	state := replayed.CloneState()
	require.Greater(t, state.Index, snapshotIndex, "no log entry after the snapshot was applied")
	require.Equal(t, expectedDigest, fmt.Sprintf("%x", state.Digest()))
}
