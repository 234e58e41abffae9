package recovery_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

func TestRecoverRefusesWhileOtherServersHaveQuorum(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	leader, followers := getLeaderAndFollowers(t, cluster)
	cluster.Process(leader).Kill()
	result := cluster.Run(t, "cluster", "recover", "--dir", cluster.Dir(leader))
	require.Regexp(t, "has a quorum, and its leader is ("+followers[0]+"|"+followers[1]+")", result.Stderr)
	copyPaths, err := filepath.Glob(cluster.Dir(leader) + ".before-recovery-*")
	require.NoError(t, err)
	require.Empty(t, copyPaths)

	require.NoError(t, cluster.Start(leader))
	cluster.MustRun(t, "cluster", "verify")
}
