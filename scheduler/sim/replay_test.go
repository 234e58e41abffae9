package sim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
	"github.com/bobbin-sched/bobbin/scheduler/sim/swf"
)

// replayLog replays text under the queue file in queues, which may be empty.
func replayLog(t *testing.T, queues, text string) *Result {
	t.Helper()
	log, err := swf.Parse("a.swf", strings.NewReader(text))
	require.NoError(t, err)
	scenario, err := NewReplay(log, Cluster{})
	require.NoError(t, err)
	if queues != "" {
		scenario.Config, err = queuefile.Parse("queues.yaml", []byte(queues))
		require.NoError(t, err)
	}
	result, err := Run(scenario, checkInvariants)
	require.NoError(t, err)
	return result
}

func formatApps(result *Result) (lines []string) {
	for _, app := range result.Apps {
		lines = append(lines, fmt.Sprintf("%s %s %s %s, waited %s", app.Name, app.User, app.Queue, app.State, app.Wait))
	}
	return lines
}

func TestReplayRunsJobsInSubmitOrderUntilTheLastEnds(t *testing.T) {
	result := replayLog(t, "", `; MaxProcs: 4
2 1010 0 500  4 -1 -1 -1  50 -1 0  2 1 -1 -1 -1 -1 -1
1 1000 0 100  1 -1 -1  4 100 -1 1  1 1 -1 -1 -1 -1 -1
1 1200 0 200  1 -1 -1 -1  -1 -1 1 -1 1 -1 -1 -1 -1 -1`)
	assert.Equal(t, []string{
		"job1 user1 root.default succeeded, waited 0s",
		"job2 user2 root.default failed, waited 1m30s",
		"job1-line4 user root.default succeeded, waited 0s",
	}, formatApps(result))
	assert.EqualValues(t, 4, result.Apps[1].Expired)
	assert.EqualValues(t, 1_150_000, *result.Apps[1].End)
	assert.EqualValues(t, 1_400_000, result.Until)
	assert.Equal(t, map[string]float64{"cpu": 0.5}, result.Statistics.Overall.Utilization, "from the first submission")
}

func TestReplayAppliesQueueFile(t *testing.T) {
	result := replayLog(t, `
queues:
  - {name: short, max_time_limit: 1m}
  - {name: group7, user_max: {cpu: 1}}
  - {name: other}
rules:
  - {groups: [queue0], queue: short}
  - {users: [user9], groups: [partition2], queue: other}
  - {queue: "{group}"}`, `; MaxProcs: 8
1 0 0 30 1 -1 -1 1  60 -1 1 1 7 -1  0 -1 -1 -1
2 0 0 30 1 -1 -1 1  61 -1 1 1 7 -1  0 -1 -1 -1
3 0 0 30 1 -1 -1 1  60 -1 1 1 7 -1  1 -1 -1 -1
4 1 0 30 1 -1 -1 1  60 -1 1 1 7 -1  1 -1 -1 -1
5 1 0 30 2 -1 -1 2  60 -1 1 2 7 -1  1 -1 -1 -1
6 1 0 30 1 -1 -1 1  60 -1 1 1 7 -1  1  2 -1 -1
7 1 0 30 1 -1 -1 1  60 -1 1 9 7 -1  1 -1 -1 -1
8 1 0 30 1 -1 -1 1  60 -1 1 1 8 -1  1 -1 -1 -1`)
	require.EqualValues(t, 60_000, result.Until)
	assert.Equal(t, []string{
		"job1 user1 root.short succeeded, waited 0s",
		"job2 user1 root.short failed, waited 0s",
		"job3 user1 root.group7 succeeded, waited 0s",
		"job4 user1 root.group7 succeeded, waited 29s",
		"job5 user2 root.group7 running, waited 59s",
		"job6 user1 root.other succeeded, waited 0s",
		"job7 user9 root.other succeeded, waited 0s",
		"job8 user1  refused, waited 0s",
	}, formatApps(result))
	assert.Contains(t, result.Apps[1].Refusal, "max_time_limit of 1m0s in root.short")
	assert.Contains(t, result.Apps[7].Refusal, "no placement rule matches")
	assert.Equal(t, 3, result.Statistics.Overall.NeverStartedCount)
	assert.EqualValues(t, (60_000+29_000+59_000+59_000)/8, result.Statistics.Overall.Wait.Mean)
}

