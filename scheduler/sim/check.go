package sim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
)

// A Metric is a metric that a check can test. It also serves as a container's outcome.
type Metric string

// Running and Reserved are instantaneous counts. The others are cumulative.
const (
	Running   Metric = "running"
	Reserved  Metric = "reserved"
	Granted   Metric = "granted"
	Completed Metric = "completed"
	Preempted Metric = "preempted"
	Lost      Metric = "lost"
	Released  Metric = "released"
	Expired   Metric = "expired" // stopped at its time limit
)

var allMetrics = []Metric{Running, Reserved, Granted, Completed, Preempted, Lost, Released, Expired}

// A Filter selects containers and reservations. An empty field matches any value.
type Filter struct {
	App  string `json:"app"`
	Key  string `json:"key"`
	Node string `json:"node"`
}

// A Check asserts the range of a metric after the round at time At.
type Check struct {
	At fsm.Time
	Filter
	Metric   Metric
	Min      int64
	Max      *int64 // nil means no upper bound
	position yamlfile.Position
}

// A CheckResult is the outcome of a Check.
type CheckResult struct {
	At Seconds `json:"at"`
	Filter
	Metric   Metric `json:"figure"`
	Min      int64  `json:"min"`
	Max      *int64 `json:"max"`
	Actual   int64  `json:"actual"`
	Passed   bool   `json:"passed"`
	Line     int    `json:"line"`
	position yamlfile.Position
}

func (c Check) evaluate(actual int64) CheckResult {
	return CheckResult{
		At: Seconds(c.At), Filter: c.Filter, Metric: c.Metric, Min: c.Min, Max: c.Max, Actual: actual,
		Passed: actual >= c.Min && (c.Max == nil || actual <= *c.Max), Line: c.position.Line, position: c.position,
	}
}

// String formats the result as "at 5s, app a: running is 2, expected 3".
func (r CheckResult) String() string {
	scope := []string{"at " + r.At.String()}
	for _, part := range [][2]string{{"app", r.App}, {"key", r.Key}, {"node", r.Node}} {
		if part[1] != "" {
			scope = append(scope, part[0]+" "+part[1])
		}
	}
	expected := fmt.Sprint(r.Min)
	switch {
	case r.Max == nil:
		expected = "at least " + expected
	case *r.Max > r.Min:
		expected += fmt.Sprint(" to ", *r.Max)
	}
	return fmt.Sprintf("%s: %s is %d, expected %s", strings.Join(scope, ", "), r.Metric, r.Actual, expected)
}

// Err returns an error that lists the failed checks, or nil if all passed.
func (r *Result) Err() error {
	var failures []error
	for _, check := range r.Checks {
		if !check.Passed {
			failures = append(failures, check.position.Wrap(errors.New(check.String())))
		}
	}
	if failures == nil {
		return nil
	}
	return fmt.Errorf("%d of %d checks failed:\n%w", len(failures), len(r.Checks), errors.Join(failures...))
}

// validateChecks rejects a check that refers to an unknown name or a time after Until. Such a check
// could pass because of a typo.
func (s *Scenario) validateChecks() error {
	known := map[Filter]bool{{}: true}
	for _, event := range s.Events {
		switch action := event.Action.(type) {
		case AddNode:
			known[Filter{Node: action.Node.GetName()}] = true
		case Submit:
			known[Filter{App: action.App}] = true
			known[Filter{Key: spec.MasterKey}] = known[Filter{Key: spec.MasterKey}] || action.Master != nil
		case Ask:
			known[Filter{Key: action.Spec.GetKey()}] = true
		}
	}
	checkKnown := func(kind, name string, filter Filter) error {
		if known[filter] {
			return nil
		}
		return fmt.Errorf("unknown %s %.80q: nothing in the scenario has that name", kind, name)
	}
	for _, c := range s.Expect {
		err := cmp.Or(checkKnown("app", c.App, Filter{App: c.App}), checkKnown("key", c.Key, Filter{Key: c.Key}), checkKnown("node", c.Node, Filter{Node: c.Node}))
		if c.At > s.Until {
			err = fmt.Errorf("a check at %s is after until, which is %s", Seconds(c.At), Seconds(s.Until))
		}
		if err != nil {
			return c.position.Wrap(err)
		}
	}
	return nil
}

// metricCounts holds running totals for the filters that checks use, so that evaluating a check
// never scans the result.
type metricCounts map[Filter]map[Metric]int64

func newMetricCounts(checks []Check) metricCounts {
	m := metricCounts{}
	for _, c := range checks {
		m[c.Filter] = map[Metric]int64{}
	}
	return m
}

func (m metricCounts) add(location Filter, metric Metric, delta int64) {
	if len(m) == 0 {
		return
	}
	for _, app := range [...]string{"", location.App} {
		for _, key := range [...]string{"", location.Key} {
			for _, node := range [...]string{"", location.Node} {
				if counts := m[Filter{app, key, node}]; counts != nil {
					counts[metric] += delta
				}
			}
		}
	}
}
