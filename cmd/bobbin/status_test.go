package main

import (
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

type statusOutput struct {
	Leader  string
	Servers []struct {
		Name         string
		Healthy      bool
		AppliedIndex uint64 `json:"applied_index"`
	}
	Counters jsonObject
}

// waitForHealth polls "bobbin status" until there is a leader and exactly unhealthyServers are
// unhealthy, and returns that status.
func waitForHealth(t *testing.T, cluster *deploytest.Cluster, unhealthyServers ...string) (status statusOutput) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		result := cluster.Run(t, "status", "-o", "json")
		require.Zero(collect, result.Code, result.Stderr)
		status = decodeJSON[statusOutput](collect, result.Stdout)
		require.Len(collect, status.Servers, len(cluster.Servers))
		for _, server := range status.Servers {
			assert.Equal(collect, !slices.Contains(unhealthyServers, server.Name), server.Healthy, server.Name)
		}
	})
	return status
}

func TestStatusAndVerifyReportServerFailures(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	requireJSONFields(t, `{"verified": true}`, decodeJSON[jsonObject](t, cluster.MustRun(t, "cluster", "verify", "-o", "json")))
	status := waitForHealth(t, cluster)
	requireJSONFields(t, `{"granted": 0, "completed": 0, "preempted": 0, "lost": 0}`, status.Counters)
	assert.Positive(t, status.Servers[0].AppliedIndex)

	frozen := cluster.Process(status.Leader)
	frozen.Freeze()
	assert.NotEqual(t, frozen.Name, waitForHealth(t, cluster, frozen.Name).Leader)
	frozen.Kill()

	shortTimeoutClient, err := client.Dial(cluster.Config, client.Options{CallTimeout: 200 * time.Millisecond})
	require.NoError(t, err)
	defer shortTimeoutClient.Close()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		_, err := shortTimeoutClient.Verify(t.Context())
		assert.ErrorContains(collect, err, frozen.Name+": did not answer")
	})
	require.NoError(t, cluster.Start(frozen.Name))
	assert.Contains(t, cluster.MustRun(t, "cluster", "verify"), "Verified", "verify must wait for a restarting server")

	// The survivor must be a follower, because a leader could still respond before it steps down.
	survivor := cluster.Servers[(slices.Index(cluster.Servers, waitForHealth(t, cluster).Leader)+1)%len(cluster.Servers)]
	for _, name := range cluster.Servers {
		if name != survivor {
			cluster.Process(name).Kill()
		}
	}
	result := cluster.Run(t, "status", "-o", "json")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "quorum")
	status = decodeJSON[statusOutput](t, result.Stdout)
	assert.Empty(t, status.Leader)
	assert.Empty(t, status.Counters, "counters must be omitted when there is no leader")
	for _, server := range status.Servers {
		assert.False(t, server.Healthy, server.Name)
	}
}

func TestErrorsIdentifyForeignCertificateAndResourcesInUse(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})

	authority, err := identity.NewAuthority()
	require.NoError(t, err)
	foreignConfig, path := cluster.Config, filepath.Join(t.TempDir(), "foreign.yaml")
	foreignConfig.Credential, err = authority.Issue(identity.Identity{Role: identity.Admin, Name: "ann"})
	require.NoError(t, err)
	require.NoError(t, foreignConfig.Save(path))
	result := cluster.Run(t, "--config", path, "app", "list")
	requireFailure(t, result, "belongs to another cluster")
	assert.NotContains(t, result.Stderr, "waiting")

	dataDirectory := cluster.Dir(cluster.Servers[0])
	requireFailure(t, cluster.Run(t, "server", "--dir", dataDirectory), dataDirectory+" is in use")

	cluster.Process(cluster.Servers[0]).Kill()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	requireFailure(t, cluster.Run(t, "server", "--dir", dataDirectory, "--listen", listener.Addr().String()), "in use")
}
