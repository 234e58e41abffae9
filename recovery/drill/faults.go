package drill

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Fault is one kind of failure that a drill can inject.
type Fault struct {
	Name, Summary string

	// prepare, if set, creates the workload or client that the fault needs.
	prepare func(d *drill, ctx context.Context) error
	// beforeInject, if set, runs just before inject, and is not part of the gap.
	beforeInject func(d *drill, ctx context.Context) error
	// inject returns the text for Round.Action. It returns as soon as the fault has taken effect,
	// and no earlier, so that no later ask can be served as if there were no fault.
	inject func(d *drill, ctx context.Context, leader *localcluster.Process) (string, error)
	// finish, if set, runs after the first grant that follows the fault, and before restoreCluster.
	finish func(d *drill, ctx context.Context, leader *localcluster.Process) error
	// checks run in addition to those of every round.
	checks []checkFunc

	// affectsNoServer omits the gap, which would only be the latency of an idle leader.
	affectsNoServer               bool
	needsRelays, needsWriteDelays bool
}

// Faults lists every fault. The first is the default.
var Faults = []Fault{
	{Name: "kill-leader", Summary: "SIGKILL to the leader", inject: (*drill).killLeader},
	{Name: "freeze-leader", Summary: "SIGSTOP to the leader, and SIGCONT once a new leader is elected", inject: (*drill).freezeLeader},
	{
		Name: "partition-leader", Summary: "the leader is partitioned from the other servers, but not from clients", needsRelays: true,
		prepare: (*drill).attachPinnedClient, inject: (*drill).partitionLeader, finish: (*drill).stopPinnedClient,
		checks: []checkFunc{(*drill).checkPinnedClient},
	},
	{
		Name: "stall-snapshot", Summary: "SIGSTOP to the leader while it sends a snapshot to a follower", needsRelays: true,
		prepare: (*drill).prepareSnapshotTransfer, beforeInject: (*drill).stallSnapshotTransfer, inject: (*drill).freezeSnapshotSender,
		finish: (*drill).readNewLeader, checks: []checkFunc{(*drill).checkSnapshotTransfer},
	},
	{
		Name: "slow-leader-disk", Summary: "each write of the leader takes " + writeDelay.String(), needsWriteDelays: true,
		inject: (*drill).slowLeaderDisk, finish: (*drill).restoreDisk, checks: []checkFunc{(*drill).checkSlowDisk},
	},
	{
		Name: "slow-follower-disk", Summary: "each write of one follower takes " + writeDelay.String(), needsWriteDelays: true,
		inject: (*drill).slowFollowerDisk, finish: (*drill).restoreDisk, checks: []checkFunc{(*drill).checkSlowDisk},
	},
	{Name: "step-down", Summary: "SIGTERM to the leader, which transfers leadership", inject: (*drill).terminateLeader, finish: (*drill).awaitExit},
	{Name: "kill-all", Summary: "SIGKILL to all three servers, which are then restarted", inject: (*drill).killAllServers},
	{
		Name: "rolling-restart", Summary: "each server is stopped and restarted in turn, the leader first",
		inject: (*drill).terminateLeader, finish: (*drill).restartOtherServers,
	},
	{
		Name: "replace-server", Summary: "SIGKILL to the leader, which is then replaced by a new server",
		inject: (*drill).killLeader, finish: (*drill).replaceServer,
	},
	{Name: "kill-agent", Summary: "SIGKILL to an agent, whose tasks keep running", affectsNoServer: true, inject: (*drill).killAgent},
	{
		Name: "lose-node", Summary: "SIGKILL to an agent, which is restarted only after its node is lost", affectsNoServer: true,
		prepare: (*drill).prepareNodeLoss, inject: (*drill).loseNode, finish: (*drill).awaitLossReports,
		checks: []checkFunc{(*drill).checkLostNode, (*drill).checkDetachedJob},
	},
	{
		Name: "freeze-agent", Summary: "SIGSTOP to an agent until its node is lost; its fenced tasks must stop first", affectsNoServer: true,
		prepare: (*drill).prepareFencedJob, inject: (*drill).freezeAgent, finish: (*drill).awaitRerunProgress, checks: fencingChecks,
	},
	{
		Name: "partition-node", Summary: "an agent is partitioned until its node is lost; its fenced tasks must stop first", affectsNoServer: true, needsRelays: true,
		prepare: (*drill).prepareNodePartition, inject: (*drill).partitionNode, finish: (*drill).awaitRerunProgress, checks: fencingChecks,
	},
	killMasterFault,
}

var fencingChecks = []checkFunc{(*drill).checkLostNode, (*drill).checkFencing, (*drill).checkDetachedJob}

