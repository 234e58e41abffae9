package raftnode

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// A loopDisk is an ext4 file system on a loop device. The kernel decides what reaches its image, so
// only a real fsync makes a write survive cutPower.
type loopDisk struct {
	*testing.T
	image, mountPoint string
}

func runProgram(name string, arguments ...string) error {
	if output, err := exec.Command(name, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

// newLoopDisk mounts an empty disk. Outside CI, it skips the test if that is not possible.
func newLoopDisk(t *testing.T) *loopDisk {
	t.Helper()
	d := &loopDisk{t, filepath.Join(t.TempDir(), "image"), t.TempDir()}
	err := runProgram("mkfs.ext4", "-q", "-b", "4096", d.image, "64M")
	if err == nil {
		err = d.mount()
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs root, a loop device and e2fsprogs: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.unmount()) })
	return d
}

// mount disables everything by which ext4 writes a file's data without an fsync of that file.
func (d *loopDisk) mount() error {
	return runProgram("mount", "-o", "loop,data=writeback,noauto_da_alloc,commit=3600", d.image, d.mountPoint)
}

func (d *loopDisk) unmount() error { return unix.Unmount(d.mountPoint, unix.MNT_DETACH) }

// cutPower discards the unsynced writes, and makes every later write fail.
func (d *loopDisk) cutPower() {
	// EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH, from linux/ext4.h.
	const shutdownRequest, withoutFlushing = 0x8004587d, 2
	root, err := os.Open(d.mountPoint)
	require.NoError(d, err)
	defer func() { _ = root.Close() }() // nothing was written
	var rootStat, parentStat unix.Stat_t
	require.NoError(d, unix.Fstat(int(root.Fd()), &rootStat))
	require.NoError(d, unix.Stat(filepath.Dir(d.mountPoint), &parentStat))
	require.NotEqual(d, parentStat.Dev, rootStat.Dev, "the disk is not mounted, so the ioctl would shut down the host's file system")
	require.NoError(d, unix.IoctlSetPointerInt(int(root.Fd()), shutdownRequest, withoutFlushing))
}

// restorePower mounts a copy of the image, because another mount namespace may still hold the original.
func (d *loopDisk) restorePower() {
	require.NoError(d, d.unmount())
	require.NoError(d, runProgram("cp", "--sparse=always", d.image, d.image+"+"))
	require.NoError(d, os.Remove(d.image))
	d.image += "+"
	require.NoError(d, d.mount())
}

// A powerLossCluster is three servers that share one loopDisk, and so lose power together.
type powerLossCluster struct {
	*testCluster
	disk *loopDisk

	mu           sync.Mutex
	acknowledged []string // request IDs
}

func newPowerLossCluster(t *testing.T) *powerLossCluster {
	t.Helper()
	c := &powerLossCluster{disk: newLoopDisk(t), testCluster: newTestCluster(t, 0)}
	members := []Member{{"s0", "s0"}, {"s1", "s1"}, {"s2", "s2"}}
	for _, member := range members {
		c.dirs[member.Name] = filepath.Join(c.disk.mountPoint, member.Name)
		require.NoError(t, os.Mkdir(c.dirs[member.Name], 0o700))
		require.NoError(t, Create(c.dirs[member.Name], BootstrapConfig{ClusterID: testClusterID, InitialMembers: members}))
	}
	return c
}

func (c *powerLossCluster) startNodes() {
	for name := range c.dirs {
		require.NoError(c, c.startNode(name))
	}
}

func (c *powerLossCluster) getAcknowledged() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.acknowledged)
}

// submitUntilCanceled submits one app after another to the current leader.
func (c *powerLossCluster) submitUntilCanceled(ctx context.Context, nodes []*Node, idPrefix string) {
	for i := 0; ctx.Err() == nil; i++ {
		proposer, requestID := nodes[i%len(nodes)].getLeadership().Proposer, fmt.Sprint(idPrefix, i)
		if proposer == nil {
			_ = wait.Sleep(ctx, time.Millisecond)
		} else if proposer.Propose(ctx, func(speculative *SpeculativeState) error {
			_, err := speculative.Execute(newSubmitCommand(requestID, 1000))
			return err
		}) == nil {
			c.mu.Lock()
			c.acknowledged = append(c.acknowledged, requestID)
			c.mu.Unlock()
		}
	}
}

func (c *powerLossCluster) waitForWrites(count int) {
	expected := len(c.getAcknowledged()) + count
	c.waitUntil(func(t *assert.CollectT) { require.GreaterOrEqual(t, len(c.getAcknowledged()), expected) })
}

