package bench

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
)

// runBench runs `bobbin bench` with args, checks the invariants of every workload's result and that
// nothing is left behind, and returns the result.
func runBench(t *testing.T, args ...string) (result Result) {
	t.Helper()
	t.Parallel()
	tempDir := t.TempDir()
	cmd := deploytest.NewCommand(t, append([]string{"bench", "-o", "json"}, args...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+tempDir)
	commandResult := deploytest.RunToCompletion(t, cmd)
	require.Zero(t, commandResult.Code, commandResult.Stderr)
	require.NoError(t, json.Unmarshal([]byte(commandResult.Stdout), &result))

	assert.InDelta(t, float64(result.Timed)/result.Seconds, result.ContainersPerSecond, 1)
	assert.Positive(t, result.IdleGrantMs.P50)
	assert.GreaterOrEqual(t, result.IdleGrantMs.P99, result.IdleGrantMs.P50)
	assert.Positive(t, result.EmptyLeaderRSSBytes)
	rssGrowth := float64(result.LeaderRSSBytes) - float64(result.EmptyLeaderRSSBytes)
	assert.InDelta(t, rssGrowth/float64(result.LiveContainers), result.LeaderBytesPerContainer, 1)
	assert.InDelta(t, result.CPUSeconds.Leader, result.CPUMicroseconds.Leader*float64(result.Timed)/1e6, 0.02)

	assert.Empty(t, deploytest.FindProcesses(t, tempDir))
	leftovers, err := os.ReadDir(tempDir)
	require.NoError(t, err)
	assert.Empty(t, leftovers)
	return result
}

func TestFillGrowsNodesToFit(t *testing.T) {
	result := runBench(t, "--nodes=10", "--queues=12", "--apps=7", "--containers=500")
	assert.EqualValues(t, 500, result.Timed)
	assert.EqualValues(t, 500, result.LiveContainers)
	assert.Contains(t, result.Simulated, "10 simulated nodes of 50 cpu")
	assert.Contains(t, result.Simulated, "sharing 4 connections")
}

func TestChurnKeepsClusterFull(t *testing.T) {
	result := runBench(t, "--workload=churn", "--nodes=6", "--queues=2", "--apps=5", "--containers=300", "--own-connections")
	assert.GreaterOrEqual(t, result.Timed, uint64(300))
	assert.GreaterOrEqual(t, result.LiveContainers, uint64(6*(loadgen.DefaultNodeCores/largestAskCores-2)))
	assert.Contains(t, result.Simulated, "its own connection")
}

func TestContendedExercisesLocalityLabelsReservationsAndPreemption(t *testing.T) {
	// With four apps, each requests more than its preferred nodes hold, so its locality wait ends.
	counts := runBench(t, "--workload=contended", "--nodes=60", "--queues=2", "--apps=4", "--containers=300").Contention
	assert.Positive(t, counts.NodeLocal)
	assert.Positive(t, counts.RackLocal)
	assert.Greater(t, counts.Labeled, counts.NodeLocal+counts.RackLocal+counts.OffRack)
	assert.Positive(t, counts.MaxReservations)
	assert.Positive(t, counts.Preempted)
}

func TestMixedExercisesGangsGPUsAndReservations(t *testing.T) {
	mix := runBench(t, "--workload=mixed", "--nodes=40", "--queues=2", "--apps=8", "--containers=2000").Mix
	assert.Greater(t, mix.InGangs, mix.Granted/20)
	assert.Greater(t, mix.WithGPUs, mix.Granted/100)
	assert.Positive(t, mix.MaxReservations)
}

func TestPacedMeasuresLatencyAtThreeQuartersUtilization(t *testing.T) {
	result := runBench(t, "--workload=paced", "--nodes=10", "--apps=3", "--containers=200", "--rate=400", "--burst=2")
	assert.GreaterOrEqual(t, result.Timed, uint64(200))
	assert.Positive(t, result.GrantMs.P50)
	assert.InDelta(t, 10*loadgen.DefaultNodeCores*3/4/2, result.LiveContainers, 60)
}

func TestHeldClusterServesOtherCommands(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holdCommand := deploytest.NewCommand(t, "bench", "--hold", "--dir", dir, "--nodes=5", "--apps=2", "--containers=200", "-o", "json")
	output, err := holdCommand.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holdCommand.Start())
	decoder := json.NewDecoder(output)
	waitForGrants := func() {
		for interval := (HoldSample{}); interval.Granted == 0; {
			require.NoError(t, decoder.Decode(&interval))
		}
	}
	waitForGrants()
	for _, args := range [][]string{{"run", "-n", "30", "--", "true"}, {"app", "kill", "app-1"}, {"cluster", "verify"}} {
		commandResult := deploytest.Run(t, append([]string{"--config", deploy.ClusterDirectory(dir).ClientFile()}, args...)...)
		require.Zero(t, commandResult.Code, commandResult.Stderr)
	}
	waitForGrants()
	require.NoError(t, holdCommand.Process.Signal(os.Interrupt))
	require.NoError(t, holdCommand.Wait())
	assert.Empty(t, deploytest.FindProcesses(t, dir))
}

func TestRunRejectsInvalidOptionsBeforeLaunch(t *testing.T) {
	for expected, modify := range map[string]func(*Options){
		`no workload "full"`: func(o *Options) { o.Workload = "full" },
		"--nodes must":       func(o *Options) { o.Nodes = 0 },
		"--queues must":      func(o *Options) { o.Queues = 1 << 40 },
		"--apps must":        func(o *Options) { o.Apps = -1 },
		"--containers must":  func(o *Options) { o.Containers = 0 },
		"cannot fit on 2":    func(o *Options) { o.Nodes = 2 },
		"two pools":          func(o *Options) { o.Workload, o.Nodes = WorkloadContended, 1 },
		"--rate must":        func(o *Options) { o.Workload = WorkloadPaced },
		"--burst must":       func(o *Options) { o.Workload, o.Rate = WorkloadPaced, 5 },
		"need --workload":    func(o *Options) { o.Rate = 5 },
		"is not empty":       func(o *Options) { o.Dir = "." },
	} {
		options, err := DefaultOptions(WorkloadFill)
		require.NoError(t, err)
		modify(&options)
		_, err = Run(t.Context(), "no such program", options)
		assert.ErrorContains(t, err, expected)
	}
}

func TestBuildQueueTree(t *testing.T) {
	for leafCount, expectedTopLevel := range map[int]int{1: 1, 2: 2, 10: 10, 11: 3, 100: 10, 1000: 31, 9890: 99} {
		config, leaves := buildQueueTree(leafCount)
		require.NoError(t, config.Check())
		assert.Len(t, leaves, leafCount)
		assert.Len(t, config.Queues, expectedTopLevel)
	}
}

func TestPercentile(t *testing.T) {
	for percent, expected := range map[int]float64{1: 1, 50: 2, 51: 3, 99: 4, 100: 4} {
		assert.InDelta(t, expected, Percentile([]float64{1, 2, 3, 4}, percent), 0)
	}
}
