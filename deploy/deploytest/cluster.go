package deploytest

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Cluster is a local cluster that is stopped when its test ends. Its methods take the calling
// test, so that subtests can share one Cluster.
type Cluster struct{ *localcluster.Cluster }

// DefaultAgents returns n agents with the default resources.
func DefaultAgents(n int) []localcluster.Agent { return make([]localcluster.Agent, n) }

// Start launches a cluster and waits until it is ready. It sets options.Binary and, if empty,
// options.Dir. A data race in any process fails the test, and a failed test prints the tail of each
// log.
func Start(tb testing.TB, options localcluster.Options) *Cluster {
	tb.Helper()
	options.Binary, options.Env = BinaryPath(tb), append(slices.Clip(options.Env), raceEnv)
	if options.Dir == "" {
		options.Dir = tb.TempDir()
	}
	cluster, err := localcluster.Launch(tb.Context(), options)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		assert.NoError(tb, cluster.Stop())
		for _, name := range cluster.Names() {
			log, err := cluster.ReadLog(name)
			assert.NoError(tb, err)
			checkForRace(tb, name, log)
			if tb.Failed() {
				tb.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-6000):])
			}
		}
	})
	return &Cluster{cluster}
}

// NewCommand returns an unstarted bobbin command that runs as the cluster's administrator.
func (c *Cluster) NewCommand(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := NewCommand(tb, args...)
	cmd.Env = append(cmd.Env, client.ConfigEnv+"="+c.ClientFile())
	return cmd
}

// Run runs a bobbin command to completion as the cluster's administrator.
func (c *Cluster) Run(tb testing.TB, args ...string) Result {
	tb.Helper()
	return RunToCompletion(tb, c.NewCommand(tb, args...))
}

// MustRun is like Run, but requires exit code 0. It returns stdout.
func (c *Cluster) MustRun(tb testing.TB, args ...string) string {
	tb.Helper()
	result := c.Run(tb, args...)
	require.Zero(tb, result.Code, "bobbin %q:\n%s%s", args, result.Stdout, result.Stderr)
	return result.Stdout
}

// NewConfigFile issues a configuration for id, and returns its path.
func (c *Cluster) NewConfigFile(tb testing.TB, id identity.Identity) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "config.yaml")
	require.NoError(tb, c.IssueConfigFile(id, path))
	return path
}

// Dial returns a client that authenticates as id, and is closed when the test ends.
func (c *Cluster) Dial(tb testing.TB, id identity.Identity) *client.Client {
	tb.Helper()
	config, err := c.IssueConfig(id)
	require.NoError(tb, err)
	conn, err := client.Dial(config, client.Options{CallTimeout: Timeout})
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	return conn
}

// KillLeader sends SIGKILL to the leader and returns its name. It stays down until Restart.
func (c *Cluster) KillLeader(tb testing.TB) string {
	tb.Helper()
	leader, err := c.FindLeader(tb.Context())
	require.NoError(tb, err)
	leader.Kill()
	return leader.Name
}

// Restart starts every process that is not running, and waits until the cluster is ready.
func (c *Cluster) Restart(tb testing.TB) {
	tb.Helper()
	require.NoError(tb, c.Start(c.Names()...))
	require.NoError(tb, c.WaitUntilReady(tb.Context()))
}
