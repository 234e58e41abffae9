package deploy_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func newClusterSpec(t *testing.T, servers ...string) deploy.ClusterSpec {
	t.Helper()
	cluster := deploy.ClusterSpec{Admin: "root", Agents: []string{"a", "n2"}}
	for _, text := range servers {
		server, err := deploy.ParseServer(text)
		require.NoError(t, err)
		cluster.Servers = append(cluster.Servers, server)
	}
	return cluster
}

func loadIdentity(t *testing.T, path string) (identity.Config, identity.Identity) {
	t.Helper()
	config, err := identity.Load(path)
	require.NoError(t, err)
	id, err := config.Identity()
	require.NoError(t, err)
	return config, id
}

func TestInitWritesPrivateFilesAndDoesNotDistributeCAKey(t *testing.T) {
	clusterDir := deploy.ClusterDirectory(filepath.Join(t.TempDir(), "new", "prod"))
	cluster := newClusterSpec(t, "a=127.0.0.1:7401", "b=localhost:7402", "c=[::1]:7403")
	require.NoError(t, clusterDir.Init(cluster))

	authority, err := identity.Load(clusterDir.AuthorityFile())
	require.NoError(t, err)
	for path, expected := range map[string]string{
		filepath.Join(clusterDir.Dir("a"), "server.yaml"): "server a",
		filepath.Join(clusterDir.Dir("c"), "server.yaml"): "server c",
		clusterDir.AgentFile("a"):                         "agent a",
		clusterDir.ClientFile():                           "admin root",
	} {
		config, id := loadIdentity(t, path)
		assert.Equal(t, expected, id.String())
		assert.Equal(t, cluster.Servers, config.Servers)
		assert.Equal(t, authority.CA, config.CA)
		assert.NotEqual(t, authority.Key, config.Key)
		if assert.Equal(t, id.Role == identity.Server, config.Issuer != nil, path) && config.Issuer != nil {
			assert.NotEqual(t, authority.Key, config.Issuer.Key)
		}
	}
	require.NoError(t, filepath.Walk(string(clusterDir), func(path string, info fs.FileInfo, err error) error {
		// Deeper entries are protected by the mode of their parent directory.
		if err == nil && (path == string(clusterDir) || filepath.Dir(path) == string(clusterDir) || filepath.Ext(path) == ".yaml") {
			assert.Zero(t, info.Mode().Perm()&0o077, path)
		}
		return err
	}))
}

func TestInitDoesNotOverwriteExistingFiles(t *testing.T) {
	for _, name := range []string{"authority.yaml", "client.yaml", "agents", "a"} {
		dir := t.TempDir()
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte("existing content"), 0o600))
		require.ErrorContains(t, deploy.ClusterDirectory(dir).Init(newClusterSpec(t, "a=127.0.0.1:7401")), path+" already exists")
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, "existing content", string(text))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	}
}

func TestInitRejectsInvalidSpecBeforeWriting(t *testing.T) {
	duplicateAgents := newClusterSpec(t, "a=localhost:1")
	duplicateAgents.Agents = []string{"n", "n"}
	for expected, cluster := range map[string]deploy.ClusterSpec{
		"not 0":               newClusterSpec(t),
		"not 2":               newClusterSpec(t, "a=localhost:1", "b=localhost:2"),
		"two servers are":     newClusterSpec(t, "a=localhost:1", "a=localhost:2", "c=localhost:3"),
		"both at localhost:1": newClusterSpec(t, "a=localhost:1", "b=localhost:1", "c=localhost:3"),
		`server name "../a"`:  newClusterSpec(t, "../a=localhost:1"),
		`cannot be named`:     newClusterSpec(t, "agents=localhost:1"),
		"missing port":        newClusterSpec(t, "a=localhost"),
		`port "70000"`:        newClusterSpec(t, "a=localhost:70000"),
		"0.0.0.0:1 has an empty or wildcard host": newClusterSpec(t, "a=0.0.0.0:1"),
		`host name "a b"`:                         newClusterSpec(t, "a=a b:1"),
		"two agents are named":                    duplicateAgents,
	} {
		dir := filepath.Join(t.TempDir(), "new")
		require.ErrorContains(t, deploy.ClusterDirectory(dir).Init(cluster), expected)
		assert.NoDirExists(t, dir)
	}
}

func TestIssueConfigFile(t *testing.T) {
	clusterDir := deploy.ClusterDirectory(t.TempDir())
	ann := identity.Identity{Role: identity.User, Name: "ann", Groups: []string{"data"}}
	require.ErrorContains(t, clusterDir.IssueConfigFile(ann, clusterDir.UserFile("ann")), "bobbin cluster init")

	require.NoError(t, clusterDir.Init(newClusterSpec(t, "a=127.0.0.1:7401")))
	require.NoError(t, clusterDir.IssueConfigFile(ann, clusterDir.UserFile("ann")))
	_, id := loadIdentity(t, clusterDir.UserFile("ann"))
	assert.Equal(t, ann, id)

	require.ErrorContains(t, clusterDir.IssueConfigFile(ann, clusterDir.AuthorityFile()), "already exists")
	require.ErrorContains(t, clusterDir.IssueConfigFile(identity.Identity{Role: identity.Agent, Name: "../x"}, clusterDir.AgentFile("x")), "agent name")
}