var killMasterFault = Fault{
	Name: "kill-master", Summary: "SIGKILL to the master of a detached job, which the cluster restarts", affectsNoServer: true,
	prepare: func(d *drill, ctx context.Context) error { return d.submitDetachedJob(ctx, job.Job{Ask: workAsk}) },
	inject:  (*drill).killMaster, checks: []checkFunc{(*drill).checkDetachedJob},
}

// FaultNames returns the name of each of Faults.
func FaultNames() (names []string) {
	for _, fault := range Faults {
		names = append(names, fault.Name)
	}
	return names
}

func findFaults(names []string) (faults []Fault, _ error) {
	for _, name := range names {
		i := slices.Index(FaultNames(), strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("unknown fault %q; choose from %s", name, strings.Join(FaultNames(), ", "))
		}
		faults = append(faults, Faults[i])
	}
	return faults, nil
}

// pickFollower returns a random server other than leaderName.
func (d *drill) pickFollower(leaderName string) string {
	followers := slices.DeleteFunc(slices.Clone(d.cluster.Servers), func(name string) bool { return name == leaderName })
	return followers[d.random.IntN(len(followers))]
}

func (*drill) killLeader(_ context.Context, leader *localcluster.Process) (string, error) {
	leader.Kill()
	return "Killed the leader, " + leader.Name + ", with SIGKILL", nil
}

func (*drill) freezeLeader(_ context.Context, leader *localcluster.Process) (string, error) {
	leader.Freeze()
	return "Froze the leader, " + leader.Name + ", with SIGSTOP", nil
}

func (d *drill) terminateLeader(ctx context.Context, leader *localcluster.Process) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	stream, err := d.findServer(leader.Name).Cluster.WatchLeader(ctx, &api.WatchLeaderRequest{})
	if err != nil {
		return "", err
	}
	leader.Signal(syscall.SIGTERM)
	// The server is no longer the leader once it reports that, or closes the stream.
	for isLeader := true; isLeader; {
		leadership, _ := stream.Recv()
		isLeader = leadership.GetLeading()
	}
	if ctx.Err() != nil {
		return "", fmt.Errorf("%s is still the leader after SIGTERM: %w", leader.Name, context.Cause(ctx))
	}
	return "Stopped the leader, " + leader.Name + ", with SIGTERM", nil
}

func (*drill) awaitExit(ctx context.Context, process *localcluster.Process) error {
	select {
	case <-process.Exited():
		return nil
	case <-time.After(operationTimeout):
		return fmt.Errorf("%s is still running %s after SIGTERM", process.Name, operationTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// restartOtherServers stops each server other than oldLeader, after restoring the previous one. The
// end of the round restarts the last.
func (d *drill) restartOtherServers(ctx context.Context, oldLeader *localcluster.Process) error {
	if err := d.awaitExit(ctx, oldLeader); err != nil {
		return err
	}
	for _, name := range d.cluster.Servers {
		if name == oldLeader.Name {
			continue
		}
		if err := d.restoreCluster(ctx); err != nil {
			return err
		}
		if err := d.cluster.Process(name).Terminate(); err != nil {
			return err
		}
	}
	return nil
}

func (d *drill) replaceServer(ctx context.Context, killed *localcluster.Process) error {
	_, err := d.cluster.ReplaceServer(ctx, killed.Name)
	return err
}

func (d *drill) killAllServers(context.Context, *localcluster.Process) (string, error) {
	// Every server is signaled before any wait, so that no new leader is elected in between.
	for _, name := range d.cluster.Servers {
		d.cluster.Process(name).Signal(syscall.SIGKILL)
	}
	for _, name := range d.cluster.Servers {
		<-d.cluster.Process(name).Exited()
	}
	return "Killed all the servers with SIGKILL and restarted them", d.cluster.Start(d.cluster.Servers...)
}

func (d *drill) killAgent(context.Context, *localcluster.Process) (string, error) {
	name := d.cluster.Agents[d.random.IntN(len(d.cluster.Agents))]
	d.cluster.Process(name).Kill()
	return "Killed " + name + " with SIGKILL", nil
}

// restoreCluster ends any partition or stall, resumes frozen processes, restarts stopped ones, and waits until
// all are ready. It returns an error if a process failed by itself, because no fault should cause that.
func (d *drill) restoreCluster(ctx context.Context) error {
	d.cluster.Reconnect()
	d.unreachableNode = ""
	for _, name := range d.cluster.Names() {
		process := d.cluster.Process(name)
		if err := process.Failure(); err != nil {
			return err
		}
		process.Thaw()
	}
	if err := d.cluster.Start(d.cluster.Names()...); err != nil {
		return err
	}
	return d.cluster.WaitUntilReady(ctx)
}
