package raftnode

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
)

// readSingleFile returns the path and content of the single file in dir that matches pattern.
func readSingleFile(t *testing.T, dir, pattern string) (path string, content []byte) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	content, err = os.ReadFile(paths[0])
	require.NoError(t, err)
	return paths[0], content
}

func TestNewerDirectoryFormatIsRejectedWithoutWriting(t *testing.T) {
	c := newTestCluster(t, 1)
	c.crashNode("s0")
	require.NoError(t, os.WriteFile(filepath.Join(c.dirs["s0"], "format"), []byte("2\n"), 0o600))
	_, before := readSingleFile(t, c.dirs["s0"], "raft.db")
	require.ErrorIs(t, c.startNode("s0"), fsm.ErrTooNew)
	_, after := readSingleFile(t, c.dirs["s0"], "raft.db")
	require.Equal(t, before, after)
}

func TestLockedDirectoryOrMissingLogStopsStartup(t *testing.T) {
	c := newTestCluster(t, 1)
	require.ErrorContains(t, c.startNode("s0"), "is in use by another server")
	c.crashNode("s0")
	require.NoError(t, os.Remove(filepath.Join(c.dirs["s0"], "raft.db")))
	require.ErrorContains(t, c.startNode("s0"), "must not rejoin as the same server")
}

func TestCorruptLogFileStopsStartup(t *testing.T) {
	const pageSize = 4096
	_, original := readSingleFile(t, "testdata/format-1", "raft.db")
	for name, corrupt := range map[string][]byte{
		"empty":           nil,
		"truncated":       original[:3*pageSize],
		"overwritten":     append(slices.Clone(original[:2*pageSize]), bytes.Repeat([]byte{0xa5}, len(original)-2*pageSize)...),
		"not a bolt file": bytes.Repeat([]byte("text"), 5000),
	} {
		c := newFormat1Cluster(t)
		require.NoError(t, os.WriteFile(filepath.Join(c.dirs["s0"], "raft.db"), corrupt, 0o600))
		require.ErrorContains(t, c.startNode("s0"), "replace this one", name)
	}
}

func TestCorruptLogEntryStopsStartup(t *testing.T) {
	c := newTestCluster(t, 1)
	c.commitCommand(newSubmitCommand("original request", 0))
	c.commitCommand(newSubmitCommand("", 0))
	c.crashNode("s0")
	path, content := readSingleFile(t, c.dirs["s0"], "raft.db")
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte("original request"), []byte("modified request")), 0o600))
	require.ErrorContains(t, c.startNode("s0"), "is corrupt: checksum mismatch")
}

func TestCorruptSnapshotStopsStartup(t *testing.T) {
	c := newFormat1Cluster(t)
	path, content := readSingleFile(t, c.dirs["s0"], "snapshots/*/state.bin")
	slices.Reverse(content[100:110])
	require.NoError(t, os.WriteFile(path, content, 0o600))
	require.ErrorContains(t, c.startNode("s0"), "replace this one")
}

func TestCorruptFormat1SnapshotMetadataStopsStartup(t *testing.T) {
	for original, corrupt := range map[string]string{
		`"Index":29`: `"Index":31`, `"Term":2`: `"Term":3`, `"Version":1`: `"Version":0`, `"Size":3823`: `"Size":3822`,
		`"Address":"s0"`: `"Address":"s1"`, `"Suffrage":0`: `"Suffrage":1`, `{"Version"`: `z"Version"`,
	} {
		c := newFormat1Cluster(t)
		path, content := readSingleFile(t, c.dirs["s0"], "snapshots/*/meta.json")
		require.NoError(t, os.WriteFile(path, bytes.Replace(content, []byte(original), []byte(corrupt), 1), 0o600))
		require.ErrorContains(t, c.startNode("s0"), "meta.json", corrupt)
	}
}
