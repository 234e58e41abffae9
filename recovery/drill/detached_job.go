package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The number of a detached job's tasks in each state when the fault is injected.
const (
	finishedTaskCount = 2
	runningTaskCount  = 3
	pendingTaskCount  = 2
	detachedTaskCount = finishedTaskCount + runningTaskCount + pendingTaskCount
)

// A detachedJob is a job whose master the cluster runs, as for `run --detach`. Each task writes its PID
// to INDEX.pid in dir, and runs until a file named INDEX exists there. Meanwhile it appends its index,
// container and the time to the file "progress".
type detachedJob struct {
	app       uint64
	dir       string
	journal   taskJournal // keyed by task index
	taskCount int

	// These record what the drill has done to the job, from which its expected results follow.
	unblockedCount    int
	killedMasterCount int
	lostTaskPIDs      map[int]int // the PID of the lost run, by task index
	hasEnded          bool
}

// addDetachedJob creates the files of a job that has not been submitted yet.
func (d *drill) addDetachedJob(taskCount int) (*detachedJob, error) {
	dir, err := os.MkdirTemp(string(d.cluster.ClusterDirectory), "detached-")
	if err != nil {
		return nil, err
	}
	j := &detachedJob{dir: dir, journal: taskJournal(filepath.Join(dir, "journal")), taskCount: taskCount, lostTaskPIDs: map[int]int{}}
	d.detachedJobs = append(d.detachedJobs, j)
	return j, errors.Join(os.WriteFile(string(j.journal), nil, 0o600), j.unblockTasks(finishedTaskCount))
}

func (d *drill) getLatestDetachedJob() *detachedJob { return d.detachedJobs[len(d.detachedJobs)-1] }

func (j *detachedJob) buildTaskCommand() []string {
	const script = `i=$BOBBIN_TASK_INDEX; printf %s $$ >"$1/$i.pid"; echo "start $i" >>"$1/journal"
until [ -e "$1/$i" ]; do echo "$i $BOBBIN_CONTAINER $(date +%s.%N)" >>"$1/progress"; sleep 0.02; done
echo "end $i" >>"$1/journal"`
	return []string{"sh", "-c", script, "task", j.dir}
}

// submitDetachedJob submits a job with the Ask and AllowOverlap of template, and waits until
// runningTaskCount of its tasks are blocked.
func (d *drill) submitDetachedJob(ctx context.Context, template job.Job) error {
	j, err := d.addDetachedJob(detachedTaskCount)
	if err != nil {
		return err
	}
	template.App, template.Task = &spec.App{Name: "detached", Queue: detachedQueue}, &spec.Task{Command: j.buildTaskCommand()}
	template.Tasks, template.Parallel = j.taskCount, runningTaskCount
	app, err := template.BuildDetachedApp()
	if err != nil {
		return err
	}
	app.Master.Resources.Named = map[string]int64{masterSlotResource: 1}
	response, err := d.cluster.Client.Apps.Submit(ctx, &api.SubmitRequest{App: app})
	if err != nil {
		return err
	}
	j.app = response.App
	return j.awaitTaskStarts(ctx)
}

// unblockTasks lets the next count tasks exit.
func (j *detachedJob) unblockTasks(count int) error {
	for range count {
		if err := os.WriteFile(filepath.Join(j.dir, strconv.Itoa(j.unblockedCount)), nil, 0o600); err != nil {
			return err
		}
		j.unblockedCount++
	}
	return nil
}

// countExpectedStarts returns the number of task runs once the master has replaced every task that was
// unblocked or lost.
func (j *detachedJob) countExpectedStarts() uint64 {
	return uint64(min(j.unblockedCount+runningTaskCount, j.taskCount) + len(j.lostTaskPIDs))
}

func (j *detachedJob) awaitTaskStarts(ctx context.Context) error {
	return loadgen.WaitForCount(ctx, func() (startCount uint64) {
		runCounts, _ := j.journal.readRunCounts() // checkDetachedJob reports a read error
		for _, count := range runCounts {
			startCount += uint64(count.starts)
		}
		return startCount
	}, j.countExpectedStarts(), "task runs of the detached job have started")
}

