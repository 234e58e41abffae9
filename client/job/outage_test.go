package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestJobsOutlastFullOutageAndReportRealTimes(t *testing.T) {
	t.Parallel()
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})}
	dir := t.TempDir()
	flags := []string{"--cpu", "0.1", "--env", "DIR=" + dir}
	earlierApp, err := spec.ParseApp(strings.TrimSpace(cluster.MustRun(t, buildRunArgs("true", "--detach")...)))
	require.NoError(t, err)
	cluster.MustRun(t, "app", "wait", spec.FormatApp(earlierApp))
	listEndedContainers := func() *api.ListEndedResponse {
		response, err := cluster.Client.Apps.ListEnded(t.Context(), &api.ListEndedRequest{App: earlierApp})
		require.NoError(t, err)
		return response
	}
	endedBefore := listEndedContainers()
	require.NotZero(t, endedBefore.Containers[0].GrantedUnixMs)

	detachedApp := strings.TrimSpace(cluster.MustRun(t, buildRunArgs(recordRunScript+waitForGateScript, append(flags, "--detach")...)...))
	submittedBy := time.Now()
	masters := startMasterTracker(t, cluster, detachedApp)
	masterPID, _ := masters.waitForNextMaster(t)
	foreground := startBackgroundCommand(t, cluster, buildRunArgs(recordRunScript+waitForGateScript, flags...)...)
	interrupted := startBackgroundCommand(t, cluster, buildRunArgs(recordRunScript+"exec sleep 600", flags...)...)
	waitUntil(t, func() bool { return readRunCounts(t, dir)[0] == 3 })

	for _, name := range cluster.Servers {
		cluster.Process(name).Kill()
	}
	require.NoError(t, syscall.Kill(masterPID, syscall.SIGTERM)) // it exits with an error, as after a timeout
	foreground.stderr.waitForMatch(t, "waiting, because no server is reachable")
	require.NoError(t, interrupted.Process.Signal(syscall.SIGINT))
	interrupted.stderr.waitForMatch(t, "interrupt again to exit")
	cluster.Restart(t)

	masters.waitForNextMaster(t)
	minElapsed := time.Since(submittedBy)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "gate"), nil, 0o600))
	require.NoError(t, foreground.Wait(), foreground.stderr.String())
	require.Error(t, interrupted.Wait())
	assert.Equal(t, spec.AppState_APP_STATE_KILLED, getAppInfo(t, cluster, interrupted.waitForAppID(t)).State)
	cluster.MustRun(t, "app", "wait", detachedApp)

	const tolerance = 100 * time.Millisecond // for rounding, and the drift that the leader does not log
	info := getAppInfo(t, cluster, detachedApp)
	assert.Equal(t, []uint32{2, 0, 1}, []uint32{info.Attempts, info.MasterFailures, info.MasterLosses})
	assert.WithinRange(t, time.UnixMilli(info.EndedUnixMs), submittedBy.Add(minElapsed-tolerance), time.Now().Add(tolerance))
	summaryElapsed, err := time.ParseDuration(masters.logs.stderr.waitForMatch(t, `succeeded in (\S+)\n`)[1])
	require.NoError(t, err)
	assert.GreaterOrEqual(t, summaryElapsed, minElapsed-tolerance)
	assert.True(t, endedBefore.EqualVT(listEndedContainers()), "the times of ended containers must not change")
	cluster.MustRun(t, "cluster", "verify")
}
