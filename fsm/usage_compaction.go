package fsm

import "slices"

const (
	secondMs = 1000
	minuteMs = 60 * secondMs
	hourMs   = 60 * minuteMs
	dayMs    = 24 * hourMs
)

// A usageTier keeps cumulative usage exact at each multiple of resolutionMs for retentionMs, or for
// as long as maxSamples suffice.
type usageTier struct {
	resolutionMs, retentionMs int64
	maxSamples                int
}

// usageTiers is in order of resolution, each of which is a multiple of the previous one. Compaction
// changes the replicated state, so these values may change only with the cluster version.
var usageTiers = [...]usageTier{
	{secondMs, 15 * minuteMs, 50_000},
	{minuteMs, 25 * hourMs, 50_000},
	{hourMs, 35 * dayMs, 100_000},
	{dayMs, 400 * dayMs, 400_000},
}

// minCompactionInterval is the fewest samples that are added between two compactions.
const minCompactionInterval = 4096

// compactLedger advances the horizons, and deletes the samples and the idle users' histories that no
// tier needs. It runs whenever the ledger has grown by a quarter, so its amortized cost is constant.
func (s *State) compactLedger(tiers [len(usageTiers)]usageTier) {
	horizonsMs := &s.ledger.horizonsMs
	// A finer tier cannot outlast a coarser one, whose horizon decides which histories are deleted.
	var oldestMs int64
	for i, tier := range slices.Backward(tiers[:]) {
		horizonsMs[i] = max(horizonsMs[i], oldestMs, s.computeHorizon(tier))
		oldestMs = horizonsMs[i]
	}
	isNeeded := func(startMs, endMs int64) bool {
		for i, tier := range tiers {
			if boundaryMs := roundDown(endMs, tier.resolutionMs); boundaryMs > startMs && boundaryMs >= horizonsMs[i] {
				return true
			}
		}
		return false
	}
	var sampleCount int
	var needed []*usageSample
	for _, id := range s.userUsageIDs.Values() {
		usage := s.userUsages.Get(id)
		if usage.appCount == 0 && usage.timeMs < horizonsMs[len(tiers)-1] {
			s.deleteUserUsage(id)
			continue
		}
		needed = needed[:0]
		for next := &usage.usageSample; next.previous != nil; next = next.previous {
			if isNeeded(next.previous.timeMs, next.timeMs) {
				needed = append(needed, next.previous)
			}
		}
		if previous := linkSamples(needed); previous != usage.previous {
			s.userUsages.Edit(id).previous = previous
		}
		if usage.hasHistory() {
			sampleCount += len(needed) + 1
		}
	}
	s.ledger.samplesUntilCompaction = int64(max(sampleCount/4, minCompactionInterval))
}

// computeHorizon returns the oldest time from which tier is within its retention and sample limit.
func (s *State) computeHorizon(tier usageTier) int64 {
	nowMs := s.toLedgerTime(s.Now)
	horizonMs := roundDown(nowMs-tier.retentionMs, tier.resolutionMs)
	// For each sample that tier needs, the latest horizon at which it still does.
	var expiriesMs []int64
	for usage := range s.userUsages.All() {
		for sample := &usage.usageSample; sample != nil && sample.timeMs >= horizonMs; sample = sample.previous {
			boundaryMs := roundDown(sample.timeMs, tier.resolutionMs)
			if sample == &usage.usageSample {
				expiriesMs = append(expiriesMs, boundaryMs)
			}
			if sample.previous != nil && sample.previous.timeMs < boundaryMs {
				expiriesMs = append(expiriesMs, boundaryMs)
			}
		}
	}
	if excess := len(expiriesMs) - tier.maxSamples; excess > 0 {
		slices.Sort(expiriesMs)
		return min(expiriesMs[excess-1]+tier.resolutionMs, roundDown(nowMs, tier.resolutionMs))
	}
	return horizonMs
}

// linkSamples returns a list of samples, which are newest first. It copies those whose predecessor
// changes.
func linkSamples(samples []*usageSample) (newest *usageSample) {
	for _, sample := range slices.Backward(samples) {
		if sample.previous != newest {
			sample = new(*sample)
			sample.previous = newest
		}
		newest = sample
	}
	return newest
}
