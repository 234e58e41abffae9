package raftnode

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
)

const (
	// maxClockDriftMs is how far the wall clock may deviate from the last sync before another is
	// logged. NTP slews the monotonic clock too, so only a step or a system suspend exceeds it.
	maxClockDriftMs = 50
	// maxBatchIntervalMs is the longest that an idle Proposer waits between batches. An interval of
	// twice that means that the leader was frozen or could not commit, which is an outage.
	maxBatchIntervalMs = 4000
	// clockEntryIntervalMs is the longest interval between entries while a container has a deadline.
	clockEntryIntervalMs = 1000
)

// A clusterClock drives the cluster clock during one leadership term.
type clusterClock struct {
	startTime        time.Time
	startClusterTime fsm.Time
	hasSynced        bool // this term has logged a ClockSync; only the Proposer's loop accesses it
}

// newClusterClock returns a clock that starts just after lastLogged, so that the term's first sync
// applies to no time of an earlier term.
func newClusterClock(lastLogged fsm.Time, now time.Time) clusterClock {
	return clusterClock{startTime: now, startClusterTime: lastLogged + 1}
}

func (c *clusterClock) toClusterTime(now time.Time) fsm.Time {
	return c.startClusterTime + now.Sub(c.startTime).Milliseconds()
}

// advanceState sets the speculative state's clock to now, at which the wall clock read unixMs. It adds
// a sync to the pending entry at the start of the term, after a pause, and after a wall-clock step.
func (c *clusterClock) advanceState(speculative *SpeculativeState, now fsm.Time, unixMs int64) {
	state := speculative.state
	intervalMs := now - state.Now
	state.Advance(now)
	// With an interval of 0, a sync would change the wall-clock time of the previous batch.
	if intervalMs <= 0 || state.ClusterVersion < fsm.Version2 {
		return
	}
	offsetMs, _ := state.ClockOffsetMs()
	driftMs := unixMs - now - offsetMs
	if !c.hasSynced || intervalMs > 2*maxBatchIntervalMs || max(driftMs, -driftMs) > maxClockDriftMs {
		_, err := speculative.Execute(&record.Command{Op: &record.Command_SyncClock{SyncClock: &record.ClockSync{ClusterMs: now, UnixMs: unixMs}}})
		c.hasSynced = err == nil
	}
}

// nextClockEntryTime returns when an entry is due even if it is empty, or fsm.Never. A new leader resumes
// the clock from the last entry, so a failover extends every time limit by that entry's age.
func (s *SpeculativeState) nextClockEntryTime() fsm.Time {
	if !s.state.HasDeadlines() {
		return fsm.Never
	}
	return s.lastEntryAt + clockEntryIntervalMs
}