func TestReplayCountsEverySkippedJob(t *testing.T) {
	result := replayLog(t, "", `; MaxProcs: 4
1  0 0  10  1 -1 -1  1 2147483647 -1 1 1 1 -1 -1 -1 -1 -1
2  0 0  -1  1 -1 -1  1 60 -1 5 1 1 -1 -1 -1 -1 -1
3  0 0   0  1 -1 -1  1 60 -1 0 1 1 -1 -1 -1 -1 -1
4 -1 0  10  1 -1 -1  1 60 -1 1 1 1 -1 -1 -1 -1 -1
5  0 0  10 -1 -1 -1 -1 60 -1 1 1 1 -1 -1 -1 -1 -1
6  0 0  10  5 -1 -1  5 60 -1 1 1 1 -1 -1 -1 -1 -1
7  0 0  10  1 -1 -1  1 60 -1 2 1 1 -1 -1 -1 -1 -1
8  0 0 1e9  1 -1 -1  1 60 -1 1 1 1 -1 -1 -1 -1 -1
9 1e12 0 10 1 -1 -1  1 60 -1 1 1 1 -1 -1 -1 -1 -1`)
	assert.Equal(t, &LogSummary{NodeCount: 4, NodeCPUs: 1, JobCount: 9, ReplayedCount: 1, Skipped: []SkippedJobs{
		{"the run time is 0 or unknown", 2, 3},
		{"the submit time is unknown", 1, 5},
		{"the number of processors is 0 or unknown", 1, 6},
		{"the job needs more processors than the cluster has", 1, 7},
		{"the line is a partial execution (status 2, 3 or 4)", 1, 8},
		{"the run time is over 366 days", 1, 9},
		{"the submit time is over 100 years", 1, 10},
	}}, result.Log)
}

func TestClusterDefaultsComeFromHeader(t *testing.T) {
	for _, test := range []struct {
		maxNodes, maxProcs  int64
		specified, expected Cluster
	}{
		{4, 32, Cluster{}, Cluster{4, 8, 0}},
		{4, -1, Cluster{}, Cluster{4, 1, 0}},
		{0, 32, Cluster{}, Cluster{32, 1, 0}},
		{5, 32, Cluster{}, Cluster{32, 1, 0}},
		{4, 32, Cluster{NodeCount: 6}, Cluster{6, 8, 0}},
		{4, 32, Cluster{NodeCPUs: 12}, Cluster{3, 12, 0}},
		{0, 0, Cluster{NodeCount: 6}, Cluster{6, 1, 0}},
	} {
		cluster, err := test.specified.withDefaults(&swf.Log{MaxNodes: test.maxNodes, MaxProcs: test.maxProcs})
		require.NoError(t, err, test)
		assert.Equal(t, test.expected, cluster, test)
	}
}

func TestJobBecomesFewestEqualContainers(t *testing.T) {
	for _, test := range []struct {
		cluster  Cluster
		job      swf.Job
		expected string
	}{
		{Cluster{4, 8, 0}, swf.Job{RequestedProcessors: 3, RequestedMemoryBytes: 1 << 40}, "1 x 3 cpu"},
		{Cluster{4, 8, 0}, swf.Job{RequestedProcessors: 9}, "2 x 4.5 cpu"},
		{Cluster{4, 8, 16 << 30}, swf.Job{RequestedProcessors: 16}, "2 x 8 cpu, 16 GiB"},
		{Cluster{4, 8, 16 << 30}, swf.Job{RequestedProcessors: 2, UsedMemoryBytes: 3 << 30}, "1 x 2 cpu, 6 GiB"},
		{Cluster{4, 8, 16 << 30}, swf.Job{RequestedProcessors: 8, RequestedMemoryBytes: 8 << 30, UsedMemoryBytes: 1}, "4 x 2 cpu, 16 GiB"},
		{Cluster{4, 8, 16 << 30}, swf.Job{RequestedProcessors: 9, RequestedMemoryBytes: 8 << 30}, "the job needs more memory than the nodes have"},
		{Cluster{4, 8, 16 << 30}, swf.Job{RequestedProcessors: 1, RequestedMemoryBytes: 17 << 30}, "the job needs more memory than the nodes have"},
		{Cluster{20_000, 1, 0}, swf.Job{RequestedProcessors: 10_001}, "the job needs more than 10000 nodes, which is the limit of a gang"},
	} {
		test.job.RuntimeMs = 1
		ask, actual := test.cluster.newAsk(test.job)
		if actual == "" {
			actual = fmt.Sprintf("%d x %s", ask.Spec.Total, ask.Spec.Resources.Vector())
		}
		assert.Equal(t, test.expected, actual)
	}
}

func TestNewReplayRejectsUnusableLogs(t *testing.T) {
	largeJobs := make([]swf.Job, MaxContainers/spec.MaxGangSize+1)
	for i := range largeJobs {
		largeJobs[i] = swf.Job{RuntimeMs: 1, RequestedProcessors: spec.MaxGangSize}
	}
	for expectedError, log := range map[string]swf.Log{
		"a.swf: the header has neither MaxProcs nor MaxNodes": {Jobs: largeJobs},
		"a.swf: the cluster has 100001 nodes":                 {MaxProcs: spec.MaxNodes + 1, Jobs: largeJobs},
		"a.swf: the jobs need 5010000 containers":             {MaxProcs: spec.MaxGangSize, Jobs: largeJobs},
		"a.swf:3: no job in the log can be replayed":          {MaxProcs: 1, Jobs: []swf.Job{{Line: 3}}},
	} {
		log.Name = "a.swf"
		_, err := NewReplay(&log, Cluster{})
		assert.ErrorContains(t, err, expectedError)
	}
}
