package raftnode

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A snapshot is due when the log since the last one reaches either threshold. Raft's own trigger
// counts only entries, which range from a few bytes to megabytes, and runs only every few minutes.
const (
	snapshotThresholdBytes   = 8 << 20
	snapshotThresholdEntries = 16_384
	maxJitterPercent         = 40
)

// The cluster is idle if it applies less than idleMaxBytes in one idleCheckInterval. The byte
// threshold is then divided by idleThresholdDivisor, because a short log speeds up the next start.
const (
	idleCheckInterval    = 3 * time.Second
	idleMaxBytes         = 4 << 10
	idleThresholdDivisor = 16
)

// A snapshotTrigger tracks how much log has been applied since the last snapshot.
type snapshotTrigger struct {
	appliedBytes      atomic.Int64
	lastSnapshotBytes atomic.Int64
	// jitterPercent lowers both thresholds. Each server picks its own at random, because snapshots
	// on all servers at once would slow every quorum.
	jitterPercent    atomic.Int64
	thresholdReached wait.Signal
}

// thresholdBytes grows with the size of the state, which keeps the cost of snapshots proportional to
// the volume of writes.
func (t *snapshotTrigger) thresholdBytes() int64 {
	return t.applyJitter(max(snapshotThresholdBytes, t.lastSnapshotBytes.Load()))
}

func (t *snapshotTrigger) applyJitter(threshold int64) int64 {
	return threshold * (100 - t.jitterPercent.Load()) / 100
}

func (t *snapshotTrigger) randomizeJitter() { t.jitterPercent.Store(rand.Int64N(maxJitterPercent)) }

func (t *snapshotTrigger) addAppliedBytes(byteCount int) {
	if t.appliedBytes.Add(int64(byteCount)) >= t.thresholdBytes() {
		t.thresholdReached.Notify()
	}
}

// runSnapshotLoop takes a snapshot and compacts the log whenever one is due, until the node stops.
func (n *Node) runSnapshotLoop() {
	ticker := time.NewTicker(idleCheckInterval)
	defer ticker.Stop()
	trigger := &n.snapshotTrigger
	trigger.randomizeJitter()
	var bytesAtLastTick int64
	for snapshotIndex := n.raft.AppliedIndex(); ; {
		var isDueWhileIdle bool
		select {
		case <-trigger.thresholdReached:
		case <-ticker.C:
			appliedBytes := trigger.appliedBytes.Load()
			isDueWhileIdle = appliedBytes-bytesAtLastTick < idleMaxBytes && appliedBytes >= trigger.thresholdBytes()/idleThresholdDivisor
			bytesAtLastTick = appliedBytes
		case <-n.ctx.Done():
			return
		}
		// The count comes from the index, because read barriers are entries that never reach Apply.
		entryCount := n.raft.AppliedIndex() - snapshotIndex
		if !isDueWhileIdle && int64(entryCount) < trigger.applyJitter(snapshotThresholdEntries) && trigger.appliedBytes.Load() < trigger.thresholdBytes() {
			continue
		}
		snapshotIndex, bytesAtLastTick = snapshotIndex+entryCount, 0
		trigger.appliedBytes.Store(0)
		trigger.randomizeJitter()
		// The log retains one snapshot interval, so that a follower that is installing a snapshot can
		// continue from the log without needing the next snapshot.
		config := n.raft.ReloadableConfig()
		config.TrailingLogs = max(entryCount, 4*maxEntriesInFlight)
		start := time.Now()
		err := errors.Join(n.raft.ReloadConfig(config), awaitFuture(n.ctx, n.raft.Snapshot()))
		if err == nil {
			n.observeStep(StepSnapshot, start)
		}
		if isDueWhileIdle {
			debug.FreeOSMemory() // an idle process would not collect garbage for minutes
		}
		// A write error has already stopped the node. Any other error is transient.
		if err != nil && n.ctx.Err() == nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
			n.logger.Warn("snapshot postponed", "cause", err)
		}
	}
}

// An fsmSnapshot implements raft.FSMSnapshot for an immutable copy of the state.
type fsmSnapshot struct {
	state   *fsm.State
	trigger *snapshotTrigger
}

func (s fsmSnapshot) Persist(sink raft.SnapshotSink) error {
	writer := newThrottledWriter(context.Background(), sink)
	if err := s.state.Save(writer); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	s.trigger.lastSnapshotBytes.Store(int64(writer.bytesWritten))
	return sink.Close()
}

func (fsmSnapshot) Release() {}

// A throttledWriter sleeps before each write for three times as long as it has run since its last
// sleep. That limits a large snapshot or digest to about a quarter of a core, and leaves the rest for
// commits.
type throttledWriter struct {
	io.Writer
	ctx          context.Context // writes fail once it has ended
	resumedAt    time.Time
	bytesWritten int
}

func newThrottledWriter(ctx context.Context, writer io.Writer) *throttledWriter {
	return &throttledWriter{Writer: writer, ctx: ctx, resumedAt: time.Now()}
}

func (w *throttledWriter) Write(p []byte) (int, error) {
	const maxSleep = 2 * time.Millisecond
	if err := wait.Sleep(w.ctx, min(3*time.Since(w.resumedAt), maxSleep)); err != nil {
		return 0, err
	}
	w.resumedAt = time.Now()
	w.bytesWritten += len(p)
	return w.Writer.Write(p)
}
