package agent

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// newOfflineOptions returns the options of an agent whose cluster is unreachable.
func newOfflineOptions(t *testing.T, principal identity.Identity) Options {
	t.Helper()
	authority, err := identity.NewAuthority()
	require.NoError(t, err)
	credential, err := authority.Issue(principal)
	require.NoError(t, err)
	options := DefaultOptions()
	options.Config, options.Dir, options.Dev = filepath.Join(t.TempDir(), "agent.yaml"), t.TempDir(), true
	config := identity.Config{Servers: []identity.Member{{Name: "server-1", Address: "127.0.0.1:0"}}, Credential: credential}
	require.NoError(t, config.Save(options.Config))
	return options
}

var node1Identity = identity.Identity{Role: identity.Agent, Name: "node-1"}

// A lineWriter sends each log line to the channel.
type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestRunWaitsForUnreachableCluster(t *testing.T) {
	t.Parallel()
	options, log := newOfflineOptions(t, node1Identity), make(lineWriter, 100)
	options.Dir = filepath.Join(options.Dir, strings.Repeat("long", 40))
	options.Log = hclog.New(&hclog.LoggerOptions{Output: log})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	runErr := make(chan error)
	go func() { runErr <- Run(ctx, options) }()
	for line := ""; !strings.Contains(line, "waiting for the cluster"); {
		select {
		case line = <-log:
		case err := <-runErr:
			require.FailNow(t, "Run returned instead of waiting for the cluster", err)
		}
	}
	require.ErrorContains(t, Run(ctx, options), "in use by a running agent")
	cancel()
	require.NoError(t, <-runErr)
}

func TestRunRequiresMatchingAgentCertificate(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, Run(t.Context(), newOfflineOptions(t, identity.Identity{Role: identity.Admin, Name: "ann"})), "belongs to admin ann")
	wildcard := newOfflineOptions(t, identity.Identity{Role: identity.Agent, Name: "gpu-*"})
	wildcard.Name = "cpu-1"
	require.ErrorContains(t, Run(t.Context(), wildcard), `does not cover a node named "cpu-1"`)
}

func TestRunRejectsInvalidDirectoryWithoutModifyingIt(t *testing.T) {
	t.Parallel()
	for expected, file := range map[string][2]string{
		"run a newer bobbin":        {stateFile, `{"format": 2, "id": {}}`},
		"is corrupt":                {stateFile, `{"form`},
		"another cluster":           {stateFile, `{"format": 1, "id": "A", "owner": {"cluster": "00", "node": "node-1"}}`},
		"is not an agent directory": {"cache", "unrelated file"},
	} {
		options := newOfflineOptions(t, node1Identity)
		require.NoError(t, os.WriteFile(filepath.Join(options.Dir, file[0]), []byte(file[1]), 0o600))
		require.ErrorContains(t, Run(t.Context(), options), expected)
		entries, err := os.ReadDir(options.Dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1)
		text, err := fs.ReadFile(os.DirFS(options.Dir), file[0])
		require.NoError(t, err)
		assert.Equal(t, file[1], string(text))
	}
}

// The test data is an agent directory from an earlier boot, with one exited task and one that was
// still running.
func TestAgentOpensFormat1Directory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(o *Options) { require.NoError(t, os.CopyFS(o.Dir, os.DirFS("testdata/format-1"))) })
	exited, running := client.TaskID{App: 1, Container: 1, Number: 1}, client.TaskID{App: 1, Container: 2, Number: 1}
	assert.Equal(t, "exited with 3", f.waitForExit(exited).Describe())
	assert.Equal(t, "failed\n", f.readOutput(exited))
	assert.Equal(t, spec.Exit_CAUSE_LOST, f.waitForExit(running).Cause)
}
