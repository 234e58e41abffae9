package drill

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// shortNodeExpiry is the minimum node_expiry. It applies only once the agent has been down for
	// agentDowntime, so the node is lost at once, and no busy node has time to expire with it.
	shortNodeExpiry = time.Second
	agentDowntime   = shortNodeExpiry + 100*time.Millisecond
)

// getNodeToLose returns the workRole node that has only the containers of the two jobs.
func (d *drill) getNodeToLose() string { return d.cluster.Agents[1] }

// newJobOnNodeToLose returns a job whose tasks run on the node, and can be rerun on another.
func (d *drill) newJobOnNodeToLose() job.Job {
	ask := newRoleAsk(workRole, &spec.Resources{Memory: 128 << 20})
	ask.Prefer, ask.LocalityWaitMs = []string{d.getNodeToLose()}, new(int64(0))
	return job.Job{Ask: ask}
}

// prepareNodeLoss starts a job that is not fenced, so the node's loss does not wait for its lease.
func (d *drill) prepareNodeLoss(ctx context.Context) error {
	template := d.newJobOnNodeToLose()
	template.AllowOverlap = true
	return d.submitDetachedJob(ctx, template)
}

// loseNode kills the node's agent, and waits until the leader has declared the node lost. Its tasks
// keep running until the agent is restarted.
func (d *drill) loseNode(ctx context.Context, _ *localcluster.Process) (string, error) {
	name := d.getNodeToLose()
	if err := d.getLatestDetachedJob().recordLostTasks(); err != nil {
		return "", err
	}
	d.job.allowLossOn(name)
	d.cluster.Process(name).Kill()
	if err := wait.Sleep(ctx, agentDowntime); err != nil {
		return "", err
	}
	if err := d.setNodeExpiry(ctx, shortNodeExpiry.Milliseconds()); err != nil {
		return "", err
	}
	return "Killed " + name + " with SIGKILL, and let its node expire", d.awaitLossAndRestoreExpiry(ctx, name)
}

func (d *drill) awaitLossAndRestoreExpiry(ctx context.Context, nodeName string) error {
	err := d.awaitNode(ctx, nodeName, "has not been declared lost", func(node *api.NodeDetail) bool {
		return node.Info.State == spec.NodeState_NODE_STATE_LOST
	})
	if err != nil {
		return err
	}
	return d.setNodeExpiry(ctx, spec.DefaultConfig().Settings.NodeExpiryMs)
}

// awaitNode waits until the node meets condition. problem follows its name in the error for a timeout.
func (d *drill) awaitNode(ctx context.Context, name, problem string, condition func(*api.NodeDetail) bool) error {
	return loadgen.WaitUntil(ctx, func() (bool, string) {
		node, err := d.cluster.Client.Nodes.Get(ctx, &api.GetNodeRequest{Node: name})
		if err != nil {
			return false, err.Error()
		}
		return condition(node), name + " " + problem
	})
}

func (d *drill) setNodeExpiry(ctx context.Context, expiryMs int64) error {
	return d.updateSettings(ctx, func(settings *spec.Settings) { settings.NodeExpiryMs = expiryMs })
}

// recordLostTasks marks each running task as lost.
func (j *detachedJob) recordLostTasks() error {
	for i := j.unblockedCount; i < j.unblockedCount+runningTaskCount; i++ {
		content, err := os.ReadFile(filepath.Join(j.dir, strconv.Itoa(i)+".pid"))
		if err != nil {
			return err
		}
		if j.lostTaskPIDs[i], err = strconv.Atoi(string(content)); err != nil {
			return fmt.Errorf("the PID of task %d: %w", i, err)
		}
	}
	return nil
}

// awaitLossReports waits until the background job's master has received a report for each lost
// container, and the detached job has rerun its tasks, all while the node is still lost.
func (d *drill) awaitLossReports(ctx context.Context, _ *localcluster.Process) error {
	app, err := d.cluster.Client.Apps.Get(ctx, &api.GetAppRequest{App: d.job.App})
	if err != nil {
		return err
	}
	err = loadgen.WaitForCount(ctx, d.job.lostCount, app.Info.Counters.GetLost(), "lost containers have been reported to their master")
	if err != nil {
		return err
	}
	d.job.allowLossOn("")
	return d.getLatestDetachedJob().awaitTaskStarts(ctx)
}

// checkLostNode checks that the node, which has rejoined, stops the tasks that were rerun elsewhere.
// The tracker and the counters show that each container was reported lost exactly once.
func (d *drill) checkLostNode(ctx context.Context) (Check, error) {
	var problems problemList
	j := d.getLatestDetachedJob()
	err := wait.Poll(ctx, pollInterval, d.checkTimeout, func(ctx context.Context) error {
		for index, pid := range j.lostTaskPIDs {
			if exists, err := process.PidExistsWithContext(ctx, int32(pid)); err != nil {
				return err
			} else if exists {
				return fmt.Errorf("task %d is still running as process %d", index, pid)
			}
		}
		return nil
	})
	problems.addError("after the node rejoined", err)
	claim := fmt.Sprintf("%s was declared lost, rejoined, and stopped the %d tasks that had been rerun elsewhere", d.getNodeToLose(), len(j.lostTaskPIDs))
	return newCheck(claim, problems), nil
}
