package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

const (
	// Million represents 100%: fractions are stored in millionths.
	Million = 1_000_000
	// WeightUnit represents a weight of 1: weights are stored in thousandths.
	WeightUnit = 1000
	// Root is the path of the root queue.
	Root = "root"
	// DefaultQueue is the only leaf of a cluster with no queue file, and the queue for an app that
	// matches no placement rule.
	DefaultQueue = "default"
)

// DefaultConfig returns the configuration of a cluster with no queue file.
func DefaultConfig() *Config {
	return &Config{
		Settings: &Settings{
			PreemptionGraceMs: 15_000,
			LocalityWaitMs:    3_000,
			NodeExpiryMs:      20_000,
			MasterExpiryMs:    60_000,
			UnusedExpiryMs:    600_000,
		},
		Queues: []*Queue{{Name: DefaultQueue}},
	}
}

// QueuePath returns the full path of a queue named with or without "root.".
func QueuePath(name string) string {
	if name == Root || strings.HasPrefix(name, Root+".") {
		return name
	}
	return Root + "." + name
}

// IsInQueue reports whether path is queue or one of its descendants.
func IsInQueue(path, queue string) bool { return strings.HasPrefix(path+".", QueuePath(queue)+".") }

// A ConfigError is a validation error together with its location in the configuration, so that a
// parser can report the line.
type ConfigError struct {
	Queue *Queue // set if the error is in a queue
	Rule  *Rule  // set if it is in a rule; with neither, it is in the settings or at the top level
	Key   string // the key in the queue file
	Err   error
}

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// Check validates the configuration, and returns the first error as a *ConfigError.
func (c *Config) Check() error {
	if size := c.SizeVT(); size > MaxConfigBytes {
		return &ConfigError{Key: "queues", Err: newLimitError("bytes in the configuration", size, MaxConfigBytes)}
	}
	if len(c.GetQueues()) == 0 {
		return &ConfigError{Key: "queues", Err: errors.New("there must be at least one queue")}
	}
	if err := errors.Join(checkNoUnknownFields(c), checkNoUnknownFields(c.Settings), checkNoUnknownFields(c.Rules...)); err != nil {
		return &ConfigError{Key: "settings", Err: err}
	}
	if err := c.Settings.check(); err != nil {
		return err
	}
	isLeafByPath := map[string]bool{} // has an entry for every queue
	if err := checkChildren(&Queue{Queues: c.Queues}, Root, nil, isLeafByPath); err != nil {
		return err
	}
	if err := checkDefaultTimeLimits(c.Queues, Root, TimeLimits{}); err != nil {
		return err
	}
	if len(c.Rules) > MaxRules {
		return &ConfigError{Key: "rules", Err: newLimitError("rules", len(c.Rules), MaxRules)}
	}
	for _, rule := range c.Rules {
		if err := rule.check(isLeafByPath); err != nil {
			return &ConfigError{Rule: rule, Key: "queue", Err: err}
		}
	}
	return nil
}

func (s *Settings) check() error {
	for _, setting := range []struct {
		key       string
		ms, minMs int64
	}{
		{"preemption_grace", s.GetPreemptionGraceMs(), 0},
		{"locality_wait", s.GetLocalityWaitMs(), 0},
		{"node_expiry", s.GetNodeExpiryMs(), 1000},
		{"master_expiry", s.GetMasterExpiryMs(), 1000},
		{"unused_expiry", s.GetUnusedExpiryMs(), 1000},
	} {
		err := CheckDuration(setting.key, setting.ms)
		if err == nil && setting.ms < setting.minMs {
			err = fmt.Errorf("%s must be at least 1s", setting.key)
		}
		if err != nil {
			return &ConfigError{Key: setting.key, Err: err}
		}
	}
	return nil
}

var queueNamePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$`)

// checkChildren validates parent's descendants, and adds them to isLeafByPath. parentGuarantee is
// parent's guarantee in absolute amounts, or empty if that depends on the cluster's size.
func checkChildren(parent *Queue, parentPath string, parentGuarantee map[string]int64, isLeafByPath map[string]bool) error {
	var fractionSum int64
	var amountSum resource.Vector
	for _, q := range parent.Queues {
		path := parentPath + "." + q.GetName()
		newError := func(key string, err error) error {
			return &ConfigError{Queue: q, Key: key, Err: fmt.Errorf("queue %.300s: %w", path, err)}
		}
		if err := checkQueuePath(q.GetName(), path, isLeafByPath); err != nil {
			return newError("name", err)
		}
		isLeafByPath[path] = len(q.Queues) == 0
		if key, err := q.checkFields(); err != nil {
			return newError(key, err)
		}

		guaranteed := q.Guaranteed.resolveAmounts(parentGuarantee)
		fractionSum += q.Guaranteed.GetFraction()
		amountSum = amountSum.Add(toVector(guaranteed))
		if fractionSum > Million {
			return newError("guaranteed", fmt.Errorf("the guarantees under %s add up to more than 100%%", parentPath))
		}
		if err := cmp.Or(
			checkGuaranteeSum(amountSum),
			checkWithinLimits("the guarantees under "+parentPath+" add up to", amountSum, "its guarantee", parentGuarantee),
			checkWithinLimits("the guarantees under "+parentPath+" add up to", amountSum, "its max", parent.Max.GetAmounts()),
			checkWithinLimits("it is guaranteed", toVector(guaranteed), "its max", q.Max.GetAmounts()),
		); err != nil {
			return newError("guaranteed", err)
		}
		// The two fractions are comparable only if the parent has no guarantee, because both are
		// then relative to its effective maximum.
		if parent.Guaranteed == nil && q.Max.IsRelative() && q.Guaranteed.GetFraction() > q.Max.GetFraction() {
			return newError("guaranteed", errors.New("it is guaranteed more than its max"))
		}
		if err := checkChildren(q, path, guaranteed, isLeafByPath); err != nil {
			return err
		}
	}
	return nil
}

func checkQueuePath(name, path string, seen map[string]bool) error {
	_, isDuplicate := seen[path]
	switch {
	case !queueNamePattern.MatchString(name):
		return errors.New("a name must be 1 to 64 characters from A-Z a-z 0-9 _ -; nest queues with `queues:`, not with dots")
	case path == Root+"."+Root:
		return errors.New("a top-level queue cannot be named root; list root's children directly under `queues:`")
	case isDuplicate:
		return errors.New("duplicate queue name")
	case len(seen) == MaxQueues:
		return fmt.Errorf("there are more than %d queues", MaxQueues)
	case strings.Count(path, ".") > MaxQueueDepth:
		return fmt.Errorf("queues are nested more than %d deep", MaxQueueDepth)
	}
	return nil
}

func checkGuaranteeSum(sum resource.Vector) error {
	for name, value := range sum.All() {
		if err := checkAmount(name, value, MaxTotal); err != nil {
			return fmt.Errorf("sum of its guarantee and its siblings': %w", err)
		}
	}
	return nil
}

// checkWithinLimits returns an error if an amount in v exceeds its entry in limits. subject
// describes v in the error, and limitName describes limits.
func checkWithinLimits(subject string, v resource.Vector, limitName string, limits map[string]int64) error {
	for name, value := range v.All() {
		if limit, ok := limits[name]; ok && value > limit {
			return fmt.Errorf("%s %s, above %s of %s",
				subject, resource.Describe(name, value), limitName, resource.Describe(name, limit))
		}
	}
	return nil
}

// checkFields validates q's own fields, and returns the queue file key of the first invalid one.
func (q *Queue) checkFields() (key string, _ error) {
	var weightErr, orderErr error
	if q.GetWeight() < 0 || q.GetWeight() > MaxWeight {
		weightErr = fmt.Errorf("must be between 0 and %d", MaxWeight/WeightUnit)
	}
	if Queue_Order_name[int32(q.GetOrder())] == "" {
		orderErr = errors.New("must be fair or fifo")
	}
	for _, field := range []struct {
		key string
		err error
	}{
		{"name", errors.Join(checkNoUnknownFields(q), checkNoUnknownFields(q.Guaranteed, q.Max, q.UserMax))},
		{"guaranteed", q.Guaranteed.check()},
		{"max", q.Max.check()},
		{"weight", weightErr},
		{"preempt_after", CheckDuration("the duration", q.GetPreemptAfterMs())},
		{"submit", q.Submit.check()},
		{"admin", q.Admin.check()},
		{"order", orderErr},
		{"user_share", checkFraction(q.GetUserShare())},
		{"user_max", q.UserMax.check()},
		{"max_master_share", checkFraction(q.GetMaxMasterShare())},
		{"default_time_limit", CheckDuration("the duration", q.GetDefaultTimeLimitMs())},
		{"max_time_limit", CheckDuration("the duration", q.GetMaxTimeLimitMs())},
	} {
		if field.err != nil {
			return field.key, fmt.Errorf("%s: %w", field.key, field.err)
		}
	}
	return "", nil
}

func checkFraction(millionths int64) error {
	if millionths < 0 || millionths > Million {
		return errors.New("must be between 0% and 100%")
	}
	return nil
}

// IsRelative reports whether the quota is a fraction.
func (q *Quota) IsRelative() bool { return q != nil && q.Fraction != nil }

// Resolve returns the quota in absolute amounts. A relative quota is a fraction of base.
func (q *Quota) Resolve(base resource.Vector) resource.Vector {
	if q.IsRelative() {
		return base.Scale(q.GetFraction(), Million)
	}
	return toVector(q.GetAmounts())
}

// resolveAmounts is like Resolve, for amounts by name. base is empty if it is unknown.
func (q *Quota) resolveAmounts(base map[string]int64) map[string]int64 {
	if q.IsRelative() {
		return maps.Collect(q.Resolve(toVector(base)).All())
	}
	return q.GetAmounts()
}

func toVector(amounts map[string]int64) resource.Vector {
	return (&Resources{Named: amounts}).Vector()
}

func (q *Quota) check() error {
	if q.IsRelative() && len(q.Amounts) > 0 {
		return errors.New("specify a percentage or amounts, not both")
	}
	if len(q.GetAmounts()) > MaxNamedResources+2 {
		return newLimitError("resources", len(q.Amounts), MaxNamedResources+2)
	}
	for _, name := range slices.Sorted(maps.Keys(q.GetAmounts())) {
		if err := errors.Join(CheckResourceName(name), checkAmount(name, q.Amounts[name], MaxTotal)); err != nil {
			return err
		}
	}
	return checkFraction(q.GetFraction())
}
