package recovery_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestRestoreUsesLastKnownServers(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	_, followers := getLeaderAndFollowers(t, cluster)
	cluster.MustRun(t, "cluster", "add", "added=127.0.0.1:9")
	// Neither the removal nor the backup updates a file in the cluster directory.
	remoteConfig := cluster.NewConfigFile(t, identity.Identity{Role: identity.Admin, Name: "remote"})
	cluster.Client.Close()
	cluster.MustRun(t, "cluster", "remove", followers[0], "--config", remoteConfig)
	backup := filepath.Join(t.TempDir(), "backup")
	cluster.MustRun(t, "cluster", "backup", backup, "--config", remoteConfig)

	var result struct{ Servers []struct{ Name string } }
	restored := deploy.ClusterDirectory(filepath.Join(t.TempDir(), "restored"))
	output := cluster.MustRun(t, "cluster", "restore", backup, "--dir", string(restored), "--authority", string(cluster.ClusterDirectory), "-o", "json")
	require.NoError(t, json.Unmarshal([]byte(output), &result))
	require.Len(t, result.Servers, 3)
	require.DirExists(t, restored.Dir("added"))
	require.NoDirExists(t, restored.Dir(followers[0]))
}
