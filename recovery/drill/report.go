package drill

import (
	"fmt"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/bench"
)

// A Report is the result of a drill.
type Report struct {
	Passed bool `json:"passed"`
	// Error is the error that aborted the drill, if any.
	Error string `json:"error,omitempty"`
	Seed  uint64 `json:"seed"`
	// Cluster describes the real and simulated parts of the cluster.
	Cluster string  `json:"cluster"`
	Rounds  []Round `json:"rounds"`
	// PlannedRounds is the number of rounds that the drill runs if none fails.
	PlannedRounds int `json:"-"`
	// FinalChecks holds the checks that run once, after the last round.
	FinalChecks []Check `json:"closing"`
	// GapMs summarizes Round.GapMs over the rounds that have one.
	GapMs GapSummary `json:"gap_ms,omitzero"`
	// Containers is the data for a timeline, in order of grant.
	Containers []Container `json:"-"`
}

// A GapSummary is the distribution of a drill's scheduling gaps, in milliseconds.
type GapSummary struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

func summarizeGaps(rounds []Round) GapSummary {
	var gaps []float64
	for _, round := range rounds {
		if round.HasGap() {
			gaps = append(gaps, round.GapMs)
		}
	}
	if len(gaps) == 0 {
		return GapSummary{}
	}
	slices.Sort(gaps)
	return GapSummary{bench.Percentile(gaps, 50), bench.Percentile(gaps, 99), bench.Percentile(gaps, 100)}
}

// A Round is one injected fault, and the checks that followed it.
type Round struct {
	Fault string `json:"fault"`
	// Action describes what was done, and to which process.
	Action string `json:"action"`
	// InjectedAt is the time just before the fault was injected.
	InjectedAt time.Time `json:"-"`
	// GapMs is how long scheduling was interrupted: the time from the fault until a master received
	// a container that it requested after the fault. It is 0 for a fault that affects no server.
	GapMs float64 `json:"gap_ms,omitzero"`
	// Before is read just before the fault, and After just after that grant. The background job keeps
	// running in between.
	Before View    `json:"before"`
	After  View    `json:"after"`
	Checks []Check `json:"checks"`
}

// HasGap reports whether the round measured a gap.
func (r Round) HasGap() bool { return r.GapMs > 0 }

// Passed reports whether all the round's checks passed.
func (r Round) Passed() bool { return allPassed(r.Checks) }

func allPassed(checks []Check) bool {
	return !slices.ContainsFunc(checks, func(check Check) bool { return !check.Passed() })
}

// A Check is the result of verifying one property.
type Check struct {
	Claim    string   `json:"claim"`    // the property
	Problems []string `json:"problems"` // its violations; empty and not nil if it holds
}

func newCheck(claim string, problems problemList) Check {
	const maxListed = 10
	check := Check{Claim: claim, Problems: append([]string{}, problems[:min(len(problems), maxListed)]...)}
	if len(problems) > maxListed {
		check.Problems = append(check.Problems, fmt.Sprintf("and %d more", len(problems)-maxListed))
	}
	return check
}

// Passed reports whether the check found no problems.
func (c Check) Passed() bool { return len(c.Problems) == 0 }

type problemList []string

func (p *problemList) addf(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

// addError adds err after prefix, unless it is nil.
func (p *problemList) addError(prefix string, err error) {
	if err != nil {
		p.addf("%s: %v", prefix, err)
	}
}
