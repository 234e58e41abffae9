package recovery_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

// A rollback saves a cluster's state, and returns a function that replaces the cluster with one that
// starts from that state, and in which the user eve is revoked.
type rollback func(*testing.T, *deploytest.Cluster) (finish func())

func rollBackToBackup(t *testing.T, cluster *deploytest.Cluster) func() {
	t.Helper()
	backup := filepath.Join(t.TempDir(), "backup")
	cluster.MustRun(t, "cluster", "backup", backup)
	return func() {
		killServers(cluster)
		restored := deploy.ClusterDirectory(filepath.Join(t.TempDir(), "restored"))
		cluster.MustRun(t, "cluster", "restore", backup, "--dir", string(restored), "--authority", string(cluster.ClusterDirectory), "--revoke-user", "eve")
		for _, name := range cluster.Servers {
			startUnmanagedServer(t, restored.Dir(name))
		}
		cluster.ConfirmClient(t)
		assert.Regexp(t, `admin +admin`, cluster.MustRun(t, "user", "list", "--config", restored.ClientFile()))
	}
}

func rollBackToFollower(t *testing.T, cluster *deploytest.Cluster) func() {
	t.Helper()
	cluster.MustRun(t, "cluster", "verify") // waits for every follower
	_, followers := getLeaderAndFollowers(t, cluster)
	cluster.Process(followers[0]).Kill()
	return func() {
		killServers(cluster)
		cluster.MustRun(t, "cluster", "recover", "--dir", cluster.Dir(followers[0]), "--revoke-user", "eve")
		require.NoError(t, cluster.Start(followers[0]))
		cluster.ConfirmClient(t)
	}
}

func killServers(cluster *deploytest.Cluster) {
	for _, name := range cluster.Servers {
		cluster.Process(name).Kill()
	}
}

func TestRollbackDoesNotUndoRevocations(t *testing.T) {
	t.Parallel()
	for name, saveState := range map[string]rollback{"restore": rollBackToBackup, "recover": rollBackToFollower} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testRollbackDoesNotUndoRevocations(t, saveState)
		})
	}
}

func testRollbackDoesNotUndoRevocations(t *testing.T, saveState rollback) {
	t.Helper()
	cluster, directory := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(2)}), t.TempDir()
	addUser := func(fileName string, args ...string) string {
		path := filepath.Join(directory, fileName)
		cluster.MustRun(t, append([]string{"user", "add", "--out", path}, args...)...)
		return path
	}
	requireRejected := func(configPath, expectedError string) string {
		t.Helper()
		result := cluster.Run(t, "app", "list", "--config", configPath)
		require.Contains(t, result.Stderr, expectedError)
		return result.Stderr
	}
	oldAnn, bob, eve := addUser("old-ann", "ann"), addUser("bob", "bob"), addUser("eve", "eve")
	finishRollback := saveState(t, cluster)

	cluster.MustRun(t, "user", "revoke", "ann")
	newAnn, olga := addUser("new-ann", "ann", "--group", "data"), addUser("olga", "olga", "--admin")
	cluster.MustRun(t, "node", "revoke", "agent-2")
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { require.False(collect, cluster.Process("agent-2").IsRunning()) })
	finishRollback()

	requireRejected(eve, "has been revoked")
	assert.Regexp(t, `ann +suspended`, cluster.MustRun(t, "user", "list"))
	confirmOldAnn := deploytest.ParseConfirmCommand(t, requireRejected(oldAnn, "is suspended"))
	confirmNewAnn := deploytest.ParseConfirmCommand(t, requireRejected(newAnn, "is suspended"))
	confirmOlga := deploytest.ParseConfirmCommand(t, requireRejected(olga, "is suspended"))
	assert.Contains(t, cluster.Run(t, append(confirmOlga, "--config", olga)...).Stderr, "is suspended")
	assert.Regexp(t, confirmOldAnn[3]+` +revoked`, cluster.MustRun(t, "user", "pending"))
	assert.Contains(t, cluster.Run(t, confirmOldAnn...).Stderr, "was revoked before")
	assert.Contains(t, cluster.Run(t, "user", "confirm", "bob", confirmOlga[3]).Stderr, "no suspended certificate")

	cluster.MustRun(t, confirmNewAnn...)
	cluster.MustRun(t, confirmOlga...)
	assert.Regexp(t, `(?s)ann +user +data.*bob +suspended.*olga +admin`, cluster.MustRun(t, "user", "list", "--config", olga))
	cluster.MustRun(t, "app", "list", "--config", newAnn)
	requireRejected(oldAnn, "has been revoked")
	cluster.MustRun(t, "user", "revoke", "ann")
	requireRejected(newAnn, "has been revoked")

	// A new certificate is valid at once, and does not reinstate the old one.
	cluster.MustRun(t, "app", "list", "--config", addUser("new-bob", "bob"))
	requireRejected(bob, "is suspended")

	require.NoError(t, cluster.Start("agent-2"))
	waitForNodes(t, cluster.Client, []string{"agent-1"}, []string{"agent-2"})
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		log, _ := cluster.ReadLog("agent-2")
		require.Contains(collect, log, "`bobbin node confirm 'agent-2' ")
	})
	var confirmed []struct{ Name string }
	require.NoError(t, json.Unmarshal([]byte(cluster.MustRun(t, "node", "confirm", "--all", "-o", "json")), &confirmed))
	assert.Equal(t, []struct{ Name string }{{"agent-2"}}, confirmed)
	waitForNodes(t, cluster.Client, []string{"agent-1", "agent-2"}, nil)
	cluster.MustRun(t, "cluster", "verify")
}

func waitForNodes(t *testing.T, c *client.Client, expectedConnected, expectedPending []string) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		var connected, pending []string
		for node, err := range c.ListNodes(t.Context()) {
			require.NoError(collect, err)
			if node.Connected {
				connected = append(connected, node.Node.Name)
			}
		}
		for certificate, err := range c.ListPendingCertificates(t.Context(), true) {
			require.NoError(collect, err)
			pending = append(pending, certificate.Name)
		}
		require.Equal(collect, expectedConnected, connected)
		require.Equal(collect, expectedPending, pending)
	})
}

func TestSecondRollbackDoesNotMistakeFirstForRevocation(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	server, _ := getLeaderAndFollowers(t, cluster)
	laptop, desktop := filepath.Join(t.TempDir(), "laptop"), filepath.Join(t.TempDir(), "desktop")
	for _, path := range []string{laptop, desktop} {
		cluster.MustRun(t, "user", "add", "ann", "--out", path)
		killServers(cluster)
		cluster.MustRun(t, "cluster", "recover", "--dir", cluster.Dir(server))
		require.NoError(t, cluster.Start(server))
		deploytest.WaitUntil(t, func(collect *assert.CollectT) { require.Zero(collect, cluster.Run(t, "app", "list").Code) })
	}
	// The first recovery gave the second certificate a higher epoch.
	for _, path := range []string{desktop, laptop} {
		cluster.MustRun(t, deploytest.ParseConfirmCommand(t, cluster.Run(t, "app", "list", "--config", path).Stderr)...)
		cluster.MustRun(t, "app", "list", "--config", path)
	}
}
