package fsm

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A ledger that is compacted to a few samples must agree with one that is never compacted, at every
// boundary that it still reports.
func TestSampleLimitLosesResolutionButNotAccuracy(t *testing.T) {
	const maxSamples, activeUserCount = 12, 4
	tiers := usageTiers
	for i := range tiers {
		tiers[i].maxSamples = maxSamples
	}
	for seed := range uint64(8) {
		random, compacted := rand.New(rand.NewPCG(seed, 0)), New()
		require.NoError(t, compacted.applySyncClock(&record.ClockSync{UnixMs: 1_800_000_000_123}))
		complete, maxDelayMs := compacted.Clone(), usageTiers[seed%4].resolutionMs
		for step := range 400 {
			// Each user stops before it leaves the window of active users.
			user, used := step/20+random.IntN(activeUserCount), resource.Vector{CPU: random.Int64N(3)}
			if step%20 == 19 {
				user, used = step/20, resource.Vector{}
			}
			now := compacted.Now + random.Int64N(maxDelayMs)
			for _, s := range []*State{compacted, complete} {
				s.Advance(now)
				usage := s.userUsages.Edit(s.findOrAddUserUsage(fmt.Sprint(user), "root.default"))
				s.accrueLedger(usage)
				usage.used, usage.appCount = used, int(used.CPU)
			}
			if step%10 != 0 {
				continue
			}
			compacted.compactLedger(tiers)
			query := UsageQuery{DurationMs: random.Int64N(now + 1), StepMs: now / 20}
			report, err := compacted.ReportUsage(query, now)
			require.NoError(t, err)
			expected := map[string][]resource.Integral{}
			for usage := range complete.userHistories() {
				buckets := make([]resource.Integral, len(report.BoundariesUnixMs)-1)
				usage.visitBuckets(report.BoundariesUnixMs, func(index int, amount resource.Integral) {
					buckets[index], expected[usage.user] = amount, buckets
				})
			}
			require.Equal(t, expected, report.Groups, "seed %d, step %d", seed, step)
		}
		compacted.compactLedger(tiers)
		sampleCount := 0
		for usage := range compacted.userHistories() {
			sampleCount += len(usage.encodeSamples())
		}
		require.LessOrEqual(t, sampleCount, len(tiers)*maxSamples+2*compacted.userUsages.Len(), "seed %d", seed)
		if maxDelayMs == dayMs {
			require.LessOrEqual(t, compacted.userUsages.Len(), maxSamples, "the limit deletes the histories of idle users")
		}
	}
}
