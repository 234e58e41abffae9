package main

import (
	"encoding/json"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/recovery"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestYarnEnvQuotesPathsAndTokenSurvivesFailover(t *testing.T) {
	t.Parallel()
	cluster, directory := deploytest.Start(t, localcluster.Options{Yarn: true}), filepath.Join(t.TempDir(), "it's here")
	assert.Contains(t, cluster.MustRun(t, "yarn", "env", "--dir", directory), `it'"'"'s here/conf'`)
	for _, lifetime := range []string{"0", "721h"} {
		requireFailure(t, cluster.Run(t, "yarn", "env", "--dir", directory, "--lifetime", lifetime), "must be from 1s to 720h")
	}
	_, err := cluster.Client.Yarn.GetToken(t.Context(), &api.GetTokenRequest{LifetimeMs: math.MaxInt64})
	require.ErrorContains(t, err, "lifetime_ms is")

	readSecret := func() []byte {
		state, err := recovery.Backup(t.Context(), cluster.Client, filepath.Join(t.TempDir(), "backup"))
		require.NoError(t, err)
		require.NotEmpty(t, state.TokenKey.GetSecret())
		return state.TokenKey.Secret
	}
	originalSecret := readSecret()
	cluster.KillLeader(t)
	for expectedLifetime, flags := range map[time.Duration][]string{hadoop.DefaultTokenLifetime: nil, 90 * time.Minute: {"--lifetime", "90m"}} {
		var result struct{ Expires time.Time }
		start := time.Now().Truncate(time.Millisecond)
		require.NoError(t, json.Unmarshal([]byte(cluster.MustRun(t, append([]string{"yarn", "env", "--dir", directory, "-o", "json"}, flags...)...)), &result))
		assert.WithinRange(t, result.Expires, start.Add(expectedLifetime), time.Now().Add(expectedLifetime))
	}
	assert.Equal(t, originalSecret, readSecret(), "the new leader must sign tokens with the same key")
}

func TestClusterInitEnablesYarnForServersAndAgents(t *testing.T) {
	t.Parallel()
	directory := deploy.ClusterDirectory(t.TempDir())
	require.Zero(t, deploytest.Run(t, "cluster", "init", "--yarn", "--dir", string(directory), "--server", "s1=127.0.0.1:7400", "--agent", "n1").Code)
	for path, expectedEnabled := range map[string]bool{filepath.Join(directory.Dir("s1"), "server.yaml"): true, directory.AgentFile("n1"): true, directory.ClientFile(): false} {
		config, err := identity.Load(path)
		require.NoError(t, err)
		assert.Equal(t, expectedEnabled, config.Yarn, path)
	}
}
