package logstore

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
)

// writeTestSnapshot stores a snapshot of an empty state with three voters, and returns its ID.
func writeTestSnapshot(t *testing.T, store *Store) string {
	t.Helper()
	snapshots, err := store.OpenSnapshots(hclog.NewNullLogger())
	require.NoError(t, err)
	configuration := raft.Configuration{Servers: []raft.Server{
		{ID: "s0", Address: "host0:1"}, {ID: "s1", Address: "host1:1"}, {ID: "s2", Address: "host2:1"},
	}}
	_, addressCodec := raft.NewInmemTransport("")
	const index, term = 1, 99
	sink, err := snapshots.Create(raft.SnapshotVersionMax, index, term, configuration, index, addressCodec)
	require.NoError(t, err)
	require.NoError(t, fsm.New().Save(sink))
	require.NoError(t, sink.Close())
	return sink.ID()
}

func TestEveryBitOfSnapshotMetadataIsVerified(t *testing.T) {
	store := createTestStore(t)
	path := filepath.Join(store.snapshotDir(), writeTestSnapshot(t, store), "meta.json")
	expected, err := readLatestMeta(store.snapshotDir())
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	for bit := range 8 * len(content) {
		corrupt := slices.Clone(content)
		corrupt[bit/8] ^= 1 << (bit % 8)
		require.NoError(t, os.WriteFile(path, corrupt, 0o600))
		if actual, err := readLatestMeta(store.snapshotDir()); err == nil {
			actual.Peers = expected.Peers // Raft writes this deprecated field but does not use it.
			require.Equal(t, expected, actual, "%s", corrupt)
		}
	}
}
