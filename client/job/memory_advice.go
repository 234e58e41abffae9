package job

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// maxUnremarkedMemory is the default of --memory. No advice is given for a request up to it, which
	// would otherwise follow almost every small job.
	maxUnremarkedMemory = 512 << 20
	// minOverprovisionFactor is the ratio of request to peak from which a smaller request is suggested.
	minOverprovisionFactor = 4
	minSuggestedMemory     = 64 << 20
)

// recordUsage records the peak memory of the run that event ends, if its node measured it.
func (s *jobState) recordUsage(event pool.Event) {
	usage := event.Exit.GetUsage()
	if usage == nil {
		return
	}
	s.Summary.PeakMemoryBytes = max(s.Summary.PeakMemoryBytes, int64(min(usage.PeakMemoryBytes, spec.MaxAmount)))
	if event.Outcome == spec.Outcome_OUTCOME_FINISHED {
		s.MeasuredSuccesses++
	}
}

// suggestMemory returns a request that is enough for the job's tasks, or 0 unless they used far less
// than theirs. It also returns 0 if some task may need more than the measured peak.
func (s *jobState) suggestMemory() int64 {
	summary, requested := &s.Summary, s.job.Ask.GetResources().GetMemory()
	isPeakKnown := summary.Succeeded > 0 && s.MeasuredSuccesses >= summary.Succeeded && summary.Succeeded+summary.Failed == summary.Tasks
	if !isPeakKnown || requested <= maxUnremarkedMemory || summary.PeakMemoryBytes*minOverprovisionFactor > requested {
		return 0
	}
	withMargin := max(summary.PeakMemoryBytes*3/2, minSuggestedMemory)
	return 1 << bits.Len64(uint64(withMargin-1)) // the next power of two
}

// formatMemoryAdvice returns a newline and the advice, or "" if there is none.
func (s *Summary) formatMemoryAdvice() string {
	if s.SuggestedMemoryBytes == 0 {
		return ""
	}
	const mib = 1 << 20
	return fmt.Sprintf("\nthe tasks used at most %s of memory, far less than the %s that each requested; with --memory %s, more of them fit at once",
		resource.Format(resource.Memory, (s.PeakMemoryBytes+mib-1)/mib*mib), resource.Format(resource.Memory, s.requestedMemoryBytes),
		strings.ReplaceAll(resource.Format(resource.Memory, s.SuggestedMemoryBytes), " ", ""))
}
