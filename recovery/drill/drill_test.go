package drill

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// drillTimeout ends a drill that hangs. One with many rounds can take a minute under the race detector.
const drillTimeout = 3 * time.Minute

// newDrillCommand returns a `bobbin drill` command, and a function that asserts that it has left no
// process or file behind.
func newDrillCommand(t *testing.T, args ...string) (*exec.Cmd, func()) {
	t.Helper()
	tempDir := t.TempDir()
	cmd := deploytest.NewCommandWithTimeout(t, drillTimeout, append([]string{"drill"}, args...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+tempDir)
	return cmd, func() {
		assert.Empty(t, deploytest.FindProcesses(t, tempDir))
		entries, err := os.ReadDir(tempDir)
		require.NoError(t, err)
		assert.Empty(t, entries)
	}
}

// runPassingDrill runs `bobbin drill` with args, and requires that it passes and cleans up.
func runPassingDrill(t *testing.T, args ...string) (report Report, output string) {
	t.Helper()
	cmd, assertCleanedUp := newDrillCommand(t, append(args, "--seed=1", "-o=json")...)
	result := deploytest.RunToCompletion(t, cmd)
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	assertCleanedUp()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	assert.True(t, report.Passed)
	return report, result.Stdout
}

// startTestDrill returns a drill whose cluster and workloads are running, and the context of its load.
func startTestDrill(t *testing.T) (*drill, context.Context) {
	t.Helper()
	d, err := newDrill(Options{Faults: FaultNames(), Rounds: 1})
	require.NoError(t, err)
	d.cluster = deploytest.Start(t, localcluster.Options{Agents: newAgentSpecs(), Queues: newQueueConfig()}).Cluster
	load, ctx := loadgen.NewLoad(t.Context(), d.cluster)
	d.load = load
	t.Cleanup(load.Close)
	require.NoError(t, d.startWorkloads(ctx))
	return d, ctx
}

func listProblems(checks []Check) (problems []string) {
	for _, check := range checks {
		problems = append(problems, check.Problems...)
	}
	return problems
}

// The faults are split between two drills, which run in parallel.
func TestEveryFaultPasses(t *testing.T) {
	t.Parallel()
	for names := range slices.Chunk(FaultNames(), (len(Faults)+1)/2) {
		t.Run(names[0], func(t *testing.T) {
			t.Parallel()
			report, output := runPassingDrill(t, "--fault", strings.Join(names, ","), "--nodes=20", "--containers=1500")
			require.Len(t, report.Rounds, len(names))
			gapCount := 0
			for i, round := range report.Rounds {
				assert.Equal(t, names[i], round.Fault)
				if !slices.Contains([]string{"kill-agent", "lose-node", "freeze-agent", "partition-node", "kill-master"}, round.Fault) {
					assert.Positive(t, round.GapMs)
					gapCount++
				}
				assert.Greater(t, round.After.Containers, uint64(1500))
				assert.Positive(t, round.Before.Reservation.ReReservations)
				assert.NotZero(t, round.Before.Notice.DeadlineMs)
				switch round.Fault {
				case "kill-leader", "stall-snapshot":
					assert.NotEqual(t, round.Before.Leader, round.After.Leader)
				case "lose-node", "freeze-agent", "partition-node":
					assert.Equal(t, round.Before.Nodes-1, round.After.Nodes)
					assert.GreaterOrEqual(t, round.After.Lost, uint64(runningTaskCount))
				}
			}
			assert.Equal(t, gapCount+1, strings.Count(output, `"gap_ms"`), "only the summary and the faults of servers have a gap")
			assert.Positive(t, report.Rounds[len(names)-1].After.Preempted)
		})
	}
}

func TestInterruptedDrillCleansUp(t *testing.T) {
	t.Parallel()
	cmd, assertCleanedUp := newDrillCommand(t, "--rounds=1000")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "Round 1") {
		t.Log(lines.Text())
	}
	require.Contains(t, lines.Text(), "Killed the leader")

	require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)) // the whole process group, as for Ctrl-C
	require.EqualError(t, cmd.Wait(), "exit status 1")
	assertCleanedUp()
}

// The cluster is healthy, so each case plants a discrepancy in the records of a master or of the tasks.
func TestAuditDetectsMissingAndDuplicateGrants(t *testing.T) {
	t.Parallel()
	d, ctx := startTestDrill(t)
	holder := d.reservation.holder
	containers, err := d.listContainers(ctx, holder)
	require.NoError(t, err)
	journalContent, err := os.ReadFile(string(d.journal))
	require.NoError(t, err)

	// auditWith replaces the holder's grants and the task journal, and returns the audit's problems.
	auditWith := func(grants []*api.Container, journal string) (problems string) {
		holder.mu.Lock()
		holder.tracker = newGrantTracker()
		holder.tracker.handleUpdate(&api.MasterNews{Grants: grants})
		holder.mu.Unlock()
		require.NoError(t, os.WriteFile(string(d.journal), []byte(journal), 0o600))
		checks, err := d.auditCluster(ctx)
		require.NoError(t, err)
		problems = strings.Join(listProblems(checks), "\n")
		assert.Equal(t, problems == "", Round{Checks: checks}.Passed())
		return problems
	}
	id, node, journal := containers[0].Id, containers[0].Node, string(journalContent)
	assert.Empty(t, auditWith(containers, journal))
	assert.Contains(t, auditWith(nil, journal), "its grant was never received")
	assert.Contains(t, auditWith(newContainers(node, id, id), journal), "was granted twice")
	assert.Contains(t, auditWith(newContainers(node, id, id+1), journal), "was granted to both")
	lostGrantProblems := auditWith(newContainers(node, id, 999), journal)
	assert.Contains(t, lostGrantProblems, "container 999 was granted and never ended, but no longer exists")
	assert.Contains(t, lostGrantProblems, "the cluster has counters")
	startLine := fmt.Sprintf("start %d\n", id)
	assert.Contains(t, auditWith(containers, journal+startLine), "started 2 times")
	assert.Contains(t, auditWith(containers, strings.Replace(journal, startLine, "", 1)), "started 0 times")

	// restoreCluster reports an unexpected crash instead of restarting the server.
	crashed := d.cluster.Process(d.cluster.Servers[0])
	crashed.Signal(syscall.SIGQUIT)
	<-crashed.Exited()
	assert.ErrorContains(t, d.restoreCluster(ctx), "server-1 has stopped (exit status 2)")
}

func TestInvalidOptionsAreRejectedBeforeLaunch(t *testing.T) {
	for expectedError, modifyOptions := range map[string]func(*Options){
		`unknown fault "kill"; choose from kill-leader`: func(o *Options) { o.Faults = []string{"kill"} },
		"at least one fault":                            func(o *Options) { o.Faults = nil },
		"--rounds must":                                 func(o *Options) { o.Rounds = 0 },
		"cannot be negative":                            func(o *Options) { o.Containers = -1 },
		"can be at most":                                func(o *Options) { o.Nodes = 1 << 40 },
		"cannot fit on 1 ":                              func(o *Options) { o.Nodes, o.Containers = 1, 5000 },
		"--upgrade-from must be the path":               func(o *Options) { o.UpgradeFrom = "no such program" },
		"is not empty":                                  func(o *Options) { o.Dir = "." },
	} {
		options := Options{Binary: "no such program", Faults: FaultNames(), Rounds: 1}
		modifyOptions(&options)
		_, err := Run(t.Context(), options)
		assert.ErrorContains(t, err, expectedError)
	}
}
