package spec

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

func percentQuota(n int64) *Quota { return &Quota{Fraction: new(n * Million / 100)} }
func coreQuota(n int64) *Quota    { return &Quota{Amounts: map[string]int64{"cpu": n * 1000}} }

func TestConfigCheck(t *testing.T) {
	newValid := func() *Config {
		c := DefaultConfig()
		c.Rules = []*Rule{{Queue: "root.default"}, {Queue: "teams.{group}"}}
		return c
	}
	requireCheckErrors(t, newValid, map[string]func(*Config){
		"at least one queue":           func(c *Config) { c.Queues = nil },
		"node_expiry must be at least": func(c *Config) { c.Settings = nil },
		"locality_wait must be":        func(c *Config) { c.Settings.LocalityWaitMs = -1 },
		"a name must be":               func(c *Config) { c.Queues[0] = nil },
		"cannot be named root":         func(c *Config) { c.Queues[0].Name = Root },
		"duplicate queue name":         func(c *Config) { c.Queues = append(c.Queues, c.Queues[0]) },
		"weight: must be":              func(c *Config) { c.Queues[0].Weight = new(int64(-1)) },
		"order: must be":               func(c *Config) { c.Queues[0].Order = new(Queue_Order(7)) },
		"user_share: must be":          func(c *Config) { c.Queues[0].UserShare = new(int64(Million + 1)) },
		"max: cpu is negative":         func(c *Config) { c.Queues[0].Max = coreQuota(-1) },
		"not both":                     func(c *Config) { c.Queues[0].Max = &Quota{Fraction: new(int64(1)), Amounts: coreQuota(1).Amounts} },
		`admin: group name "*"`:        func(c *Config) { c.Queues[0].Admin = &Access{Groups: []string{Everyone}} },
		"not a leaf queue":             func(c *Config) { c.Queues[0].Queues = []*Queue{{Name: "a"}} },
		"only placeholders are":        func(c *Config) { c.Rules[1].Queue = "{team}" },
		"must be a queue path":         func(c *Config) { c.Rules[0] = nil },
		"nested more than": func(c *Config) {
			for range MaxQueueDepth {
				c.Queues = []*Queue{{Name: "a", Queues: c.Queues}}
			}
		},
		"more than 10000 queues": func(c *Config) {
			for i := range MaxQueues {
				c.Queues = append(c.Queues, &Queue{Name: fmt.Sprint(i)})
			}
		},
	})
}

func TestGuaranteesMustFitParentAndMax(t *testing.T) {
	maxQuota := &Quota{Amounts: map[string]int64{"memory": MaxTotal}}
	for i, test := range []struct {
		parent        *Queue
		children      []*Queue
		expectedError string // about the last child; empty if the config is valid
	}{
		{&Queue{Guaranteed: coreQuota(8)}, []*Queue{{Guaranteed: coreQuota(4)}, {Guaranteed: percentQuota(50)}}, ""},
		{&Queue{Guaranteed: percentQuota(10)}, []*Queue{{Guaranteed: coreQuota(400)}}, ""},
		{&Queue{Guaranteed: percentQuota(10)}, []*Queue{{Guaranteed: percentQuota(90), Max: percentQuota(50)}}, ""},
		{&Queue{}, []*Queue{{Guaranteed: percentQuota(50)}, {Guaranteed: percentQuota(51)}}, "more than 100%"},
		{&Queue{Guaranteed: coreQuota(8)}, []*Queue{{Guaranteed: coreQuota(5)}, {Guaranteed: percentQuota(50)}}, "9 cpu, above its guarantee of 8 cpu"},
		{&Queue{Max: coreQuota(8)}, []*Queue{{Guaranteed: coreQuota(9)}}, "above its max of 8 cpu"},
		{&Queue{Guaranteed: coreQuota(8), Max: coreQuota(8)}, []*Queue{{Guaranteed: coreQuota(9)}}, "above its guarantee of 8 cpu"},
		{&Queue{}, []*Queue{{Guaranteed: coreQuota(2), Max: coreQuota(1)}}, "guaranteed 2 cpu, above its max of 1 cpu"},
		{&Queue{}, []*Queue{{Guaranteed: percentQuota(60), Max: percentQuota(50)}}, "more than its max"},
		{&Queue{}, []*Queue{{Guaranteed: maxQuota}, {Guaranteed: maxQuota}}, "too large"},
	} {
		config := DefaultConfig()
		test.parent.Name, test.parent.Queues, config.Queues = "p", test.children, []*Queue{test.parent}
		for j, child := range test.children {
			child.Name = fmt.Sprint("c", j)
		}
		err := config.Check()
		if test.expectedError == "" {
			require.NoError(t, err, i)
			continue
		}
		var configErr *ConfigError
		require.ErrorAs(t, err, &configErr, i)
		require.ErrorContains(t, err, test.expectedError, i)
		assert.NotContains(t, err.Error(), "\n", i)
		assert.Same(t, test.children[len(test.children)-1], configErr.Queue, i)
		assert.Equal(t, "guaranteed", configErr.Key, i)
	}
}

func TestQuotaOf(t *testing.T) {
	base := resource.Vector{CPU: 8000, Memory: 4 << 30}
	assert.Equal(t, "2 cpu, 1 GiB", percentQuota(25).Resolve(base).String())
	assert.Equal(t, "16 cpu", coreQuota(16).Resolve(base).String())
	assert.True(t, (*Quota)(nil).Resolve(base).IsZero())
}

func TestQueuePath(t *testing.T) {
	for name, expected := range map[string]string{"root": "root", "a.b": "root.a.b", "root.a": "root.a", "rooted": "root.rooted"} {
		assert.Equal(t, expected, QueuePath(name))
	}
}

func TestAccessAllows(t *testing.T) {
	access := &Access{Users: []string{"ann"}, Groups: []string{"data"}}
	assert.True(t, access.Allows("ann", nil))
	assert.True(t, access.Allows("bob", []string{"web", "data"}))
	assert.False(t, access.Allows("data", []string{"ann"}))
	assert.True(t, (&Access{Users: []string{Everyone}}).Allows("bob", nil))
	assert.False(t, (*Access)(nil).Allows("ann", nil))
}

func TestRulePaths(t *testing.T) {
	groups := []string{"data", "web.eu"}
	assert.Equal(t, []string{"root.a_b_c"}, (&Rule{Queue: "{user}"}).CandidatePaths("a.b@c", groups))
	assert.Equal(t, []string{"root.data.ann", "root.web_eu.ann"}, (&Rule{Queue: "{group}.{user}"}).CandidatePaths("ann", groups))
	assert.Empty(t, (&Rule{Queue: "{group}"}).CandidatePaths("ann", nil))
	assert.Empty(t, (&Rule{Match: &Access{}, Queue: "a"}).CandidatePaths("ann", groups))
}
