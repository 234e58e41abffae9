package fsm

import (
	"math/bits"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// UsageHalfLifeMs is the period of the cluster clock after which past usage counts half as much.
const UsageHalfLifeMs = dayMs

// recentShareShift scales a dominant share down so that 100% is 2^34. That still resolves one
// millicore in 16 million cores, and two half-lives of it, the limit of the decayed sum, fit in 62 bits.
const recentShareShift = 18

// A RecentUsage is the dominant share of the cluster that a queue or user has used, integrated over
// time and halved at each multiple of UsageHalfLifeMs. Read it from Queue.RecentUsage or
// [State.UserRecentUsage], and compare it by [RecentUsage.ComputeSortKey]. It is zero below Version2.
//
// It changes only when a container of that queue or user is granted, ends or moves with its app,
// and then includes all usage up to that moment. Changes.Apps lists that app, so it suffices to read
// it again for each changed app's user, leaf and ancestors (after a move, the previous ones too, and
// Changes.MoveTargets), even if their Used is the same as before. The passage of time alone changes
// no sort key.
type RecentUsage struct {
	shareMs   uint64 // decayed to the half-life period that contains updatedAt
	updatedAt Time
}

// ComputeSortKey returns a non-negative key that orders by recent usage divided by weight, which
// must be positive. It is 0 for no usage. Keys are logarithmic: compare them, but do not add or
// scale them.
//
// Decay scales every usage equally, so it preserves their order. The key therefore scales usage up
// by the periods before its last update, instead of down by those since, and keys that were computed
// at different times are comparable. It has the layout of a floating-point number.
func (r RecentUsage) ComputeSortKey(weight int64) int64 {
	if r.shareMs == 0 {
		return 0
	}
	const mantissaBits, exponentBias, maxExponent = 43, 64, 1<<20 - 1 // periods for 2,800 years
	usageBits, weightBits := bits.Len64(r.shareMs), bits.Len64(uint64(weight))
	// With both operands normalized, the quotient has 63 or 64 bits.
	usage := r.shareMs << (64 - usageBits)
	quotient, _ := bits.Div64(usage>>1, usage<<63, uint64(weight)<<(64-weightBits))
	quotientBits := bits.Len64(quotient)
	exponent := r.updatedAt/UsageHalfLifeMs + int64(exponentBias+usageBits-weightBits+quotientBits-63)
	return min(exponent, maxExponent)<<mantissaBits | int64(quotient>>(quotientBits-mantissaBits))
}

// AddCurrent returns r with one more millisecond of used, so that of two equal recent usages,
// the one that is growing faster sorts later.
func (r RecentUsage) AddCurrent(used, capacity resource.Vector) RecentUsage {
	r.shareMs += computeRecentShare(used, capacity)
	return r
}

// computeRecentShare returns what used adds to shareMs in each millisecond.
func computeRecentShare(used, capacity resource.Vector) uint64 {
	if used.IsZero() {
		return 0
	}
	// The share exceeds 100%, or is 0, if the nodes in use have left the capacity.
	return max(uint64(min(used.DominantShare(capacity), resource.FullShare))>>recentShareShift, 1)
}

// accrue adds the usage from the last update until now, during which used was constant.
func (r *RecentUsage) accrue(used, capacity resource.Vector, now Time) {
	share := computeRecentShare(used, capacity)
	// Usage from 64 periods ago has decayed to 0.
	for t := max(r.updatedAt, now-64*UsageHalfLifeMs); t < now; {
		end := t + min(now-t, UsageHalfLifeMs-t%UsageHalfLifeMs)
		r.shareMs += share * uint64(end-t)
		if t = end; t%UsageHalfLifeMs == 0 {
			r.shareMs /= 2
		}
	}
	r.updatedAt = now
}

func (r RecentUsage) toProto() *record.RecentUsage {
	if r == (RecentUsage{}) {
		return nil
	}
	return &record.RecentUsage{ShareMs: r.shareMs, UpdatedMs: r.updatedAt}
}

func recentUsageFromProto(r *record.RecentUsage) RecentUsage {
	return RecentUsage{r.GetShareMs(), r.GetUpdatedMs()}
}

// UserRecentUsage returns the recent usage of app's user in app's queue, which includes that of the
// user's earlier apps. It is zero if app is done. It does not allocate.
func (s *State) UserRecentUsage(app *App) RecentUsage {
	if usage := s.userUsages.Get(app.userUsageID); usage != nil {
		return usage.recent
	}
	return RecentUsage{}
}

// FindUserRecentUsage is UserRecentUsage by name, for when the app is done or has moved.
func (s *State) FindUserRecentUsage(user, queuePath string) RecentUsage {
	if usage := s.userUsages.Get(getOrZero(&s.userUsageIDs, userQueueKey(user, queuePath))); usage != nil {
		return usage.recent
	}
	return RecentUsage{}
}

// accrueUsage brings the history of app's user and queues up to date. Call it before their used
// resources change.
func (s *State) accrueUsage(app *App) {
	if s.ClusterVersion < Version2 {
		return
	}
	usage := s.userUsages.Edit(app.userUsageID)
	// A user is never updated without its queues, so most grants and exits of a batch skip this.
	if usage.recent.updatedAt != s.Now {
		usage.recent.accrue(usage.used, s.Capacity, s.Now)
		for q := s.editQueue(app.Queue); q != nil; q = s.editQueue(q.Parent) {
			q.RecentUsage.accrue(q.Used, s.Capacity, s.Now)
		}
	}
	s.accrueLedger(usage)
	if s.ledger.samplesUntilCompaction < 0 {
		s.compactLedger(usageTiers)
	}
}

// newRecentUsage returns an empty history that begins now.
func (s *State) newRecentUsage() RecentUsage {
	if s.ClusterVersion < Version2 {
		return RecentUsage{}
	}
	return RecentUsage{updatedAt: s.Now}
}

// setClusterVersion raises the cluster version. Usage history begins when it reaches Version2.
func (s *State) setClusterVersion(version Version) {
	hadHistory := s.ClusterVersion >= Version2
	if s.ClusterVersion = version; hadHistory {
		return
	}
	for _, id := range s.userUsageIDs.Values() {
		s.userUsages.Edit(id).recent = s.newRecentUsage()
	}
	for _, q := range slices.Collect(s.Queues()) {
		s.editQueue(q.ID).RecentUsage = s.newRecentUsage()
	}
}
