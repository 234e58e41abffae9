// Package queuefile parses, formats and compares queue files, which docs/queue-file.md describes.
// Parsing the output of Format yields an equal configuration.
package queuefile

import (
	"errors"
	"math"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/yamlfile"
)

// MaxBytes is the maximum size of a queue file.
const MaxBytes = 8 << 20

// Load reads and parses the queue file at path.
func Load(path string) (*spec.Config, error) {
	data, err := yamlfile.Read(path, MaxBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse returns the validated configuration in data, or the first error as "name:line: cause".
func Parse(name string, data []byte) (*spec.Config, error) {
	root, err := yamlfile.Parse(name, data, MaxBytes)
	if err != nil {
		return nil, err
	}
	return Decode(root, yamlfile.Fields{})
}

// Decode reads a configuration from a mapping that has the queue file's keys. fields lists any
// additional keys; Decode adds its own to it.
func Decode(root yamlfile.Value, fields yamlfile.Fields) (*spec.Config, error) {
	config := spec.DefaultConfig()
	d := decoder{root: root, queueSources: map[*spec.Queue]yamlfile.Value{}, ruleSources: map[*spec.Rule]yamlfile.Value{}}
	fields["settings"] = func(v yamlfile.Value) { readSettings(v, config.Settings) }
	fields["queues"] = func(v yamlfile.Value) { config.Queues = d.readQueues(v) }
	fields["rules"] = func(v yamlfile.Value) { config.Rules = d.readRules(v) }
	root.Read(fields)
	if err := config.Check(); err != nil {
		d.findErrorSource(err).RecordError(err)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return config, nil
}

// A decoder records the source of each queue and rule, to give validation errors a line number.
type decoder struct {
	root         yamlfile.Value
	queueSources map[*spec.Queue]yamlfile.Value
	ruleSources  map[*spec.Rule]yamlfile.Value
}

// findErrorSource returns the value that caused err, an error from spec.Config.Check.
func (d decoder) findErrorSource(err error) yamlfile.Value {
	configErr, ok := errors.AsType[*spec.ConfigError](err)
	if !ok {
		return d.root
	}
	parent := d.root
	switch {
	case configErr.Queue != nil:
		parent = d.queueSources[configErr.Queue]
	case configErr.Rule != nil:
		parent = d.ruleSources[configErr.Rule]
	case listSettings(new(spec.Settings)).hasKey(configErr.Key):
		parent, _ = d.root.Lookup("settings")
	}
	value, _ := parent.Lookup(configErr.Key)
	return value
}

func readSettings(v yamlfile.Value, settings *spec.Settings) {
	fields := yamlfile.Fields{}
	for _, s := range listSettings(settings) {
		fields[s.key] = func(v yamlfile.Value) { *s.ms = v.Duration() }
	}
	v.Read(fields)
}

func (d decoder) readQueues(list yamlfile.Value) (queues []*spec.Queue) {
	for _, v := range list.List() {
		q := new(spec.Queue)
		d.queueSources[q] = v
		v.Read(yamlfile.Fields{
			"name":               func(v yamlfile.Value) { q.Name = v.Text() },
			"guaranteed":         func(v yamlfile.Value) { q.Guaranteed = readQuota(v) },
			"max":                func(v yamlfile.Value) { q.Max = readQuota(v) },
			"weight":             func(v yamlfile.Value) { q.Weight = new(v.Decimal(spec.WeightUnit, spec.MaxWeight/spec.WeightUnit)) },
			"preempt_after":      func(v yamlfile.Value) { q.PreemptAfterMs = new(v.Duration()) },
			"preemptable":        func(v yamlfile.Value) { q.Protected = !v.Bool() },
			"submit":             func(v yamlfile.Value) { q.Submit = readAccess(v) },
			"admin":              func(v yamlfile.Value) { q.Admin = readAccess(v) },
			"order":              func(v yamlfile.Value) { q.Order = new(readOrder(v)) },
			"user_share":         func(v yamlfile.Value) { q.UserShare = new(v.Percent()) },
			"user_max":           func(v yamlfile.Value) { q.UserMax = readQuota(v) },
			"max_master_share":   func(v yamlfile.Value) { q.MaxMasterShare = new(v.Percent()) },
			"max_apps":           func(v yamlfile.Value) { q.MaxApps = new(uint32(v.Int(0, math.MaxUint32))) },
			"default_time_limit": func(v yamlfile.Value) { q.DefaultTimeLimitMs = new(readTimeLimit(v)) },
			"max_time_limit":     func(v yamlfile.Value) { q.MaxTimeLimitMs = new(readTimeLimit(v)) },
			"queues":             func(v yamlfile.Value) { q.Queues = d.readQueues(v) },
		}, "name")
		queues = append(queues, q)
	}
	return queues
}

// noTimeLimit is the value that overrides an inherited time limit with none.
const noTimeLimit = "none"

func readTimeLimit(v yamlfile.Value) int64 {
	if strings.EqualFold(v.Text(), noTimeLimit) {
		return 0
	}
	ms := v.Duration()
	if ms == 0 {
		v.Failf("%s must be longer than 0; for no time limit, write %s", v.Key(), noTimeLimit)
	}
	return ms
}

func readQuota(v yamlfile.Value) *spec.Quota {
	if v.IsMapping() {
		return &spec.Quota{Amounts: v.Amounts()}
	}
	if text := v.Text(); text != "0" && !strings.HasSuffix(text, "%") {
		v.Failf("%s %.80q is ambiguous; write a percentage such as 60%%, or amounts such as {cpu: 8, memory: 32GiB}", v.Key(), text)
	}
	return &spec.Quota{Fraction: new(v.Percent())}
}

func readOrder(v yamlfile.Value) spec.Queue_Order {
	order, ok := spec.Queue_Order_value[orderPrefix+strings.ToUpper(v.Text())]
	if !ok {
		v.Failf("order %.80q must be fair or fifo", v.Text())
	}
	return spec.Queue_Order(order)
}

func readAccess(v yamlfile.Value) *spec.Access {
	// An empty value is ambiguous: it could mean all users or none.
	if !v.IsMapping() {
		v.Failf(`%s must be an access list such as {users: [ann], groups: [data]}; {users: ["*"]} allows all users, and {} allows none`, v.Key())
	}
	access := new(spec.Access)
	v.Read(accessListReaders(access))
	return access
}

func accessListReaders(access *spec.Access) yamlfile.Fields {
	return yamlfile.Fields{
		"users":  func(v yamlfile.Value) { access.Users = v.Texts() },
		"groups": func(v yamlfile.Value) { access.Groups = v.Texts() },
	}
}

func (d decoder) readRules(list yamlfile.Value) (rules []*spec.Rule) {
	for _, v := range list.List() {
		rule, match := new(spec.Rule), new(spec.Access)
		d.ruleSources[rule] = v
		fields := accessListReaders(match)
		for key := range fields {
			if _, found := v.Lookup(key); found {
				rule.Match = match
			}
		}
		fields["queue"] = func(v yamlfile.Value) { rule.Queue = v.Text() }
		v.Read(fields, "queue")
		rules = append(rules, rule)
	}
	return rules
}
