package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

func TestDependenciesAcrossFailover(t *testing.T) {
	t.Parallel()
	queues, err := queuefile.Parse("queues", []byte("{settings: {master_expiry: 1s}, queues: [{name: default}]}"))
	require.NoError(t, err)
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1), Queues: queues})
	runDetached := func(args ...string) string {
		return strings.TrimSpace(cluster.MustRun(t, append([]string{"run", "--detach"}, args...)...))
	}
	triggerFile := filepath.Join(t.TempDir(), "trigger")
	first := runDetached("sh", "-c", `until [ -e "$0" ]; do sleep 0.05; done`, triggerFile)
	failing := runDetached("--after", first, "false")
	direct := runDetached("--after", first, "--after", failing, "true")
	indirect := runDetached("--after", direct, "true")
	cleanup := runDetached("--after-any", indirect, "test", "-e", triggerFile)
	requireFailure(t, cluster.Run(t, "run", "-d", "--after", "app-99", "true"), "cannot depend on unknown app app-99")
	requireFailure(t, cluster.Run(t, "run", "-d", "--after-any", "", "true"), `--after-any: unknown app ""`)

	requireJSONFields(t, `{"state": "queued", "containers": 0, "attempts": 0, "pending_dependencies": 1,
		"waiting_for": [{"app": "app-1", "state": "running", "requires_success": true}]}`,
		decodeJSON[jsonObject](t, cluster.MustRun(t, "app", "show", "-o", "json", failing)))
	assert.Contains(t, cluster.MustRun(t, "app", "why", direct), "blocked until app-1 succeeds and app-2 succeeds")
	assert.Regexp(t, `WAITS FOR.*\napp-4 +end +queued`, cluster.MustRun(t, "app", "show", cleanup))

	foreground := cluster.NewCommand(t, "run", "--after", first, "test", "-e", triggerFile)
	require.NoError(t, foreground.Start())
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Contains(collect, cluster.Run(t, "app", "why", "app-6").Stdout, "blocked until app-1 succeeds")
	})
	cluster.KillLeader(t)

	// Neither app has a master, but only the later one, which is not blocked, expires.
	unattached, err := cluster.Client.Apps.Submit(t.Context(), &api.SubmitRequest{App: &spec.App{After: []uint64{1}}})
	require.NoError(t, err)
	expiring, err := cluster.Client.Apps.Submit(t.Context(), &api.SubmitRequest{App: &spec.App{}})
	require.NoError(t, err)
	requireFailure(t, cluster.Run(t, "app", "wait", spec.FormatApp(expiring.App)), "its master was gone")
	assert.Contains(t, cluster.MustRun(t, "app", "show", spec.FormatApp(unattached.App)), "queued, blocked by 1 app")

	require.NoError(t, os.WriteFile(triggerFile, nil, 0o600))
	require.NoError(t, foreground.Wait())
	cluster.MustRun(t, "app", "wait", cleanup)
	requireFailure(t, cluster.Run(t, "app", "wait", indirect), "app-4 was cancelled because its dependency app-3 was cancelled after app-2 failed")
	requireJSONFields(t, `{"state": "killed", "cancelled_by": "app-2", "attempts": 0}`, decodeJSON[jsonObject](t, cluster.MustRun(t, "app", "show", "-o", "json", indirect)))
	requireFailure(t, cluster.Run(t, "run", "--after", failing, "true"), "cancelled because its dependency app-2 failed")
}