// addToCounters adds the counters that the job must have once awaitTaskStarts has returned.
func (j *detachedJob) addToCounters(counters *spec.Counters) {
	counters.Granted += j.countExpectedStarts() + uint64(j.killedMasterCount) + 1
	counters.Completed += uint64(j.unblockedCount + j.killedMasterCount)
	counters.Failed += uint64(j.killedMasterCount)
	counters.Lost += uint64(len(j.lostTaskPIDs))
	if j.hasEnded {
		counters.Completed++ // the last master
	}
}

// findMaster returns the master's process, whose arguments include the tasks' command.
func (j *detachedJob) findMaster(ctx context.Context) (*process.Process, error) {
	processes, err := process.ProcessesWithContext(ctx)
	if err != nil {
		return nil, err
	}
	for _, candidate := range processes {
		args, _ := candidate.CmdlineSliceWithContext(ctx) // empty if the process has exited
		if slices.Contains(args, job.MasterCommand) && slices.Contains(args, j.dir) {
			return candidate, nil
		}
	}
	return nil, fmt.Errorf("no process is the master of %s", spec.FormatApp(j.app))
}

// killMaster also lets one task exit while the job has no master.
func (d *drill) killMaster(ctx context.Context, _ *localcluster.Process) (string, error) {
	j := d.getLatestDetachedJob()
	master, err := j.findMaster(ctx)
	if err == nil {
		err = master.KillWithContext(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("killing the master: %w", err)
	}
	j.killedMasterCount++
	return "Killed the master of " + spec.FormatApp(j.app) + " with SIGKILL", j.unblockTasks(1)
}

// finishDetachedJob lets all the tasks exit, and returns the app once it has ended. The running tasks
// stay blocked until the master has started every expected one, so a second master has to adopt them.
func (d *drill) finishDetachedJob(ctx context.Context, j *detachedJob) (*api.AppInfo, error) {
	if err := j.awaitTaskStarts(ctx); err != nil {
		return nil, err
	}
	if err := j.unblockTasks(j.taskCount - j.unblockedCount); err != nil {
		return nil, err
	}
	j.hasEnded = true
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return d.cluster.Client.Apps.Wait(ctx, &api.WaitRequest{App: j.app})
}

func (d *drill) checkDetachedJob(ctx context.Context) (Check, error) {
	j := d.getLatestDetachedJob()
	app, err := d.finishDetachedJob(ctx, j)
	if err != nil {
		return Check{}, fmt.Errorf("waiting for the detached job: %w", err)
	}
	runCounts, err := j.journal.readRunCounts()
	if err != nil {
		return Check{}, err
	}
	var problems problemList
	for i := range j.taskCount {
		expected := runCount{starts: 1, ends: 1}
		if _, isLost := j.lostTaskPIDs[i]; isLost {
			expected.starts++
		}
		if actual := runCounts[uint64(i)]; actual != expected {
			problems.addf("task %d started %d times and ended %d times, expected %d and %d", i, actual.starts, actual.ends, expected.starts, expected.ends)
		}
	}
	if app.State != spec.AppState_APP_STATE_SUCCEEDED || int(app.Attempts) != j.killedMasterCount+1 {
		problems.addf("the app is in state %s after %d master attempts: %s", app.State.Label(), app.Attempts, app.Message)
	}
	expected := &spec.Counters{}
	if j.addToCounters(expected); !app.Counters.EqualVT(expected) {
		problems.addf("the app has counters {%v}, expected {%v}", app.Counters, expected)
	}
	claim := fmt.Sprintf("a second master adopted the job's containers, and each of its %d tasks ran exactly once", j.taskCount)
	if j.killedMasterCount == 0 {
		claim = fmt.Sprintf("the detached job reran its %d lost tasks, and each of its %d tasks completed exactly once", len(j.lostTaskPIDs), j.taskCount)
	}
	return newCheck(claim, problems), os.RemoveAll(j.dir)
}
