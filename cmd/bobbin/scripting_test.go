package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// requireJSONError checks the exit status, that every line of standard error is JSON, and that the last
// is an error with expectedCode.
func requireJSONError(t *testing.T, result deploytest.Result, expectedStatus int, expectedCode string) {
	t.Helper()
	require.Equal(t, expectedStatus, result.Code, result)
	var last struct{ Error, Code string }
	for line := range strings.Lines(result.Stderr) {
		last = decodeJSON[struct{ Error, Code string }](t, line)
	}
	require.Equal(t, expectedCode, last.Code, result)
	require.NotEmpty(t, last.Error)
}

func TestUsageErrorsAreJSON(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"app show -o json", "app show -ojson render", "app list --bogus --output=json", "app nosuch -o json", "nosuch --output json",
		"events -o json --kind typo", "events --all -n 1 -o=json", "run -n x -do json -- true", "run -o json --cpu x true",
	} {
		result := deploytest.Run(t, strings.Fields(command)...)
		requireJSONError(t, result, 1, "usage")
		assert.Empty(t, result.Stdout, command)
	}
	requireJSONError(t, deploytest.Run(t, "app", "wait", "-o", "json"), 2, "usage")
	requireJSONError(t, deploytest.Run(t, "app", "list", "-o", "json"), 1, "error")
	requireFailure(t, deploytest.Run(t, "run", "--bogus", "--", "cc", "-o", "json"), "bobbin: unknown flag")
}

func TestScripting(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Labels: map[string]string{"zone": "east"}}}})
	run := func(command string) deploytest.Result { return cluster.Run(t, strings.Fields(command)...) }
	mustRun := func(command string) string { return strings.TrimSpace(cluster.MustRun(t, strings.Fields(command)...)) }

	t.Run("app wait", func(t *testing.T) {
		requireOutcome := func(command string, expectedStatus int, expectedCode, expectedJSON string) {
			result := run(command)
			requireJSONError(t, result, expectedStatus, expectedCode)
			requireJSONFields(t, expectedJSON, decodeJSON[jsonObject](t, result.Stdout))
		}
		app := mustRun("run -d sleep 600")
		requireOutcome("app wait -o json --timeout 1ns "+app, 124, "timeout", `{"state": "running", "timed_out": true}`)
		mustRun("app kill " + app)
		requireOutcome("app wait -o json --timeout 1ns "+app, 1, "app_killed", `{"state": "killed", "timed_out": false}`)
		requireOutcome("app wait -o json "+mustRun("run -d false"), 1, "app_failed", `{"state": "failed", "timed_out": false}`)
		requireJSONError(t, run("app wait -o json app-99"), 2, "not_found")
		assert.Regexp(t, `\n{"error":.*"code":"app_failed"}\n$`, cluster.Run(t, "run", "-o", "json", "sh", "-c", "printf partial; exit 1").Stderr)
	})

	t.Run("requirements that no node has", func(t *testing.T) {
		requireFailure(t, run("run -d --resources gpus=1 true"), `no node has the resource "gpus" (did you mean "gpu"?)`)
		requireFailure(t, run("run --require zon=east true"), `no node has the label "zon=east" (did you mean "zone"?)`)
		requireFailure(t, run("run --require zone=esat true"), `(did you mean "east"?)`)
		for flags, expectedWarning := range map[string]string{
			"--resources gpu=1":                     `bobbin: warning: no node has the resource "gpu", so the job will wait until such a node joins` + "\n",
			"--require zone=east --resources gpu=0": "",
			"--resources gpus=1 --wait-for-nodes":   "",
		} {
			result := run("run -d " + flags + " true")
			assert.Equal(t, expectedWarning, result.Stderr)
			mustRun("app kill " + result.Stdout)
		}
	})

	t.Run("filters", func(t *testing.T) {
		for command, expectedError := range map[string]string{
			"events --queue defalt": `unknown queue "root.defalt" (did you mean "default"?)`,
			"events --node agent1":  `unknown node "agent1" (did you mean "agent-1"?)`,
			"events --user nobody":  `unknown user "nobody"`,
			"events --app app-99":   "unknown app app-99",
			"app list --user admn":  `unknown user "admn" (did you mean "admin"?)`,
			"usage --user nobody":   `unknown user "nobody"`,
			"usage --queue typo":    `queue "typo" does not exist`,
		} {
			requireFailure(t, run(command), expectedError)
		}
		result := run("app list --user nobody --config " + cluster.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "ann"}))
		assert.Zero(t, result.Code)
		assert.Contains(t, result.Stderr, `no app or event of a user "nobody"`)

		mustRun("user add bob --out " + filepath.Join(t.TempDir(), "bob.yaml"))
		mustRun("queue apply " + writeTempFile(t, "queues: [{name: idle}]"))
		mustRun("node drain agent-1")
		mustRun("node remove agent-1")
		for _, command := range []string{
			"events --queue idle", "app list --user bob", "usage --user bob", "app list --active --queue default",
			"events --kind leader --queue default --node agent-1 --app app-1 --user admin",
		} {
			assert.NotContains(t, mustRun(command+" -o json"), "app-", command)
		}
	})
}
