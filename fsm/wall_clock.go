package fsm

import (
	"slices"
	"sort"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// The state stores every time on the cluster clock, which timers need, but which omits the interval
// between one leader's last entry and the next leader's first. A leader therefore logs a ClockSync
// whenever the two clocks may have drifted apart, and the functions in this file convert a Time by
// the last sync at or before it. A sync never applies to an earlier Time, so a converted value never
// changes.

// clockSyncPruneInterval is the number of syncs between scans of the apps for obsolete ones.
const clockSyncPruneInterval = 64

func (s *State) applySyncClock(command *record.ClockSync) error {
	if command.GetClusterMs() != s.Now || s.Now <= s.lastClockSyncAt() {
		return rejectf(FailedPrecondition, "cannot sync cluster time %d: the current time is %d, and the last sync was at %d",
			command.GetClusterMs(), s.Now, s.lastClockSyncAt())
	}
	s.syncLedgerClock(command)
	s.clockSyncs = append(slices.Clip(s.clockSyncs), command)
	if len(s.clockSyncs)%clockSyncPruneInterval == 0 {
		oldest := s.Now
		for app := range s.Apps() {
			oldest = min(oldest, app.SubmittedAt)
		}
		s.clockSyncs = s.clockSyncs[max(s.findClockSync(oldest), 0):]
	}
	return nil
}

// lastClockSyncAt returns the time of the last sync, or -1. No outage has ended since then.
func (s *State) lastClockSyncAt() Time {
	if len(s.clockSyncs) == 0 {
		return -1
	}
	return s.clockSyncs[len(s.clockSyncs)-1].ClusterMs
}

// findClockSync returns the index of the last sync at or before t, or -1.
func (s *State) findClockSync(t Time) int {
	return sort.Search(len(s.clockSyncs), func(i int) bool { return s.clockSyncs[i].ClusterMs > t }) - 1
}

// ClockOffsetMs returns the wall clock minus the cluster clock as of the last sync. ok is false if
// there has been none.
func (s *State) ClockOffsetMs() (offsetMs int64, ok bool) {
	if len(s.clockSyncs) == 0 {
		return 0, false
	}
	last := s.clockSyncs[len(s.clockSyncs)-1]
	return last.UnixMs - last.ClusterMs, true
}

// ToUnixMs returns the wall-clock time of t, a time in the lifetime of app. Version1 logs no
// syncs, so a time before the first one is measured from the app's submission.
func (s *State) ToUnixMs(app *App, t Time) int64 {
	if i := s.findClockSync(t); i >= 0 {
		return s.clockSyncs[i].UnixMs + t - s.clockSyncs[i].ClusterMs
	}
	return app.SubmittedUnixMs + t - app.SubmittedAt
}

// ToUnixInterval is ToUnixMs for both ends of an interval. The result is never shorter than on the
// cluster clock, even if a leader's wall clock stepped back.
func (s *State) ToUnixInterval(app *App, start, end Time) (startUnixMs, endUnixMs int64) {
	startUnixMs = s.ToUnixMs(app, start)
	return startUnixMs, max(s.ToUnixMs(app, end), startUnixMs+end-start)
}

// ComputeAgeMs returns the real time from t, a past time in the lifetime of app, until the leader's
// wall clock read nowUnixMs. As in ToUnixInterval, the cluster clock gives the minimum.
func (s *State) ComputeAgeMs(app *App, t Time, nowUnixMs int64) int64 {
	now := s.Now // the time of the last entry, which is old in an idle cluster
	if offsetMs, ok := s.ClockOffsetMs(); ok {
		now = max(now, nowUnixMs-offsetMs)
	}
	return max(nowUnixMs-s.ToUnixMs(app, t), now-t)
}

func (c *checker) checkClockSyncs() {
	end := c.Now + 1
	for _, sync := range slices.Backward(c.clockSyncs) {
		if sync.ClusterMs >= end {
			c.failf("cluster: the clock sync at %d is not before %d", sync.ClusterMs, end)
		}
		end = sync.ClusterMs
	}
}
