package sim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

// MaxBytes is the maximum size of a scenario file.
const MaxBytes = 64 << 20

// defaultAskKey is the key of an ask that specifies none.
const defaultAskKey = "task"

// Load reads and parses the scenario file at path.
func Load(path string) (*Scenario, error) {
	data, err := yamlfile.Read(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse returns the scenario in data, or the first error as "name:line: cause". Errors that appear
// only during simulation, such as an unknown app, are returned by Run in the same form.
func Parse(name string, data []byte) (*Scenario, error) {
	root, err := yamlfile.Parse(name, data, MaxBytes)
	if err != nil {
		return nil, err
	}
	p := parser{Scenario: new(Scenario), latestAsks: map[Filter]Ask{}}
	var nodes, events []yamlfile.Value
	var until *fsm.Time
	p.Config, err = queuefile.Decode(root, yamlfile.Fields{
		"about":  func(v yamlfile.Value) { p.About = strings.Join(v.Texts(), " ") },
		"nodes":  func(v yamlfile.Value) { nodes = v.List() },
		"events": func(v yamlfile.Value) { events = v.List() },
		"until":  func(v yamlfile.Value) { until = new(v.Duration()) },
		"expect": func(v yamlfile.Value) {
			for _, item := range v.List() {
				p.readChecks(item)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	if len(nodes)+len(events) == 0 {
		root.Failf("this is not a scenario: it has no nodes and no events")
	}
	for _, v := range nodes {
		p.readNodes(v, 0)
	}
	p.readEvents(events)
	if until != nil {
		p.Until = *until
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return p.Scenario, nil
}

// A parser builds a scenario. While it runs, Until is the latest time read so far.
type parser struct {
	*Scenario
	latestAsks map[Filter]Ask // the latest complete ask, by app and key
	nodeCount  int
}

// readEvents reads items in time order, because an ask inherits fields from the previous one.
func (p *parser) readEvents(items []yamlfile.Value) {
	type timedEvent struct {
		at fsm.Time
		v  yamlfile.Value
	}
	events := make([]timedEvent, len(items))
	for i, v := range items {
		events[i].v = v
		if at, found := v.Lookup("at"); found {
			events[i].at = at.Duration()
		}
	}
	slices.SortStableFunc(events, func(a, b timedEvent) int { return cmp.Compare(a.at, b.at) })
	for _, event := range events {
		p.readEvent(event.v, event.at)
		p.Until = max(p.Until, event.at)
	}
}

func (p *parser) readEvent(event yamlfile.Value, at fsm.Time) {
	var actionKeys []string
	wrapAction := func(read func(yamlfile.Value) Action) func(yamlfile.Value) {
		return func(v yamlfile.Value) {
			if actionKeys = append(actionKeys, v.Key()); len(actionKeys) > 1 {
				v.Failf("an event must have one action, but this has both %s and %s; split it into two events", actionKeys[0], actionKeys[1])
			}
			if action := read(v); action != nil {
				p.Events = append(p.Events, Event{at, action, v.Position()})
			}
		}
	}
	event.Read(yamlfile.Fields{
		"at":        func(yamlfile.Value) {},
		"submit":    wrapAction(readSubmit),
		"ask":       wrapAction(p.readAsk),
		"finish":    wrapAction(func(v yamlfile.Value) Action { return Finish{v.Text()} }),
		"move":      wrapAction(readMove),
		"add_node":  wrapAction(func(v yamlfile.Value) Action { p.readNodes(v, at); return nil }),
		"resize":    wrapAction(readResize),
		"lose_node": wrapAction(func(v yamlfile.Value) Action { return LoseNode{v.Text()} }),
		"configure": wrapAction(readConfigure),
		"failover":  wrapAction(readFailover),
	})
	if len(actionKeys) == 0 {
		event.Failf("an event must have an action, such as submit or ask")
	}
}

func (p *parser) readNodes(v yamlfile.Value, at fsm.Time) {
	node := new(spec.Node)
	suffixes := []string{""}
	v.Read(yamlfile.Fields{
		"name":      func(v yamlfile.Value) { node.Name = v.Text() },
		"resources": func(v yamlfile.Value) { node.Capacity = readResources(v) },
		"rack":      func(v yamlfile.Value) { node.Rack = v.Text() },
		"labels":    func(v yamlfile.Value) { node.Labels = readLabels(v) },
		"count": func(v yamlfile.Value) {
			suffixes = nil
			for i := range v.Int(0, spec.MaxNodes) {
				suffixes = append(suffixes, strconv.FormatInt(i, 10))
			}
		},
	}, "name", "resources")
	v.RecordError(node.Check())
	if p.nodeCount += len(suffixes); p.nodeCount > spec.MaxNodes {
		v.Failf("the scenario adds more than %d nodes, which is the limit", spec.MaxNodes)
		return
	}
	for _, suffix := range suffixes {
		namedNode := node.CloneVT()
		namedNode.Name += suffix
		p.Events = append(p.Events, Event{at, AddNode{namedNode}, v.Position()})
	}
}

func readSubmit(v yamlfile.Value) Action {
	var submit Submit
	v.Read(yamlfile.Fields{
		"app":      func(v yamlfile.Value) { submit.App = v.Text() },
		"queue":    func(v yamlfile.Value) { submit.Queue = v.Text() },
		"user":     func(v yamlfile.Value) { submit.User = v.Text() },
		"groups":   func(v yamlfile.Value) { submit.Groups = v.Texts() },
		"priority": func(v yamlfile.Value) { submit.Priority = readPriority(v) },
		"master":   func(v yamlfile.Value) { submit.Master = readResources(v) },
	}, "app")
	return submit
}

// readAsk reads an ask. Omitted fields are inherited from the previous ask with the same app and
// key.
func (p *parser) readAsk(v yamlfile.Value) Action {
	id := Filter{Key: defaultAskKey}
	if app, found := v.Lookup("app"); found {
		id.App = app.Text()
	}
	if key, found := v.Lookup("key"); found {
		id.Key = key.Text()
	}
	ask := Ask{App: id.App, Spec: &spec.Ask{Key: id.Key, Total: 1}}
	if previous, exists := p.latestAsks[id]; exists {
		ask.Spec, ask.Runtime = previous.Spec.CloneVT(), previous.Runtime
	}
	v.Read(yamlfile.Fields{
		"app":           func(yamlfile.Value) {},
		"key":           func(yamlfile.Value) {},
		"total":         func(v yamlfile.Value) { ask.Spec.Total = uint64(v.Int(0, spec.MaxAskTotal)) },
		"resources":     func(v yamlfile.Value) { ask.Spec.Resources = readResources(v) },
		"runtime":       func(v yamlfile.Value) { ask.Runtime = new(v.Duration()) },
		"time_limit":    func(v yamlfile.Value) { ask.Spec.TimeLimitMs = readTimeLimit(v) },
		"priority":      func(v yamlfile.Value) { ask.Spec.Priority = readPriority(v) },
		"prefer":        func(v yamlfile.Value) { ask.Spec.Prefer = v.Texts() },
		"prefer_racks":  func(v yamlfile.Value) { ask.Spec.PreferRacks = v.Texts() },
		"locality_wait": func(v yamlfile.Value) { ask.Spec.LocalityWaitMs = new(v.Duration()) },
		"require":       func(v yamlfile.Value) { ask.Spec.Require = readLabels(v) },
		"avoid":         func(v yamlfile.Value) { ask.Spec.Avoid = v.Texts() },
		"gang":          func(v yamlfile.Value) { ask.Spec.Gang = v.Bool() },
	}, "app")
	p.latestAsks[id] = ask
	return ask
}

func readMove(v yamlfile.Value) Action {
	var move Move
	v.Read(yamlfile.Fields{
		"app":   func(v yamlfile.Value) { move.App = v.Text() },
		"queue": func(v yamlfile.Value) { move.Queue = v.Text() },
	}, "app", "queue")
	return move
}

func readResize(v yamlfile.Value) Action {
	var resize Resize
	v.Read(yamlfile.Fields{
		"node":      func(v yamlfile.Value) { resize.Node = v.Text() },
		"resources": func(v yamlfile.Value) { resize.Resources = readResources(v) },
	}, "node", "resources")
	return resize
}

func readConfigure(v yamlfile.Value) Action {
	config, _ := queuefile.Decode(v, yamlfile.Fields{}) // the error is also recorded in v's file
	return Configure{config}
}

func readFailover(v yamlfile.Value) Action {
	if v.Bool() {
		return Failover{}
	}
	return nil
}

func readTimeLimit(v yamlfile.Value) fsm.Time {
	limit := v.Duration()
	if limit == 0 {
		v.Failf("%s must be longer than 0; for the queue's default, remove the key", v.Key())
	}
	return limit
}

func readPriority(v yamlfile.Value) int32 { return int32(v.Int(math.MinInt32, math.MaxInt32)) }

func readResources(v yamlfile.Value) *spec.Resources {
	var vector resource.Vector
	for name, amount := range v.Amounts() {
		vector = vector.With(name, amount)
	}
	return spec.NewResources(vector)
}

func readLabels(v yamlfile.Value) map[string]string {
	labels := map[string]string{}
	for _, entry := range v.Entries() {
		labels[entry.Key()] = entry.Text()
	}
	return labels
}

// readChecks adds one Check for each metric in item, an element of `expect`.
func (p *parser) readChecks(item yamlfile.Value) {
	var at fsm.Time
	var filter Filter
	var checks []Check
	fields := yamlfile.Fields{
		"at":   func(v yamlfile.Value) { at = v.Duration() },
		"app":  func(v yamlfile.Value) { filter.App = v.Text() },
		"key":  func(v yamlfile.Value) { filter.Key = v.Text() },
		"node": func(v yamlfile.Value) { filter.Node = v.Text() },
	}
	for _, metric := range allMetrics {
		fields[string(metric)] = func(v yamlfile.Value) { checks = append(checks, readRange(v, metric)) }
	}
	item.Read(fields, "at")
	if len(checks) == 0 {
		item.Failf("a check must have an expected count, such as running: 2")
	}
	for _, check := range checks {
		check.At, check.Filter = at, filter
		p.Expect = append(p.Expect, check)
	}
	p.Until = max(p.Until, at)
}

func readRange(v yamlfile.Value, metric Metric) Check {
	check := Check{Metric: metric, position: v.Position()}
	readCount := func(v yamlfile.Value) int64 { return v.Int(0, spec.MaxAskTotal) }
	if !v.IsMapping() {
		check.Min, check.Max = readCount(v), new(readCount(v))
		return check
	}
	v.Read(yamlfile.Fields{
		"min": func(v yamlfile.Value) { check.Min = readCount(v) },
		"max": func(v yamlfile.Value) { check.Max = new(readCount(v)) },
	})
	if len(v.Entries()) == 0 || check.Max != nil && check.Min > *check.Max {
		v.Failf("%s must have min, max or both, and min must not exceed max", metric)
	}
	return check
}
