package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// The ledger records exact resource-milliseconds for reports. A user's cumulative usage in a queue is
// a piecewise linear function of time, and a usageSample is one piece. Samples are added only when
// usage changes, so neither the passage of time nor a long-running container needs a command.
//
// The function's value at time t depends only on the last sample before t. The ledger keeps just the
// samples that it needs for the multiples of each usageTier's resolution, so it loses resolution with
// age, but never accuracy.

// A usageLedger is the part of the ledger that all users share.
//
// Its times are on the ledger clock. That is the cluster clock plus the largest offset of any
// ClockSync, so it includes the intervals without a leader, during which containers keep their
// resources, and does not follow a wall clock that steps back.
type usageLedger struct {
	// isRecording is false until the first ClockSync after the upgrade to Version2 or after a
	// restore. The interval that ends with that sync is of unknown length or use.
	isRecording   bool
	clockOffsetMs int64
	// horizonsMs has, for each of usageTiers, the time from which its resolution is available. It is
	// either a multiple of that resolution or the start of recording. The last is the oldest.
	horizonsMs             [len(usageTiers)]int64
	samplesUntilCompaction int64
}

// A usageSample describes a user's usage in a queue from timeMs until the next sample.
type usageSample struct {
	used     resource.Vector
	timeMs   int64
	total    resource.Integral // cumulative usage at timeMs
	previous *usageSample      // immutable, so clones of the state share it
}

// computeTotal returns the cumulative usage at timeMs, which must be in the sample's interval.
func (s *usageSample) computeTotal(timeMs int64) resource.Integral {
	return s.total.Accumulate(s.used, timeMs-s.timeMs)
}

func roundDown(timeMs, resolutionMs int64) int64 { return timeMs - timeMs%resolutionMs }

func (s *State) toLedgerTime(t Time) int64 { return t + s.ledger.clockOffsetMs }

// accrueLedger moves the start of usage's latest sample to the current time, so that usage.used may
// change. It leaves a sample behind only if the finest tier needs one.
func (s *State) accrueLedger(usage *userQueueUsage) {
	nowMs := s.toLedgerTime(s.Now)
	if !s.ledger.isRecording || usage.timeMs == nowMs {
		return
	}
	total := usage.computeTotal(nowMs)
	if usage.timeMs < roundDown(nowMs, usageTiers[0].resolutionMs) {
		s.ledger.samplesUntilCompaction--
		if !total.IsZero() {
			usage.previous = new(usage.usageSample)
		}
	}
	usage.timeMs, usage.total = nowMs, total
}

// syncLedgerClock applies sync, whose ClusterMs is the current time, and starts recording.
func (s *State) syncLedgerClock(sync *record.ClockSync) {
	const maxUnixMs = 1 << 60 // keeps ledger times from overflowing
	s.ledger.clockOffsetMs = max(s.ledger.clockOffsetMs, min(max(sync.UnixMs, 0), maxUnixMs)-s.Now)
	if s.ledger.isRecording {
		return
	}
	s.ledger.isRecording = true
	if s.ledger.horizonsMs[0] == 0 {
		for i := range s.ledger.horizonsMs {
			s.ledger.horizonsMs[i] = s.toLedgerTime(s.Now)
		}
		s.ledger.samplesUntilCompaction = minCompactionInterval
	}
	for _, usage := range s.editUsagesWithContainers() {
		used := usage.used
		usage.used = resource.Vector{} // nothing is charged for the interval before recording
		s.accrueLedger(usage)
		usage.used = used
	}
}

// pauseLedger stops recording until the next ClockSync.
func (s *State) pauseLedger() {
	for _, usage := range s.editUsagesWithContainers() {
		s.accrueLedger(usage)
	}
	s.ledger.isRecording = false
}

func (s *State) editUsagesWithContainers() (usages []*userQueueUsage) {
	for id := range valuesFrom(&s.userUsageIDs, "") {
		if !s.userUsages.Get(id).used.IsZero() {
			usages = append(usages, s.userUsages.Edit(id))
		}
	}
	return usages
}

func (l *usageLedger) toProto() *record.UsageLedger {
	if *l == (usageLedger{}) {
		return nil
	}
	return &record.UsageLedger{
		Recording: l.isRecording, ClockOffsetMs: l.clockOffsetMs, HorizonsMs: l.horizonsMs[:], SamplesUntilCompaction: l.samplesUntilCompaction,
	}
}

func usageLedgerFromProto(r *record.UsageLedger) usageLedger {
	ledger := usageLedger{isRecording: r.GetRecording(), clockOffsetMs: r.GetClockOffsetMs(), samplesUntilCompaction: r.GetSamplesUntilCompaction()}
	copy(ledger.horizonsMs[:], r.GetHorizonsMs())
	return ledger
}

// encodeSamples returns s, which is the latest sample, and its predecessors, oldest first.
func (s *usageSample) encodeSamples() (samples []*record.UsageSample) {
	for sample := s; sample != nil; sample = sample.previous {
		r := &record.UsageSample{TimeMs: sample.timeMs}
		if sample != s && !sample.used.IsZero() {
			r.Used = spec.NewResources(sample.used)
		}
		for name, value := range sample.total.All() {
			r.Totals = append(r.Totals, &record.ResourceTime{Name: name, High: value.High, Low: value.Low})
		}
		samples = append(samples, r)
	}
	slices.Reverse(samples)
	return samples
}

func decodeSamples(samples []*record.UsageSample) (latest usageSample) {
	for i, r := range samples {
		sample := usageSample{used: r.GetUsed().Vector(), timeMs: r.GetTimeMs()}
		for _, total := range r.GetTotals() {
			sample.total = sample.total.AddAmount(total.GetName(), resource.Uint128{High: total.GetHigh(), Low: total.GetLow()})
		}
		if i > 0 {
			sample.previous = new(latest)
		}
		latest = sample
	}
	return latest
}

func (c *checker) checkUsageSamples() {
	for usage := range c.userHistories() {
		endMs := c.toLedgerTime(c.Now) + 1
		for sample := &usage.usageSample; sample != nil; sample = sample.previous {
			if sample.timeMs >= endMs {
				c.failf("user %q in queue %q: the usage sample at %d is not before %d", usage.user, usage.queuePath, sample.timeMs, endMs)
			}
			endMs = sample.timeMs
		}
	}
}
