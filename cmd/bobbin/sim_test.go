package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

func TestSimMatchesDocumentedExample(t *testing.T) {
	t.Parallel()
	scenario, documentedOutputs := readDocCodeBlocks(t, "simulator.md", "yaml")[0], readDocCodeBlocks(t, "simulator.md", "")
	result := deploytest.Run(t, "sim", writeTempFile(t, scenario))
	assert.Zero(t, result.Code, result.Stderr)
	assert.Contains(t, result.Stdout, documentedOutputs[0])

	failingScenario := writeTempFile(t, strings.Replace(scenario, "at: 35s", "at: 34s", 1))
	result = deploytest.Run(t, "sim", "-o", "json", failingScenario)
	assert.Equal(t, 1, result.Code)
	textErrors := deploytest.Run(t, "sim", failingScenario).Stderr
	assert.Equal(t, documentedOutputs[1], strings.ReplaceAll(textErrors, failingScenario, "guarantee.yaml"))
	assert.Equal(t, textErrors, "bobbin: "+decodeJSON[struct{ Error string }](t, result.Stderr).Error+"\n")
	report := decodeJSON[struct{ Containers, Reservations []json.RawMessage }](t, result.Stdout)
	assert.Len(t, report.Containers, 11)
	assert.NotEmpty(t, report.Reservations)

	queuesWithoutPreemption := writeTempFile(t, "queues: [{name: batch}, {name: prod}]")
	result = deploytest.Run(t, "sim", "--summary", "--queues", queuesWithoutPreemption, writeTempFile(t, scenario))
	assert.Equal(t, 1, result.Code)
	assert.Regexp(t, `report +query +1 +fits none of 2 nodes`, result.Stdout)
	assert.NotContains(t, result.Stdout, "WHAT HAPPENED")
}

func TestSimRejectsInvalidInput(t *testing.T) {
	t.Parallel()
	path := writeTempFile(t, "events:\n  - {finish: \"a\\e[2J\"}")
	requireFailure(t, deploytest.Run(t, "sim", path), path+`:2: unknown app "a\x1b[2J"`)
	requireFailure(t, deploytest.Run(t, "sim"), "FILE is missing")
}

func TestSimReplaysDocumentedLog(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	logPath, reportPath := filepath.Join(directory, "jobs.swf"), filepath.Join(directory, "report.html")
	require.NoError(t, os.WriteFile(logPath, []byte(readDocCodeBlocks(t, "simulator.md", "swf")[0]), 0o600))
	queuesPath := writeTempFile(t, readDocCodeBlocks(t, "simulator.md", "yaml")[1])

	result := deploytest.Run(t, "sim", "--queues", queuesPath, "--html", reportPath, logPath)
	assert.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, readDocCodeBlocks(t, "simulator.md", "")[2], result.Stdout)
	html, err := os.ReadFile(reportPath)
	require.NoError(t, err)
	assert.Contains(t, string(html), "Wait and slowdown")

	result = deploytest.Run(t, "sim", "-o", "json", "--timeline", "--nodes", "4", "--node-memory", "8GiB", logPath)
	report := decodeJSON[struct {
		Log        json.RawMessage
		Statistics struct {
			Overall struct{ Wait json.RawMessage }
		}
		Timeline []json.RawMessage
	}](t, result.Stdout)
	assert.JSONEq(t, `{"nodes": 4, "node_cpus": 8, "node_memory_bytes": 8589934592, "jobs": 5, "replayed": 4,
		"skipped": [{"reason": "the run time is 0 or unknown", "jobs": 1, "first_line": 5}]}`, string(report.Log))
	assert.JSONEq(t, `{"mean": 0, "p50": 0, "p90": 0, "p95": 0, "p99": 0, "max": 0}`, string(report.Statistics.Overall.Wait))
	assert.NotEmpty(t, report.Timeline)

	requireFailure(t, deploytest.Run(t, "sim", "--nodes", "0", logPath), "--nodes is 0")
	requireFailure(t, deploytest.Run(t, "sim", "--nodes", "4", queuesPath), "--nodes applies only to a job log")
	requireFailure(t, deploytest.Run(t, "sim", "--swf", queuesPath), queuesPath+":1: expected 18 fields")
	requireFailure(t, deploytest.Run(t, "sim", "--html", logPath), "this job log would be overwritten")
}
