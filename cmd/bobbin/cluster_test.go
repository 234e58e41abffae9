package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

func TestClusterInitPrintsQuotedAbsolutePaths(t *testing.T) {
	t.Parallel()
	directory, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	cmd := deploytest.NewCommand(t, "cluster", "init", "--dir=my cluster", "--server=s1=127.0.0.1:7400", "--agent=n1,n2")
	cmd.Dir = directory
	stdout := deploytest.RunToCompletion(t, cmd).Stdout
	for _, expectedCommand := range []string{
		"bobbin server --dir '" + directory + "/my cluster/s1'",
		"bobbin agent --config '" + directory + "/my cluster/agents/n2.yaml' --dir /var/lib/bobbin-agent-n2",
		"export BOBBIN_CONFIG='" + directory + "/my cluster/client.yaml'",
	} {
		assert.Contains(t, stdout, expectedCommand)
	}
}

func TestConcurrentVerificationsSucceed(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	var verifications errgroup.Group
	for range 8 {
		verifications.Go(func() error {
			_, err := cluster.Client.Verify(t.Context())
			return err
		})
	}
	require.NoError(t, verifications.Wait())
}
