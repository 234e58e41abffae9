package recovery_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// rotateAuthority completes a rotation without --force. It updates the users' files in configPaths.
func rotateAuthority(t *testing.T, cluster *deploytest.Cluster, directory deploy.ClusterDirectory, configPaths ...string) {
	t.Helper()
	cluster.MustRun(t, "cluster", "rotate", "start", "--config", directory.ClientFile())
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		for _, path := range configPaths {
			cluster.Run(t, "app", "list", "--config", path)
		}
		result := cluster.Run(t, "cluster", "rotate", "finish", "--config", directory.ClientFile())
		require.Zero(collect, result.Code, result.Stderr)
	})
}

func TestRecoverAndRestoreAfterRotation(t *testing.T) {
	t.Parallel()
	cluster, directory := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)}), t.TempDir()
	joinPath := func(name string) string { return filepath.Join(directory, name) }
	copyConfig := func(sourcePath, targetPath string) {
		content, err := os.ReadFile(sourcePath)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(targetPath, content, 0o600))
	}
	ann, bob, outdatedDirectory := joinPath("ann"), joinPath("bob"), deploy.ClusterDirectory(t.TempDir())
	cluster.MustRun(t, "user", "add", "ann", "--out", ann)
	cluster.MustRun(t, "user", "add", "bob", "--out", bob)
	copyConfig(ann, joinPath("retired-ann"))
	copyConfig(cluster.AuthorityFile(), outdatedDirectory.AuthorityFile())
	cluster.MustRun(t, "cluster", "backup", joinPath("before-rotation"))
	rotateAuthority(t, cluster, cluster.ClusterDirectory, ann, bob)
	cluster.MustRun(t, "cluster", "backup", joinPath("after-rotation"))

	_, followers := getLeaderAndFollowers(t, cluster)
	cluster.Process(followers[0]).Kill()
	require.Contains(t, cluster.Run(t, "cluster", "recover", "--dir", cluster.Dir(followers[0])).Stderr, "the cluster has a quorum")
	killServers(cluster)

	restored := deploy.ClusterDirectory(joinPath("restored"))
	result := cluster.Run(t, "cluster", "restore", joinPath("after-rotation"), "--dir", string(restored), "--authority", string(outdatedDirectory))
	require.Contains(t, result.Stderr, "was retired before the backup")

	// This backup does not record the retirement, but the cluster directory does.
	cluster.MustRun(t, "cluster", "restore", joinPath("before-rotation"), "--dir", string(restored), "--authority", string(cluster.ClusterDirectory))
	for _, name := range cluster.Servers {
		startUnmanagedServer(t, restored.Dir(name))
	}
	config, err := identity.Load(restored.ClientFile())
	require.NoError(t, err)
	admin, err := client.Dial(config, client.Options{CallTimeout: deploytest.Timeout})
	require.NoError(t, err)
	defer admin.Close()
	waitForNodes(t, admin, []string{"agent-1"}, nil)
	admin.Close() // it cannot save a certificate, so it would block the next rotation

	confirmAnn := deploytest.ParseConfirmCommand(t, cluster.Run(t, "app", "list", "--config", ann).Stderr)
	cluster.MustRun(t, append(confirmAnn, "--config", restored.ClientFile())...)
	cluster.MustRun(t, "app", "list", "--config", ann)
	require.Contains(t, cluster.Run(t, "app", "list", "--config", joinPath("retired-ann")).Stderr, "has been retired")

	// A suspended certificate delays a rotation only while its name has no other. The administrator's
	// was replaced by the restore.
	cluster.MustRun(t, "cluster", "rotate", "start", "--config", restored.ClientFile())
	require.Regexp(t, "On the old authority.*user ann, user bob", cluster.MustRun(t, "cluster", "rotate", "status", "--config", restored.ClientFile()))
	cluster.MustRun(t, "user", "add", "bob", "--out", joinPath("new-bob"), "--config", restored.ClientFile())
	rotateAuthority(t, cluster, restored, ann)
	for _, path := range []string{ann, joinPath("new-bob")} {
		cluster.MustRun(t, "app", "list", "--config", path)
	}
}
