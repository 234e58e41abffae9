package recovery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestPauseCausesNoElection(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{})
	describeLeader := func() *api.ServerInfo {
		_, err := cluster.Client.Cluster.Status(t.Context(), &api.StatusRequest{}) // waits for a commit
		require.NoError(t, err)
		info, err := cluster.Client.Cluster.Describe(t.Context(), &api.DescribeRequest{})
		require.NoError(t, err)
		return info
	}
	pause := func(duration time.Duration, names ...string) {
		for _, name := range names {
			cluster.Process(name).Freeze()
			defer cluster.Process(name).Thaw()
		}
		time.Sleep(duration)
	}
	// An overloaded machine can lengthen a pause, so one successful attempt is enough.
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		before := describeLeader()
		for range 3 {
			pause(420*time.Millisecond, before.Name)
			require.Equal(collect, before.Term, describeLeader().Term, "after a pause of the leader")
		}
		pause(time.Second, cluster.Servers...)
		require.Equal(collect, before.Term, describeLeader().Term, "after a pause of every server")
	})
}
