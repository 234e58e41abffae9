package drill

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestLiveDrillTransfersLeadershipAndCleansUp(t *testing.T) {
	t.Parallel()
	config := spec.DefaultConfig()
	config.Queues = append(config.Queues, &spec.Queue{Name: "limited", Max: &spec.Quota{Amounts: map[string]int64{"memory": 1024}}})
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1), Queues: config})
	assertClusterEmpty := func() {
		t.Helper()
		status, err := cluster.Client.Cluster.Status(t.Context(), &api.StatusRequest{})
		require.NoError(t, err)
		assert.Zero(t, status.Apps+status.Containers+status.Reservations)
	}

	var report Report
	require.NoError(t, json.Unmarshal([]byte(cluster.MustRun(t, "drill", "--live", "-o=json")), &report))
	assert.True(t, report.Passed)
	require.Len(t, report.Rounds, 1)
	assert.Positive(t, report.Rounds[0].GapMs)
	assert.NotEqual(t, report.Rounds[0].Before.Leader, report.Rounds[0].After.Leader)
	assertClusterEmpty()

	for expected, args := range map[string][]string{
		"leadership was not transferred, because the drill's ask for 1 MiB would have to wait": {"--live", "--queue=limited"},
		"--fault cannot be used with --live":                                                   {"--live", "--fault=kill-all"},
		"--upgrade-from cannot be used with --live":                                            {"--live", "--upgrade-from=sh"},
		"--queue requires --live":                                                              {"--queue=limited"},
	} {
		result := cluster.Run(t, append([]string{"drill"}, args...)...)
		assert.NotZero(t, result.Code)
		assert.Contains(t, result.Stderr, expected)
	}
	assertClusterEmpty()

	// A frozen agent's node is still ready after the transfer, but cannot reconnect.
	agent := cluster.Process(cluster.Agents[0])
	require.NoError(t, cluster.WaitUntilReady(t.Context()))
	agent.Freeze()
	failedReport, err := runLive(t.Context(), cluster.Client, "", 100*time.Millisecond)
	agent.Thaw()
	require.NoError(t, err)
	assert.False(t, failedReport.Passed)
	assert.Equal(t, []string{"agent-1 has not connected to the leader"}, listProblems(failedReport.Rounds[0].Checks))

	// The short CallTimeout can also expire during the election, so the call is retried.
	shortTimeoutClient, err := client.Dial(cluster.Config, client.Options{CallTimeout: 300 * time.Millisecond})
	require.NoError(t, err)
	defer shortTimeoutClient.Close()
	killedServer := cluster.KillLeader(t)
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		_, err := RunLive(t.Context(), shortTimeoutClient, "")
		assert.ErrorContains(collect, err, "leadership was not transferred: the cluster is not verified: "+killedServer)
	})
}

func TestLiveDrillChecksDetectLostState(t *testing.T) {
	before := View{Leader: "a", Granted: 5, Containers: 2, Completed: 3}
	for expected, after := range map[string]View{
		"is still the leader":    {Leader: "a", Granted: 6, Containers: 3, Completed: 3},
		"the counters changed":   {Leader: "b", Granted: 6, Containers: 4, Completed: 2},
		"1 containers were lost": {Leader: "b", Granted: 6, Containers: 2, Completed: 3, Lost: 1},
		"but 2 are live":         {Leader: "b", Granted: 6, Containers: 2, Completed: 3},
	} {
		problems := checkTransfer(before, after).Problems
		require.Len(t, problems, 1)
		assert.Contains(t, problems[0], expected)
	}
}
