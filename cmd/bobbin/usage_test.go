package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
)

type usageOutput struct {
	Start, End time.Time
	Usage      []struct {
		User, Queue string
		CPUHours    float64 `json:"cpu_core_hours"`
		MemoryHours float64 `json:"memory_gib_hours"`
	}
	Intervals []usageOutput
}

func TestUsageRejectsInvalidFlags(t *testing.T) {
	t.Parallel()
	requireFailure(t, deploytest.Run(t, "usage", "--since", "7"), "must be a duration with a unit")
	requireFailure(t, deploytest.Run(t, "usage", "--since=-1d"), "--since must be a positive duration")
	requireFailure(t, deploytest.Run(t, "usage", "--step", "0"), "--step must be at least 1s")
	requireFailure(t, deploytest.Run(t, "usage", "--by", "node"), `--by must be user or queue, not "node"`)
}

func TestUsageCountsRunningContainersAcrossFailover(t *testing.T) {
	t.Parallel()
	cluster := deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(1)})
	getUsage := func(args ...string) usageOutput {
		return decodeJSON[usageOutput](t, cluster.MustRun(t, append([]string{"usage", "-o", "json"}, args...)...))
	}
	requireJSONFields(t, `{"by": "user", "usage": []}`, decodeJSON[jsonObject](t, cluster.MustRun(t, "usage", "-o", "json")))
	assert.Contains(t, cluster.MustRun(t, "usage", "--since", "7d"), "which is all the retained history")

	app := strings.TrimSpace(cluster.MustRun(t, "run", "--detach", "--", "sh", "-c", "echo started; exec sleep 600"))
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Contains(collect, cluster.Run(t, "app", "logs", app).Stdout, "started")
	})
	type queueOutput struct{ Used struct{ CPU, Memory float64 } }
	used := decodeJSON[[]queueOutput](t, cluster.MustRun(t, "queue", "list", "-o", "json"))[0].Used
	before := getUsage()
	cluster.Process(waitForHealth(t, cluster).Leader).Kill()
	after := getUsage("--by", "queue", "--step", "1s")

	require.Len(t, before.Usage, 1)
	require.Len(t, after.Usage, 1)
	assert.NotEmpty(t, before.Usage[0].User)
	assert.Equal(t, "root.default", after.Usage[0].Queue)
	// A difference between the leaders' wall clocks shifts both ends of a report, so compare lengths.
	elapsedHours := (after.End.Sub(after.Start) - before.End.Sub(before.Start)).Hours()
	assert.InEpsilon(t, used.CPU*elapsedHours, after.Usage[0].CPUHours-before.Usage[0].CPUHours, 1e-9)
	assert.InEpsilon(t, used.Memory/(1<<30)*elapsedHours, after.Usage[0].MemoryHours-before.Usage[0].MemoryHours, 1e-9)
	var sum float64
	for _, interval := range after.Intervals {
		for _, row := range interval.Usage {
			sum += row.CPUHours
		}
	}
	assert.InEpsilon(t, after.Usage[0].CPUHours, sum, 1e-9)
	assert.Regexp(t, `QUEUE +CPU CORE-HOURS +MEMORY GiB-HOURS\nroot.default +0\.\d+ +0\.\d+\n\(total\)`, cluster.MustRun(t, "usage", "--by", "queue"))
}
