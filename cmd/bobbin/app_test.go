package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

func TestAppCommandsRejectInvalidArguments(t *testing.T) {
	t.Parallel()
	requireFailure(t, deploytest.Run(t, "app", "show"), "APP is missing\nusage:   bobbin app show APP [flags]\nexample: bobbin app show app-17")
	requireFailure(t, deploytest.Run(t, "app", "move", "app-1"), "QUEUE is missing")
	requireFailure(t, deploytest.Run(t, "app", "kill", "app-1", "app-2"), `unexpected argument "app-2"`)
	requireFailure(t, deploytest.Run(t, "app", "why", "render"), `unknown app "render"`)
	requireFailure(t, deploytest.Run(t, "app", "list"), "no cluster is configured")
}

func TestAppCommands(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	runDetached := func(t *testing.T, taskCount, script string) string {
		t.Helper()
		return strings.TrimSpace(cluster.MustRun(t, "run", "--detach", "-n", taskCount, "--", "sh", "-c", script))
	}

	t.Run("unknown app", func(t *testing.T) {
		assert.JSONEq(t, "[]", cluster.MustRun(t, "app", "list", "-o", "json"))
		for _, subcommand := range []string{"show", "why", "logs", "kill"} {
			requireFailure(t, cluster.Run(t, "app", subcommand, "app-999"), "unknown app app-999")
		}
		requireExit(t, cluster.Run(t, "app", "wait", "app-999"), 2, "unknown app app-999")
	})

	t.Run("negative timeout", func(t *testing.T) {
		requireExit(t, cluster.Run(t, "app", "wait", "--timeout=-1s", "app-1"), 2, "--timeout cannot be negative")
	})

	t.Run("success", func(t *testing.T) {
		app := runDetached(t, "2", `printf "$BOBBIN_TASK_INDEX\377\000\033[2J\r\n"; printf "note $BOBBIN_TASK_INDEX" >&2`)
		assert.Contains(t, cluster.MustRun(t, "app", "logs", "-f", app), "0\xff\x00\x1b[2J\r\n")
		assert.Contains(t, cluster.MustRun(t, "app", "wait", app), app+" succeeded")
		assert.Equal(t, deploytest.Result{Stdout: "1\xff\x00\x1b[2J\r\n", Stderr: "note 1"}, cluster.Run(t, "app", "logs", "--task", "1", app))
		for line := range strings.Lines(cluster.MustRun(t, "app", "logs", "-o", "json", "--task", "0", app)) {
			requireJSONFields(t, `{"node": "agent-1", "task": "0"}`, decodeJSON[jsonObject](t, line))
		}
		assert.Equal(t, app+" had already succeeded\n", cluster.MustRun(t, "app", "kill", app))
		assert.Contains(t, cluster.MustRun(t, "app", "why", app), "has no pending asks")
		assert.Regexp(t, app+` +succeeded`, cluster.MustRun(t, "app", "list", "--queue", "default"))
		requireFailure(t, cluster.Run(t, "app", "list", "--queue", "def"), `unknown queue "root.def"`)
		assert.NotContains(t, cluster.MustRun(t, "app", "list", "--active"), app)
		assert.Contains(t, cluster.MustRun(t, "__complete", "app", "show", "app-"), app+"\tsucceeded")
	})

	t.Run("failure", func(t *testing.T) {
		app := runDetached(t, "1", `printf 'no \033[2Jinput\n'; exit 3`)
		result := cluster.Run(t, "app", "wait", "-o", "json", app)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Stderr, app+" failed")
		requireJSONFields(t, `{"state": "failed"}`, decodeJSON[jsonObject](t, result.Stdout))
		assert.Regexp(t, `failed +\d+ +agent-1 +0 +exited with 3; its last line: no \\x1b\[2Jinput`, cluster.MustRun(t, "app", "show", app))
	})

	t.Run("kill", func(t *testing.T) {
		directory := t.TempDir()
		startedFile, stoppedFile := filepath.Join(directory, "started"), filepath.Join(directory, "stopped")
		app := runDetached(t, "1", "trap 'sleep 0.2; touch "+stoppedFile+"; exit 1' TERM; touch "+startedFile+"; sleep 600 & wait")
		deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.FileExists(collect, startedFile) })
		requireExit(t, cluster.Run(t, "app", "wait", "--timeout", "50ms", app), 124, "has not ended within 50ms")

		assert.Contains(t, cluster.MustRun(t, "app", "kill", app), app+" was killed by admin")
		assert.FileExists(t, stoppedFile, "kill returned before the task had stopped")
		requireFailure(t, cluster.Run(t, "app", "wait", app), app+" was killed")
	})
}

func TestAppShowReportsSamePreemptionAfterFailover(t *testing.T) {
	t.Parallel()
	queues, err := queuefile.Parse("queues", []byte("{settings: {preemption_grace: 1h}, queues: [{name: a}, {name: b, preempt_after: 0}]}"))
	require.NoError(t, err)
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1), Queues: queues})
	submitApp := func(queue string, total uint64) *client.Master {
		master, err := cluster.Client.Submit(t.Context(), &spec.App{Queue: queue})
		require.NoError(t, err)
		t.Cleanup(master.Close)
		require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: total, Resources: &spec.Resources{Cpu: 2000, Memory: 1 << 30}}))
		require.NoError(t, master.Flush(t.Context()))
		return master
	}
	victimApp, preemptorApp := spec.FormatApp(submitApp("a", 2).App), spec.FormatApp(submitApp("b", 1).App)

	type appDetail struct {
		Asks []struct {
			Reservations   []jsonObject
			ReReservations int `json:"re_reservations"`
		}
		Containers []struct{ Notice jsonObject } `json:"live_containers"`
		Idle       int                           `json:"idle_containers"`
	}
	showApp := func(app string) appDetail {
		return decodeJSON[appDetail](t, cluster.MustRun(t, "app", "show", "-o", "json", app))
	}
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.Positive(collect, showApp(preemptorApp).Asks[0].ReReservations) })
	victimBefore, askBefore := showApp(victimApp), showApp(preemptorApp).Asks[0]
	assert.Equal(t, 2, victimBefore.Idle)
	require.Len(t, askBefore.Reservations, 1)
	requireJSONFields(t, `{"node": "agent-1", "preempting": true}`, askBefore.Reservations[0])

	cluster.KillLeader(t)
	assert.Equal(t, victimBefore, showApp(victimApp))
	askAfter := showApp(preemptorApp).Asks[0]
	for _, reservation := range slices.Concat(askBefore.Reservations, askAfter.Reservations) {
		require.Contains(t, reservation, "elapsed_ms")
		delete(reservation, "elapsed_ms") // the only field that grows with time
	}
	assert.Equal(t, askBefore.Reservations, askAfter.Reservations)
	assert.GreaterOrEqual(t, askAfter.ReReservations, askBefore.ReReservations)

	assert.Regexp(t, `idle for \w+ +preempted in 5\dm`, cluster.MustRun(t, "app", "show", victimApp))
	assert.Regexp(t, `agent-1 for \w+ \(preempting\)`, cluster.MustRun(t, "app", "show", preemptorApp))
	assert.Regexp(t, `k +1 +2 cpu, 1 GiB +holds agent-1; 1 container there is preempted in`, cluster.MustRun(t, "app", "why", preemptorApp))
}
