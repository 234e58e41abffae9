package drill

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// planUpgrade sets the drill's rounds to the steps of a rolling upgrade. Before the upgrade proceeds,
// each release leads the other, and the first upgraded server is rolled back.
func (d *drill) planUpgrade() error {
	path, err := exec.LookPath(d.UpgradeFrom)
	if err == nil {
		d.UpgradeFrom, err = filepath.Abs(path)
	}
	if err != nil {
		return fmt.Errorf("--upgrade-from must be the path of an older bobbin executable: %w", err)
	}
	upgradeServer := Fault{Name: "upgrade-server", inject: (*drill).upgradeServer}
	rollBackServer := Fault{Name: "roll-back-server", inject: (*drill).rollBackServer}
	switchLeader := Fault{
		Name: "switch-leader", needsRelays: true,
		prepare: (*drill).sendSnapshotToOtherRelease, beforeInject: (*drill).stopThirdServer, inject: (*drill).stepDownToReceiver,
	}
	upgradeAgent := Fault{Name: "upgrade-agent", affectsNoServer: true, inject: (*drill).upgradeAgent}
	steps := slices.Concat(
		[]Fault{upgradeServer, switchLeader, switchLeader, rollBackServer, upgradeServer, upgradeServer, upgradeServer},
		slices.Repeat([]Fault{upgradeAgent}, len(newAgentSpecs())),
	)
	for _, step := range steps {
		// One task of the detached job exits during each step, so its master always has work.
		step.finish = func(d *drill, _ context.Context, _ *localcluster.Process) error {
			return d.getLatestDetachedJob().unblockTasks(1)
		}
		step.checks = []checkFunc{(*drill).checkUpgradeStep}
		d.faults = append(d.faults, step)
	}
	// Finally, a master of the new release takes over that job from the old one's checkpoint.
	replaceMaster := killMasterFault
	replaceMaster.prepare = nil
	d.faults = append(d.faults, replaceMaster)
	d.Rounds = len(d.faults)
	return nil
}

// startUpgradeWorkload submits a detached job with the old release's own command. It also makes the
// leader, which is upgraded first, store a snapshot in the old format.
func (d *drill) startUpgradeWorkload(ctx context.Context) error {
	view, err := d.readView(ctx)
	if err != nil {
		return err
	}
	d.initialClusterVersion = view.ClusterVersion
	j, err := d.addDetachedJob(detachedTaskCount + d.Rounds - 1)
	if err != nil {
		return err
	}
	appID, err := d.cluster.RunOldBinary(ctx, append([]string{
		"run", "--detach", "--queue", detachedQueue, "--require", "role=" + workRole, "--memory", "128MiB",
		"--tasks", strconv.Itoa(j.taskCount), "--parallel", strconv.Itoa(runningTaskCount), "--",
	}, j.buildTaskCommand()...)...)
	if err != nil {
		return err
	}
	if j.app, err = spec.ParseApp(appID); err != nil {
		return err
	}
	if err := j.awaitTaskStarts(ctx); err != nil {
		return err
	}
	paddingApp, err := d.compactLog(ctx)
	if err != nil {
		return err
	}
	return d.killApp(ctx, paddingApp)
}

// findByRelease returns the first of names that runs the new release if isUpgraded, and otherwise the
// old one. It returns "" if there is none.
func (d *drill) findByRelease(names []string, isUpgraded bool) string {
	for _, name := range names {
		if d.cluster.IsUpgraded(name) == isUpgraded {
			return name
		}
	}
	return ""
}

func (d *drill) upgradeServer(_ context.Context, leader *localcluster.Process) (string, error) {
	name, err := d.switchServerRelease(leader, true)
	return "Stopped " + name + " with SIGTERM, and upgraded it", err
}

func (d *drill) rollBackServer(_ context.Context, leader *localcluster.Process) (string, error) {
	name, err := d.switchServerRelease(leader, false)
	return "Stopped " + name + " with SIGTERM, and rolled it back", err
}

// switchServerRelease stops a server that is not on the release that isUpgraded selects, preferably the
// leader. The end of the round starts it on that release.
func (d *drill) switchServerRelease(leader *localcluster.Process, isUpgraded bool) (string, error) {
	name := d.findByRelease(append([]string{leader.Name}, d.cluster.Servers...), !isUpgraded)
	d.cluster.SetUpgraded(name, isUpgraded)
	return name, d.cluster.Process(name).Terminate()
}

