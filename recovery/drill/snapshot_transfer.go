package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// paddingBytes is the size of the checkpoint that fills the log, and so the minimum size of a snapshot.
	paddingBytes = 512 << 10
	// stallAfterBytes exceeds any log entry of the other workloads, so only a snapshot is stalled.
	stallAfterBytes = paddingBytes / 2
)

// A snapshotTransfer is the state of a round in which a follower needs a snapshot.
type snapshotTransfer struct {
	sender, receiver string
	paddingApp       uint64
	newLeader        string // as the receiver reported it while the sender was frozen
}

func (d *drill) prepareSnapshotTransfer(ctx context.Context) error {
	if err := d.cluster.RestartUnrelayedServers(ctx); err != nil {
		return err
	}
	leader, err := d.cluster.FindLeader(ctx)
	if err != nil {
		return err
	}
	d.transfer = &snapshotTransfer{receiver: d.pickFollower(leader.Name)}
	d.cluster.Isolate(d.transfer.receiver)
	d.transfer.paddingApp, err = d.compactLog(ctx)
	return err
}

// compactLog makes the leader delete every entry that its log has now, so that an isolated follower
// can catch up only from a snapshot. It replaces an app's checkpoint until the leader has taken two
// snapshots, because the log retains the entries since the previous one.
//
// Every snapshot includes that checkpoint until the caller kills paddingApp.
func (d *drill) compactLog(ctx context.Context) (paddingApp uint64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	master, err := d.cluster.Client.Submit(ctx, &spec.App{Name: "padding", Queue: workQueue})
	if err != nil {
		return 0, err
	}
	defer master.Close()
	mark, err := d.cluster.Client.Cluster.Mark(ctx, &api.MarkRequest{})
	if err != nil {
		return 0, err
	}
	if err := d.appendUntilSnapshots(ctx, master, mark.Index); err != nil {
		return 0, fmt.Errorf("waiting for the leader to take two snapshots after index %d: %w", mark.Index, err)
	}
	return master.App, nil
}

func (d *drill) appendUntilSnapshots(ctx context.Context, master *client.Master, afterIndex uint64) error {
	padding := make([]byte, paddingBytes)
	rand.Read(padding)
	for {
		if err := errors.Join(master.Acknowledge(padding), master.Flush(ctx)); err != nil {
			return err
		}
		leader, err := d.cluster.FindLeader(ctx)
		if err != nil || d.countSnapshots(leader.Name, afterIndex) >= 2 {
			return err
		}
	}
}

// countSnapshots returns the number of the server's complete snapshots whose index exceeds afterIndex.
func (d *drill) countSnapshots(server string, afterIndex uint64) (count int) {
	entries, _ := os.ReadDir(filepath.Join(d.cluster.Dir(server), "snapshots")) // on an error, the caller times out
	for _, entry := range entries {
		var term, index uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-%d-", &term, &index); err == nil && index > afterIndex && filepath.Ext(entry.Name()) != ".tmp" {
			count++
		}
	}
	return count
}

// stallSnapshotTransfer reconnects the follower, and returns once it has received part of a snapshot.
func (d *drill) stallSnapshotTransfer(ctx context.Context) error {
	sender := d.cluster.StallNextTransfer(d.transfer.receiver, stallAfterBytes)
	d.cluster.Reconnect()
	select {
	case d.transfer.sender = <-sender:
		return nil
	case <-time.After(operationTimeout):
		return fmt.Errorf("%s was sent no snapshot within %s", d.transfer.receiver, operationTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (d *drill) freezeSnapshotSender(context.Context, *localcluster.Process) (string, error) {
	d.cluster.Process(d.transfer.sender).Freeze()
	return fmt.Sprintf("Froze the leader, %s, with SIGSTOP while it was sending a snapshot to %s", d.transfer.sender, d.transfer.receiver), nil
}

// readNewLeader must run while the sender is still frozen.
func (d *drill) readNewLeader(ctx context.Context, _ *localcluster.Process) error {
	info, err := d.findServer(d.transfer.receiver).Cluster.Describe(ctx, &api.DescribeRequest{})
	d.transfer.newLeader = info.GetLeader()
	return err
}

func (d *drill) checkSnapshotTransfer(ctx context.Context) (Check, error) {
	var problems problemList
	transfer := d.transfer
	if transfer.newLeader == transfer.sender {
		problems.addf("it still follows %s", transfer.sender)
	}
	claim := fmt.Sprintf("%s abandoned the snapshot, and followed a new leader while %s was frozen", transfer.receiver, transfer.sender)
	return newCheck(claim, problems), d.killApp(ctx, transfer.paddingApp)
}
