package drill

import (
	"context"
	"fmt"
	"time"

	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// writeDelay is far longer than a healthy fsync, and spans several heartbeats between servers.
const writeDelay = 500 * time.Millisecond

// A slowDisk is one server's period of delayed writes.
type slowDisk struct {
	server    string
	startedAt time.Time
	// applyLatency is the time from startedAt until the server had applied the first grant after it.
	applyLatency time.Duration
}

func (d *drill) slowLeaderDisk(_ context.Context, leader *localcluster.Process) (string, error) {
	return d.delayWrites("the leader", leader.Name)
}

func (d *drill) slowFollowerDisk(_ context.Context, leader *localcluster.Process) (string, error) {
	return d.delayWrites("a follower", d.pickFollower(leader.Name))
}

func (d *drill) delayWrites(role, server string) (string, error) {
	d.slowDisk = &slowDisk{server: server, startedAt: time.Now()}
	return fmt.Sprintf("Delayed each write of %s, %s, by %s", role, server, writeDelay), d.cluster.SetWriteDelay(server, writeDelay)
}

// restoreDisk ends the delay once the slow server has applied an entry that was created during it.
func (d *drill) restoreDisk(ctx context.Context, leader *localcluster.Process) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	disk := d.slowDisk
	leaderInfo, err := d.findServer(leader.Name).Cluster.Describe(ctx, &api.DescribeRequest{})
	if err != nil {
		return err
	}
	if _, err := d.findServer(disk.server).WaitForIndex(ctx, leaderInfo.AppliedIndex); err != nil {
		return fmt.Errorf("waiting for %s to apply index %d: %w", disk.server, leaderInfo.AppliedIndex, err)
	}
	disk.applyLatency = time.Since(disk.startedAt)
	return d.cluster.SetWriteDelay(disk.server, 0)
}

func (d *drill) checkSlowDisk(context.Context) (Check, error) {
	var problems problemList
	disk := d.slowDisk
	if disk.applyLatency < writeDelay {
		problems.addf("it applied a new entry after %s, although storing it takes %s", disk.applyLatency.Round(time.Millisecond), writeDelay)
	}
	return newCheck(disk.server+" kept applying the log on its slow disk, and stored each entry first", problems), nil
}
