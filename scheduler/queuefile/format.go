package queuefile

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Format returns config as a queue file, from which Parse yields an equal configuration.
func Format(config *spec.Config) ([]byte, error) {
	root := []field{
		{"settings", mappingNode(0, settingFields(config.GetSettings()))},
		{"queues", queuesNode(config.GetQueues())},
	}
	if len(config.GetRules()) > 0 {
		rules := &yaml.Node{Kind: yaml.SequenceNode}
		for _, rule := range config.Rules {
			rules.Content = append(rules.Content, ruleNode(rule))
		}
		root = append(root, field{"rules", rules})
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(mappingNode(0, root)); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// A field is a key and its value, which is nil if the key is not set.
type field struct {
	key   string
	value *yaml.Node
}

// A setting pairs a key under `settings` with the field that stores it.
type setting struct {
	key string
	ms  *int64
}

type settingList []setting

func listSettings(s *spec.Settings) settingList {
	return settingList{
		{"preemption_grace", &s.PreemptionGraceMs},
		{"locality_wait", &s.LocalityWaitMs},
		{"node_expiry", &s.NodeExpiryMs},
		{"master_expiry", &s.MasterExpiryMs},
		{"unused_expiry", &s.UnusedExpiryMs},
	}
}

func (list settingList) hasKey(key string) bool {
	return slices.ContainsFunc(list, func(s setting) bool { return s.key == key })
}

func settingFields(s *spec.Settings) (fields []field) {
	for _, setting := range listSettings(s) {
		fields = append(fields, field{setting.key, optionalNode(setting.ms, spec.FormatDuration)})
	}
	return fields
}

func queuesNode(queues []*spec.Queue) *yaml.Node {
	if len(queues) == 0 {
		return nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, q := range queues {
		fields := slices.Concat([]field{{"name", stringNode(q.Name)}}, queueFields(q), []field{{"queues", queuesNode(q.Queues)}})
		list.Content = append(list.Content, mappingNode(0, fields))
	}
	return list
}

// queueFields returns all of q's fields except its name and children.
func queueFields(q *spec.Queue) []field {
	var preemptable *yaml.Node
	if q.Protected {
		preemptable = scalarNode("false")
	}
	return []field{
		{"guaranteed", quotaNode(q.Guaranteed)},
		{"max", quotaNode(q.Max)},
		{"weight", optionalNode(q.Weight, func(weight int64) string { return resource.FormatDecimal(weight, spec.WeightUnit) })},
		{"preempt_after", optionalNode(q.PreemptAfterMs, spec.FormatDuration)},
		{"preemptable", preemptable},
		{"submit", accessNode(q.Submit)},
		{"admin", accessNode(q.Admin)},
		{"order", optionalNode(q.Order, formatOrder)},
		{"user_share", optionalNode(q.UserShare, formatPercent)},
		{"user_max", quotaNode(q.UserMax)},
		{"max_apps", optionalNode(q.MaxApps, func(n uint32) string { return strconv.FormatUint(uint64(n), 10) })},
		{"max_master_share", optionalNode(q.MaxMasterShare, formatPercent)},
		{"default_time_limit", optionalNode(q.DefaultTimeLimitMs, formatTimeLimit)},
		{"max_time_limit", optionalNode(q.MaxTimeLimitMs, formatTimeLimit)},
	}
}

func quotaNode(quota *spec.Quota) *yaml.Node {
	if quota == nil {
		return nil
	}
	if quota.IsRelative() {
		return optionalNode(quota.Fraction, formatPercent)
	}
	var amounts []field
	for _, resource := range slices.Sorted(maps.Keys(quota.Amounts)) {
		amounts = append(amounts, field{resource, scalarNode(quantity.Format(resource, quota.Amounts[resource]))})
	}
	return mappingNode(yaml.FlowStyle, amounts)
}

func accessNode(access *spec.Access) *yaml.Node {
	if access == nil {
		return nil
	}
	return mappingNode(yaml.FlowStyle, accessListFields(access))
}

func ruleNode(rule *spec.Rule) *yaml.Node {
	return mappingNode(yaml.FlowStyle, append(accessListFields(rule.Match), field{"queue", stringNode(rule.Queue)}))
}

// accessListFields returns the fields of access. An empty access list has an empty users field, to
// distinguish it from nil.
func accessListFields(access *spec.Access) (fields []field) {
	if access != nil && (len(access.Users) > 0 || len(access.Groups) == 0) {
		fields = append(fields, field{"users", stringListNode(access.Users)})
	}
	if len(access.GetGroups()) > 0 {
		fields = append(fields, field{"groups", stringListNode(access.Groups)})
	}
	return fields
}

func mappingNode(style yaml.Style, fields []field) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: style}
	for _, f := range fields {
		if f.value != nil {
			node.Content = append(node.Content, stringNode(f.key), f.value)
		}
	}
	return node
}

func stringListNode(texts []string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, text := range texts {
		node.Content = append(node.Content, stringNode(text))
	}
	return node
}

// stringNode returns a scalar that is quoted if it would otherwise parse as another type, as null
// would.
func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func scalarNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func optionalNode[T any](value *T, format func(T) string) *yaml.Node {
	if value == nil {
		return nil
	}
	return scalarNode(format(*value))
}

const orderPrefix = "ORDER_"

func formatOrder(order spec.Queue_Order) string {
	return strings.ToLower(strings.TrimPrefix(order.String(), orderPrefix))
}

func formatPercent(millionths int64) string {
	return resource.FormatDecimal(millionths, spec.Million/100) + "%"
}

func formatTimeLimit(ms int64) string {
	if ms == 0 {
		return noTimeLimit
	}
	return spec.FormatDuration(ms)
}