// upgradeAgent uses SIGKILL, because the agents of a local cluster stop their tasks on SIGTERM.
func (d *drill) upgradeAgent(context.Context, *localcluster.Process) (string, error) {
	name := d.findByRelease(d.cluster.Agents, false)
	d.cluster.SetUpgraded(name, true)
	d.cluster.Process(name).Kill()
	return "Killed " + name + " with SIGKILL, and upgraded it", nil
}

// sendSnapshotToOtherRelease makes a follower that runs a different release from the leader install the
// leader's snapshot.
func (d *drill) sendSnapshotToOtherRelease(ctx context.Context) error {
	leader, err := d.cluster.FindLeader(ctx)
	if err != nil {
		return err
	}
	d.transfer = &snapshotTransfer{sender: leader.Name, receiver: d.findByRelease(d.cluster.Servers, !d.cluster.IsUpgraded(leader.Name))}
	d.cluster.Isolate(d.transfer.receiver)
	paddingApp, err := d.compactLog(ctx)
	if err != nil {
		return err
	}
	if err := d.restoreCluster(ctx); err != nil {
		return err
	}
	return d.killApp(ctx, paddingApp)
}

// stopThirdServer leaves the snapshot's receiver as the only candidate, and every quorum mixed.
func (d *drill) stopThirdServer(ctx context.Context) error {
	i := slices.IndexFunc(d.cluster.Servers, func(name string) bool { return name != d.transfer.sender && name != d.transfer.receiver })
	if err := d.cluster.Process(d.cluster.Servers[i]).Terminate(); err != nil {
		return err
	}
	_, err := d.cluster.FindLeader(ctx)
	return err
}

func (d *drill) stepDownToReceiver(ctx context.Context, _ *localcluster.Process) (string, error) {
	receiver := d.transfer.receiver
	// Retry, because the sender can win the election that the transfer starts.
	err := wait.Poll(ctx, pollInterval, operationTimeout, func(ctx context.Context) error {
		leader, err := d.cluster.FindLeader(ctx)
		if err != nil || leader.Name == receiver {
			return err
		}
		_, err = d.cluster.Client.Cluster.StepDown(ctx, &api.StepDownRequest{})
		return cmp.Or(err, fmt.Errorf("%s has not become the leader", receiver))
	})
	return fmt.Sprintf("Transferred leadership from %s to %s, which runs the other release", d.transfer.sender, receiver), err
}

// checkUpgradeStep checks that the detached job has advanced, and that the cluster version stays
// unchanged until the last server is upgraded, and then rises.
func (d *drill) checkUpgradeStep(ctx context.Context) (Check, error) {
	if err := d.getLatestDetachedJob().awaitTaskStarts(ctx); err != nil {
		return Check{}, err
	}
	expected, reason := d.MaxClusterVersion, "every server is upgraded"
	if name := d.findByRelease(d.cluster.Servers, false); name != "" {
		expected, reason = d.initialClusterVersion, name+" runs the old release"
	}
	var problems problemList
	problems.addError(reason, wait.Poll(ctx, pollInterval, d.checkTimeout, func(ctx context.Context) error {
		var view View
		if err := view.readStatus(ctx, d.cluster.Client); err != nil || view.ClusterVersion == expected {
			return err
		}
		return fmt.Errorf("the cluster version is %d", view.ClusterVersion)
	}))
	return newCheck(fmt.Sprintf("the detached job started its next task, and the cluster version is %d, because %s", expected, reason), problems), nil
}

// checkOldClient checks that the old release's commands still work on the upgraded cluster.
func (d *drill) checkOldClient(ctx context.Context) (Check, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	view, err := d.readView(ctx)
	if err != nil {
		return Check{}, err
	}
	var problems problemList
	for _, args := range [][]string{{"status"}, {"cluster", "verify"}, {"run", "--queue", workQueue, "--memory", "128MiB", "--", "sh", "-c", "echo ok"}} {
		_, err := d.cluster.RunOldBinary(ctx, args...)
		problems.addError("a command failed", err)
	}
	claim := fmt.Sprintf("the cluster version went from %d to %d, and the old release's status, verify and run commands still work", d.initialClusterVersion, view.ClusterVersion)
	return newCheck(claim, problems), nil
}
