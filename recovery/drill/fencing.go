package drill

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// fencingNodeExpiry applies from before the fault until the node is lost, so that the lease and the
	// expiry race as they do in production.
	fencingNodeExpiry = 2 * time.Second
	// minRerunWrites is how often each rerun writes before the fault ends, which gives a lost run that is
	// still running the time to write too.
	minRerunWrites = 5
)

func (d *drill) prepareFencedJob(ctx context.Context) error {
	return d.submitDetachedJob(ctx, d.newJobOnNodeToLose())
}

func (d *drill) prepareNodePartition(ctx context.Context) error {
	if err := d.cluster.RestartAgentWithRelays(ctx, d.getNodeToLose()); err != nil {
		return err
	}
	return d.prepareFencedJob(ctx)
}

func (d *drill) freezeAgent(ctx context.Context, _ *localcluster.Process) (string, error) {
	name := d.getNodeToLose()
	return "Froze " + name + " with SIGSTOP, and let its node expire", d.expireUnreachableNode(ctx, d.cluster.Process(name).Freeze)
}

func (d *drill) partitionNode(ctx context.Context, _ *localcluster.Process) (string, error) {
	name := d.getNodeToLose()
	return "Partitioned " + name + " from the servers, and let its node expire", d.expireUnreachableNode(ctx, func() { d.cluster.Isolate(name) })
}

// expireUnreachableNode lowers node_expiry, calls disconnect once the node's lease is correspondingly
// short, and waits until the node is lost.
func (d *drill) expireUnreachableNode(ctx context.Context, disconnect func()) error {
	name := d.getNodeToLose()
	if err := d.getLatestDetachedJob().recordLostTasks(); err != nil {
		return err
	}
	if err := d.setNodeExpiry(ctx, fencingNodeExpiry.Milliseconds()); err != nil {
		return err
	}
	err := d.awaitNode(ctx, name, "has not renewed its lease", func(node *api.NodeDetail) bool {
		return node.LeaseMs > 0 && node.LeaseMs < fencingNodeExpiry.Milliseconds()
	})
	if err != nil {
		return err
	}
	d.job.allowLossOn(name)
	d.unreachableNode = name
	disconnect()
	return d.awaitLossAndRestoreExpiry(ctx, name)
}

// awaitRerunProgress is awaitLossReports, and then waits until each rerun has written minRerunWrites times.
func (d *drill) awaitRerunProgress(ctx context.Context, leader *localcluster.Process) error {
	if err := d.awaitLossReports(ctx, leader); err != nil {
		return err
	}
	j := d.getLatestDetachedJob()
	return loadgen.WaitUntil(ctx, func() (bool, string) {
		runsByTask, err := j.readRuns()
		if err != nil {
			return false, err.Error()
		}
		for index := range j.lostTaskPIDs {
			if runs := runsByTask[index]; len(runs) < 2 || runs[1].writeCount < minRerunWrites {
				return false, fmt.Sprintf("the rerun of task %d has not written %d times", index, minRerunWrites)
			}
		}
		return true, ""
	})
}

// A taskRun summarizes the lines that one run of a task appended to its job's progress file. The order of
// the lines decides whether runs overlapped, because it depends on no clock.
type taskRun struct {
	container           uint64
	writeCount          int
	firstLine, lastLine int
	firstTime, lastTime float64 // Unix seconds
}

// readRuns returns the runs of each task index, in the order of their first lines.
func (j *detachedJob) readRuns() (map[int][]*taskRun, error) {
	content, err := os.ReadFile(filepath.Join(j.dir, "progress"))
	if err != nil {
		return nil, err
	}
	runsByTask := map[int][]*taskRun{}
	for lineNumber, line := range slices.Collect(strings.Lines(string(content))) {
		var index int
		var container uint64
		var timestamp string
		if _, err := fmt.Sscan(line, &index, &container, &timestamp); err != nil {
			return nil, fmt.Errorf("invalid line %q in the progress file: %w", line, err)
		}
		seconds, _ := strconv.ParseFloat(strings.TrimSuffix(timestamp, ".N"), 64) // the date of an older macOS lacks %N
		runIndex := slices.IndexFunc(runsByTask[index], func(run *taskRun) bool { return run.container == container })
		if runIndex < 0 {
			runIndex = len(runsByTask[index])
			runsByTask[index] = append(runsByTask[index], &taskRun{container: container, firstLine: lineNumber, firstTime: seconds})
		}
		run := runsByTask[index][runIndex]
		run.writeCount, run.lastLine, run.lastTime = run.writeCount+1, lineNumber, seconds
	}
	return runsByTask, nil
}

// checkFencing must follow checkLostNode, so that it also sees a lost run that resumed when its node rejoined.
func (d *drill) checkFencing(context.Context) (Check, error) {
	j := d.getLatestDetachedJob()
	runsByTask, err := j.readRuns()
	if err != nil {
		return Check{}, err
	}
	var problems problemList
	minGapSeconds := math.Inf(1)
	for _, index := range slices.Sorted(maps.Keys(j.lostTaskPIDs)) {
		lostRun, rerun := runsByTask[index][0], runsByTask[index][1] // awaitRerunProgress has seen both
		gapSeconds := rerun.firstTime - lostRun.lastTime
		if minGapSeconds = min(minGapSeconds, gapSeconds); lostRun.lastLine > rerun.firstLine {
			problems.addf("task %d was still writing in container %d, %.0f ms after its rerun had started in container %d",
				index, lostRun.container, -1000*gapSeconds, rerun.container)
		}
	}
	claim := fmt.Sprintf("each of the %d lost tasks stopped writing before its rerun started", len(j.lostTaskPIDs))
	if len(problems) == 0 {
		claim += fmt.Sprintf(", by at least %.0f ms", 1000*minGapSeconds)
	}
	return newCheck(claim, problems), nil
}
