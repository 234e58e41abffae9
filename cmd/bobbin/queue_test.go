package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestQueueCheckNeedsNoCluster(t *testing.T) {
	t.Parallel()
	for _, example := range readDocCodeBlocks(t, "queue-file.md", "yaml") {
		result := deploytest.Run(t, "queue", "check", writeTempFile(t, example))
		assert.Zero(t, result.Code, result.Stderr)
		assert.Contains(t, result.Stdout, "is valid")
	}
	invalidFile := writeTempFile(t, "queues:\n  - name: a\n    max: {memory: 4096}\n")
	for _, subcommand := range []string{"check", "apply"} {
		requireFailure(t, deploytest.Run(t, "queue", subcommand, invalidFile), invalidFile+`:3: memory "4096" has no unit`)
	}
}

func TestQueueApplyReconfiguresRunningCluster(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Rack: "r1", Labels: map[string]string{"disk": "ssd"}}}})
	master, err := cluster.Client.Submit(t.Context(), &spec.App{})
	require.NoError(t, err)
	defer master.Close()
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: 5, Resources: &spec.Resources{Cpu: 1000, Memory: 1 << 30}}))
	require.NoError(t, master.Flush(t.Context()))

	requireJSONFields(t, `{"name": "agent-1", "state": "ready", "connected": true, "rack": "r1", "labels": {"disk": "ssd"}, "containers": 4,
		"capacity": {"cpu": 4, "memory": 8589934592}, "used": {"cpu": 4, "memory": 4294967296}}`,
		decodeJSON[[]jsonObject](t, cluster.MustRun(t, "node", "list", "-o", "json"))[0])
	assert.Regexp(t, `agent-1 +ready +yes +4 +4 cpu, 8 GiB +- +4 cpu, 4 GiB +- +(not )?enforced +r1 +disk=ssd`, cluster.MustRun(t, "node", "list"))

	originalConfig := cluster.MustRun(t, "queue", "export")
	queueFile := writeTempFile(t, "queues: [{name: prod, guaranteed: 50%, weight: 0.5, queues: [{name: etl, max: {memory: 6g}}]}]")
	const expectedChanges = `root.prod: added, with {guaranteed: 50%, weight: 0.5}
root.prod.etl: added, with {max: {memory: 6GiB}}
root.default: removed
root.default drains: it keeps its 1 app and takes no more
`
	assert.Equal(t, expectedChanges+"Dry run: 3 changes not applied.\n", cluster.MustRun(t, "queue", "apply", "--dry-run", queueFile))
	userConfig := cluster.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "ann"})
	requireFailure(t, cluster.Run(t, "--config", userConfig, "queue", "apply", queueFile), "ann")
	assert.Equal(t, originalConfig, cluster.MustRun(t, "queue", "export"))

	assert.Equal(t, expectedChanges+"Applied 3 changes as version 1.\n", cluster.MustRun(t, "queue", "apply", queueFile))
	exportedFile := writeTempFile(t, cluster.MustRun(t, "queue", "export"))
	requireJSONFields(t, `{"applied": false, "version": 1, "changes": []}`, decodeJSON[jsonObject](t, cluster.MustRun(t, "queue", "apply", "-o", "json", exportedFile)))
	assert.Regexp(t, `\n  default \(draining\) +1 +4 cpu, 4 GiB +- +1 cpu, 1 GiB`, cluster.MustRun(t, "queue", "list"))

	app := spec.FormatApp(master.App)
	assert.Regexp(t, `^prod\.etl\n:`, cluster.MustRun(t, "__complete", "app", "move", app, ""))
	requireFailure(t, cluster.Run(t, "app", "move", app, "etl"), `unknown queue "root.etl"`)
	assert.Equal(t, app+" is now in root.prod.etl\n", cluster.MustRun(t, "app", "move", app, "prod.etl"))
	queues := decodeJSON[[]jsonObject](t, cluster.MustRun(t, "queue", "list", "-o", "json"))
	require.Len(t, queues, 3)
	requireJSONFields(t, `{"path": "root.prod", "weight": 0.5, "guaranteed": {"cpu": 2, "memory": 4294967296}, "max": {}}`, queues[1])
	requireJSONFields(t, `{"path": "root.prod.etl", "leaf": true, "running_apps": 1, "max": {"memory": 6442450944},
		"used": {"cpu": 4, "memory": 4294967296}, "pending": {"cpu": 1, "memory": 1073741824}}`, queues[2])
}