// readVotes returns the stored current term and the term of the last vote.
func readVotes(store *logstore.Store) (terms [2]uint64) {
	for i, key := range []string{"CurrentTerm", "LastVoteTerm"} {
		terms[i], _ = store.GetUint64([]byte(key)) // 0 if it is missing
	}
	return terms
}

// A powerLossResult lists what was acknowledged before a power loss, and is missing after it.
type powerLossResult struct {
	lostWrites, serversWithLostVotes []string
	openErr                          error // if set, the servers were not restarted, and lostWrites is unknown
}

// losePowerUnderLoad calls beforeLoss and cuts the power, while writes are in flight. It then restarts
// the servers.
func (c *powerLossCluster) losePowerUnderLoad(beforeLoss func()) (result powerLossResult) {
	// A read can see a vote before its fsync has returned, so the votes are read after an election.
	c.waitForConvergence()
	votes := map[string][2]uint64{}
	for name, node := range c.nodes {
		votes[name] = readVotes(node.store)
	}
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	var writers sync.WaitGroup
	for writer := range 4 {
		nodes, idPrefix := slices.Collect(maps.Values(c.nodes)), fmt.Sprintf("%d-%d-", len(c.getAcknowledged()), writer)
		writers.Go(func() { c.submitUntilCanceled(ctx, nodes, idPrefix) })
	}
	c.waitForWrites(30)
	beforeLoss()
	acknowledged := c.getAcknowledged()
	c.disk.cutPower()
	cancel()
	writers.Wait()
	for name := range c.dirs {
		c.crashNode(name)
	}
	c.acknowledged = acknowledged // an fsync that races with the ioctl may succeed without effect

	c.disk.restorePower()
	for name, dir := range c.dirs {
		store, err := logstore.Open(dir, func(err error) { c.Error(err) })
		if err != nil {
			return powerLossResult{openErr: err}
		}
		if actual := readVotes(store); actual[0] < votes[name][0] || actual[1] < votes[name][1] {
			result.serversWithLostVotes = append(result.serversWithLostVotes, name)
		}
		require.NoError(c, store.Close())
	}
	c.startNodes()
	state := c.waitForConvergence()
	for _, requestID := range acknowledged {
		if _, isApplied := state.LookUpRequest(requestID); !isApplied {
			result.lostWrites = append(result.lostWrites, requestID)
		}
	}
	return result
}

func TestAcknowledgedWritesSurvivePowerLoss(t *testing.T) {
	t.Parallel()
	c := newPowerLossCluster(t)
	c.startNodes()
	require.Zero(t, c.losePowerUnderLoad(func() {}), "with the writes in the log")
	require.Zero(t, c.losePowerUnderLoad(func() {
		for _, node := range c.nodes {
			config := node.raft.ReloadableConfig()
			config.TrailingLogs = 1
			require.NoError(t, node.raft.ReloadConfig(config))
			require.NoError(t, node.raft.Snapshot().Error())
		}
	}), "with the writes in a snapshot, and the log compacted")
}

// This shows that the test above can fail.
func TestPowerLossLosesAcknowledgedWritesWithNoSync(t *testing.T) {
	t.Parallel()
	c := newPowerLossCluster(t)
	// Even with NoSync, bolt syncs its file when it grows, so this adds free pages first.
	for _, dir := range c.dirs {
		store, err := logstore.Open(dir, func(err error) { t.Error(err) })
		require.NoError(t, err)
		require.NoError(t, errors.Join(store.Set([]byte("padding"), make([]byte, 2<<20)), store.Set([]byte("padding"), nil), store.Close()))
	}
	c.startNodes()
	// Another process may sync every file system just before the power loss, so this retries.
	for range 5 {
		for _, node := range c.nodes {
			// The store has no such option, so that no user can set it.
			db := (*bbolt.DB)(reflect.ValueOf(node.store).Elem().FieldByName("db").Elem().FieldByName("conn").UnsafePointer())
			require.NoError(t, db.Update(func(*bbolt.Tx) error { db.NoSync = true; return nil }))
		}
		if result := c.losePowerUnderLoad(func() {}); len(result.lostWrites) > 0 || result.openErr != nil {
			t.Logf("lost writes: %d; servers with lost votes: %s; open error: %v", len(result.lostWrites), result.serversWithLostVotes, result.openErr)
			return
		}
	}
	t.Fatal("no acknowledged write was lost without fsync")
}
