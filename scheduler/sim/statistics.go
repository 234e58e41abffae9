package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// slowdownThreshold is the least runtime that bounded slowdown divides by, so that very short apps
// do not dominate the mean.
const slowdownThreshold fsm.Time = 10_000

// Statistics summarizes a simulation.
type Statistics struct {
	Overall Summary `json:"overall"`
	// Queues has each queue that had an app, and its ancestors other than root, sorted by path.
	Queues []QueueSummary `json:"queues"`
}

// A QueueSummary is the Summary of a queue and its descendants.
type QueueSummary struct {
	Queue string `json:"queue"`
	Summary
}

// A Summary describes a set of apps, other than those that requested no container. Omitting the
// apps that did not get their containers would favor a configuration that starves or refuses them,
// so they count as waiting until the simulation ends.
type Summary struct {
	AppCount          int `json:"apps"`
	NeverStartedCount int `json:"never_started"`
	// StillWaitingCount is the number of apps that were refused, or had pending containers at the
	// end. If it is not 0, the durations in Wait are lower bounds.
	StillWaitingCount int `json:"still_waiting"`
	// Wait and MeanBoundedSlowdown are nil if AppCount is 0.
	Wait                *Distribution `json:"wait"`
	MeanBoundedSlowdown *float64      `json:"mean_bounded_slowdown"`
	// Utilization is the fraction of the cluster's capacity that containers held, by resource name.
	Utilization map[string]float64 `json:"utilization"`
}

// A Distribution describes a set of durations. Percentiles use the nearest-rank method.
type Distribution struct {
	Mean Seconds `json:"mean"`
	P50  Seconds `json:"p50"`
	P90  Seconds `json:"p90"`
	P95  Seconds `json:"p95"`
	P99  Seconds `json:"p99"`
	Max  Seconds `json:"max"`
}

// newDistribution sorts durations, which must not be empty, and describes them.
func newDistribution(durations []Seconds) *Distribution {
	slices.Sort(durations)
	var sum float64
	for _, duration := range durations {
		sum += float64(duration)
	}
	getPercentile := func(percent int) Seconds { return durations[(len(durations)*percent-1)/100] }
	mean := Seconds(math.Round(sum / float64(len(durations))))
	return &Distribution{mean, getPercentile(50), getPercentile(90), getPercentile(95), getPercentile(99), getPercentile(100)}
}

// A resourceTime is the integral of each resource's amount over time. It uses floating point
// because byte-milliseconds overflow an int64.
type resourceTime map[string]float64

func (r resourceTime) add(amounts resource.Vector, duration fsm.Time) {
	if duration > 0 {
		for name, amount := range amounts.All() {
			r[name] += float64(amount) * float64(duration)
		}
	}
}

// accumulateUsedTime charges a's queue for a's usage since the previous call. It must be called
// before either of those changes.
func (s *simulation) accumulateUsedTime(a *simulatedApp) {
	if a.usedSince == s.state.Now {
		return
	}
	if s.usedTime[a.Queue] == nil {
		s.usedTime[a.Queue] = resourceTime{}
	}
	s.usedTime[a.Queue].add(a.used, s.state.Now-a.usedSince)
	a.usedSince = s.state.Now
}

// recordTaskRequest records that the app requests containers for d, which gives it a runtime even if
// it never starts.
func (a *simulatedApp) recordTaskRequest(d *demand) {
	a.hasRequestedTasks = true
	if d.runtime != nil {
		a.requestedRuntime = max(a.requestedRuntime, min(*d.runtime, cmp.Or(d.spec.TimeLimitMs, fsm.Never)))
	}
}

// observeRuntime records how long c has run.
func (s *simulation) observeRuntime(c *simulatedContainer) {
	if a := c.owner; c.demand != a.masterDemand {
		a.observedRuntime = max(a.observedRuntime, s.state.Now-fsm.Time(s.result.Containers[c.resultIndex].Start))
	}
}

// A summaryBuilder collects the inputs of one Summary.
type summaryBuilder struct {
	Summary
	waits       []Seconds
	slowdownSum float64
	usedTime    resourceTime
}

func (b *summaryBuilder) addApp(a *simulatedApp, now fsm.Time) {
	wait, runtime, isWaiting := a.Wait, a.observedRuntime, a.End == nil && a.pendingCount > 0
	if a.Granted == 0 || a.hasRequestedTasks && !a.hasStartedTasks {
		b.NeverStartedCount++
		runtime = a.requestedRuntime
		if a.Refusal != "" {
			wait, isWaiting = Seconds(now)-a.Submitted, true
		}
	}
	if isWaiting {
		b.StillWaitingCount++
	}
	b.waits = append(b.waits, wait)
	b.slowdownSum += max(1, float64(fsm.Time(wait)+runtime)/float64(max(runtime, slowdownThreshold)))
}

func (b *summaryBuilder) build(capacityTime resourceTime) Summary {
	if b.AppCount = len(b.waits); b.AppCount > 0 {
		b.Wait, b.MeanBoundedSlowdown = newDistribution(b.waits), new(roundRatio(b.slowdownSum, float64(b.AppCount)))
	}
	b.Utilization = map[string]float64{}
	for name, capacity := range capacityTime {
		b.Utilization[name] = roundRatio(b.usedTime[name], capacity)
	}
	return b.Summary
}

// roundRatio returns numerator / denominator to four decimal places, which hides the differences
// in floating-point rounding between architectures.
func roundRatio(numerator, denominator float64) float64 {
	return math.Round(numerator/denominator*1e4) / 1e4
}

// computeStatistics summarizes the simulation, which must have ended.
func (s *simulation) computeStatistics() Statistics {
	for _, c := range s.liveContainers {
		s.accumulateUsedTime(c.owner)
		s.observeRuntime(c)
	}
	overall, queues := &summaryBuilder{usedTime: resourceTime{}}, map[string]*summaryBuilder{}
	// listBuilders returns the builders that count the queue at path, which is empty for an app
	// that no queue accepted.
	listBuilders := func(path string) []*summaryBuilder {
		builders := []*summaryBuilder{overall}
		for ; strings.Contains(path, "."); path = path[:strings.LastIndex(path, ".")] {
			if queues[path] == nil {
				queues[path] = &summaryBuilder{usedTime: resourceTime{}}
			}
			builders = append(builders, queues[path])
		}
		return builders
	}
	for _, a := range s.apps {
		if a.hasRequestedTasks || a.masterDemand != nil {
			for _, builder := range listBuilders(a.Queue) {
				builder.addApp(a, s.state.Now)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.usedTime)) {
		for _, builder := range listBuilders(path) {
			for name, amount := range s.usedTime[path] {
				builder.usedTime[name] += amount
			}
		}
	}
	statistics := Statistics{Overall: overall.build(s.capacityTime), Queues: []QueueSummary{}}
	for _, path := range slices.Sorted(maps.Keys(queues)) {
		statistics.Queues = append(statistics.Queues, QueueSummary{path, queues[path].build(s.capacityTime)})
	}
	return statistics
}
