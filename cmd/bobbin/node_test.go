package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

func TestNodeCommandsRejectInvalidArguments(t *testing.T) {
	t.Parallel()
	for commandLine, expectedError := range map[string]string{
		"drain":                            "NAME is missing",
		"drain n --cancel --deadline 1s":   "[cancel deadline]",
		"resize":                           "NAME is missing",
		"resize n":                         "no resources specified",
		"resize n memory=4096":             "has no unit",
		"resize n cpu=1 --cpu 2":           `"cpu" is given twice`,
		"offer n cpu=-1":                   "is negative",
		"offer n --resources cpu=1,mem=1g": "use memory",
	} {
		requireFailure(t, deploytest.Run(t, strings.Fields("node "+commandLine)...), expectedError)
	}
}

func TestNodeCommands(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Resources: "cpu=0,memory=0"}}})
	runNodeCommand := func(commandLine string) string { return cluster.MustRun(t, strings.Fields("node "+commandLine)...) }
	getNode := func() jsonObject { return decodeJSON[[]jsonObject](t, runNodeCommand("list -o json"))[0] }
	requireJSONFields(t, `{"name": "agent-1", "state": "ready", "draining": false, "capacity": {"cpu": 0, "memory": 0}}`, getNode())
	for _, commandLine := range []string{"show nowhere", "remove nowhere", "drain nowhere", "resize nowhere cpu=1", "offer nowhere cpu=1"} {
		requireFailure(t, cluster.Run(t, strings.Fields("node "+commandLine)...), `unknown node "nowhere"`)
	}
	requireFailure(t, cluster.Run(t, "node", "drain", "agent-1", "--deadline", "-1s"), "the deadline must be between")
	assert.Contains(t, cluster.MustRun(t, "__complete", "node", "drain", "a"), "agent-1\tready")
	assert.Equal(t, "agent-1 took nothing; it declined 2 cpu\n", runNodeCommand("offer agent-1 --cpu 2"))

	runCommand := cluster.NewCommand(t, "run", "--", "sleep", "600")
	require.NoError(t, runCommand.Start())
	defer func() { _ = runCommand.Wait() }()
	defer func() { _ = runCommand.Process.Kill() }()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Contains(collect, cluster.Run(t, "app", "why", "app-1").Stdout, "PENDING")
	})
	for range 2 {
		assert.JSONEq(t, `{"name": "agent-1", "taken": {"cpu": 1, "memory": 536870912}, "declined": {"cpu": 3, "memory": 536870912}}`,
			runNodeCommand("offer agent-1 cpu=4,memory=1GiB --id first -o json"))
	}
	requireJSONFields(t, `{"containers": 1, "borrowed": {"cpu": 1, "memory": 536870912}}`, getNode())

	assert.Contains(t, runNodeCommand("drain agent-1 --no-wait"), "agent-1 is draining: 1 container, with ")
	assert.Regexp(t, `agent-1 +ready, draining \(\w+ left\) +yes +1 +1 cpu, 512 MiB +1 cpu, 512 MiB`, runNodeCommand("list"))
	assert.Equal(t, "agent-1 is not draining, and is ready\n", runNodeCommand("drain agent-1 --cancel"))
	assert.Equal(t, "agent-1 is drained\n", runNodeCommand("drain agent-1 --deadline 200ms"))
	requireJSONFields(t, `{"draining": true, "containers": 0, "capacity": {"cpu": 0, "memory": 0}}`, getNode())

	assert.Equal(t, "agent-1 now has 2 cpu, 1 GiB, 1 fpga of its own\n", runNodeCommand("resize agent-1 cpu=2 --memory 1g --resources fpga=1"))
	assert.JSONEq(t, `{"name": "agent-1", "size": {"cpu": 2, "memory": 1073741824}}`, runNodeCommand("resize agent-1 fpga=0 -o json"))
	requireJSONFields(t, `{"draining": false}`, decodeJSON[jsonObject](t, runNodeCommand("drain agent-1 --cancel -o json")))
	assert.Equal(t, "agent-1\n", cluster.MustRun(t, "run", "--", "sh", "-c", "echo $BOBBIN_NODE"))

	assert.Regexp(t, `State: +ready\n(.*\n)*Capacity: +2 cpu, 1 GiB\n`, runNodeCommand("show agent-1"))
	requireJSONFields(t, `{"healthy": true, "unhealthy_reason": "", "reservations": []}`, decodeJSON[jsonObject](t, runNodeCommand("show agent-1 -o json")))
	requireFailure(t, cluster.Run(t, "node", "remove", "agent-1"), "run `bobbin node drain agent-1` first")
	runNodeCommand("drain agent-1 --deadline 0")
	assert.JSONEq(t, `{"name": "agent-1", "removed": true}`, runNodeCommand("remove agent-1 -o json"))
	assert.JSONEq(t, `[]`, runNodeCommand("list -o json"))
	assert.Contains(t, cluster.MustRun(t, "events", "--kind", "node.removed"), "agent-1 was removed")
	assert.Contains(t, cluster.MustRun(t, "app", "show", "app-1"), "agent-1", "an incident must keep the name of its node")
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Contains(collect, cluster.Run(t, "app", "logs", "app-2").Stderr, "the node was removed from the cluster")
	})
}
