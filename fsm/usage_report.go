package fsm

import (
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// These limit the memory of a UsageReport.
const (
	maxUsageBuckets = 2000
	maxUsageCells   = 500_000 // groups times buckets
)

// A UsageQuery selects and groups the usage in a UsageReport.
type UsageQuery struct {
	ByQueue    bool   // group by leaf queue instead of by user
	DurationMs int64  // length of the interval that ends now; 0 for all retained history
	StepMs     int64  // divide the interval at the multiples of this, unless it is 0
	User       string // if set, only this user
	Queue      string // if set, only this queue and its descendants
}

// A UsageReport is the exact usage in consecutive intervals, which are called buckets.
type UsageReport struct {
	// BoundariesUnixMs has the start of each bucket, and then the end of the last. The start of the
	// interval is rounded down to ResolutionMs, and limited to the retained history.
	BoundariesUnixMs []int64
	// ResolutionMs is the resolution of the history at the start of the interval. UsageQuery.StepMs is
	// rounded up to a multiple of it.
	ResolutionMs int64
	// Groups has the usage in each bucket, by user or queue path. It omits groups with none.
	Groups map[string][]resource.Integral
}

// CheckUsageRecorded returns an error if the cluster does not record usage yet.
func (s *State) CheckUsageRecorded() error {
	if err := s.RequireVersion(Version2, "usage history"); err != nil || s.ledger.isRecording {
		return err
	}
	return rejectf(FailedPrecondition, "the cluster has not started to record usage; try again in a few seconds")
}

// ReportUsage returns the usage until now, the leader's cluster time, including that of live
// containers. It takes time in proportion to the history, so call it on a clone.
func (s *State) ReportUsage(query UsageQuery, now Time) (*UsageReport, error) {
	if err := s.CheckUsageRecorded(); err != nil {
		return nil, err
	}
	boundariesMs, resolutionMs, err := s.ledger.divideInterval(query, s.toLedgerTime(max(now, s.Now)))
	if err != nil {
		return nil, err
	}
	report, bucketCount := &UsageReport{ResolutionMs: resolutionMs, Groups: map[string][]resource.Integral{}}, len(boundariesMs)-1
	isKnownQueue := query.Queue == "" || s.QueueByPath(query.Queue) != nil
	for usage := range s.userUsages.All() {
		if query.Queue != "" && !strings.HasPrefix(usage.queuePath+".", spec.QueuePath(query.Queue)+".") {
			continue
		}
		if isKnownQueue = true; query.User != "" && query.User != usage.user {
			continue
		}
		name := usage.user
		if query.ByQueue {
			name = usage.queuePath
		}
		usage.visitBuckets(boundariesMs, func(index int, amount resource.Integral) {
			if report.Groups[name] == nil {
				report.Groups[name] = make([]resource.Integral, bucketCount)
			}
			report.Groups[name][index] = report.Groups[name][index].Add(amount)
		})
		if bucketCount > 1 && len(report.Groups)*bucketCount > maxUsageCells {
			return nil, rejectf(InvalidArgument, "%d intervals for each user or queue exceed the limit of %d values; use a longer step, or select a user or queue",
				bucketCount, maxUsageCells)
		}
	}
	if !isKnownQueue {
		return nil, rejectf(NotFound, "queue %.300q does not exist and has no usage history; `bobbin usage --by queue` shows the queues with usage", query.Queue)
	}
	wallClockOffsetMs, _ := s.ClockOffsetMs()
	for _, boundaryMs := range boundariesMs {
		report.BoundariesUnixMs = append(report.BoundariesUnixMs, boundaryMs-s.ledger.clockOffsetMs+wallClockOffsetMs)
	}
	return report, nil
}

// divideInterval returns the boundaries of query's buckets, at each of which the ledger is exact.
func (l *usageLedger) divideInterval(query UsageQuery, nowMs int64) (boundariesMs []int64, resolutionMs int64, _ error) {
	if query.DurationMs < 0 || query.StepMs < 0 {
		return nil, 0, rejectf(InvalidArgument, "the duration (%d ms) and step (%d ms) cannot be negative", query.DurationMs, query.StepMs)
	}
	startMs := l.horizonsMs[len(usageTiers)-1]
	if query.DurationMs > 0 {
		startMs = max(startMs, nowMs-query.DurationMs)
	}
	tier := slices.IndexFunc(l.horizonsMs[:], func(horizonMs int64) bool { return horizonMs <= startMs })
	resolutionMs = usageTiers[tier].resolutionMs
	startMs = max(roundDown(startMs, resolutionMs), l.horizonsMs[tier])

	boundariesMs = []int64{startMs}
	if query.StepMs > 0 && query.StepMs < nowMs {
		stepMs := roundDown(query.StepMs+resolutionMs-1, resolutionMs)
		if count := (nowMs-1)/stepMs - startMs/stepMs + 1; count > maxUsageBuckets {
			return nil, 0, rejectf(InvalidArgument, "a step of %d seconds gives %d intervals, and the limit is %d; use a longer step or a shorter duration",
				stepMs/secondMs, count, maxUsageBuckets)
		}
		for boundaryMs := roundDown(startMs, stepMs) + stepMs; boundaryMs < nowMs; boundaryMs += stepMs {
			boundariesMs = append(boundariesMs, boundaryMs)
		}
	}
	return append(boundariesMs, nowMs), resolutionMs, nil
}

// visitBuckets calls visit with each nonzero usage from boundariesMs[index] to boundariesMs[index+1].
// s is the latest sample, and the last boundary is not before it.
func (s *usageSample) visitBuckets(boundariesMs []int64, visit func(index int, amount resource.Integral)) {
	end := s.computeTotal(boundariesMs[len(boundariesMs)-1])
	for i, sample := len(boundariesMs)-2, s; i >= 0 && sample != nil; i-- {
		for sample != nil && sample.timeMs >= boundariesMs[i] {
			sample = sample.previous
		}
		var start resource.Integral
		if sample != nil {
			start = sample.computeTotal(boundariesMs[i])
		}
		if amount := end.Sub(start); !amount.IsZero() {
			visit(i, amount)
		}
		end = start
		if sample != nil && sample.used.IsZero() {
			i, _ = slices.BinarySearch(boundariesMs[:i], sample.timeMs+1) // skips the idle buckets
		}
	}
}
