package queuefile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A ChangeKind is the type of a Change.
type ChangeKind string

// The kinds of change.
const (
	Added   ChangeKind = "added"
	Removed ChangeKind = "removed"
	Changed ChangeKind = "changed"
)

// A Change is one difference between two configurations.
type Change struct {
	Kind ChangeKind `json:"kind"`
	// Subject is a queue's path, "settings" or "rules".
	Subject string `json:"subject"`
	// Key is the key that changed, or empty if the change applies to the whole subject.
	Key string `json:"key"`
	// From and To use the queue file's syntax. They are empty for an unset value.
	From string `json:"from"`
	To   string `json:"to"`
}

// String describes the change for display.
func (c Change) String() string {
	subject := c.Subject + ":"
	if c.Key != "" {
		subject += " " + c.Key
	}
	switch {
	case c.Kind == Added && c.To != "":
		return fmt.Sprintf("%s added, with %s", subject, c.To)
	case c.Kind != Changed:
		return fmt.Sprintf("%s %s", subject, c.Kind)
	case c.From == "":
		return fmt.Sprintf("%s set to %s", subject, c.To)
	case c.To == "":
		return fmt.Sprintf("%s no longer set (was %s)", subject, c.From)
	}
	return fmt.Sprintf("%s changed from %s to %s", subject, c.From, c.To)
}

// Diff returns the differences between two validated configurations. The result is empty only if
// they are equal.
func Diff(from, to *spec.Config) []Change {
	var d differ
	d.compareFields("settings", settingFields(from.Settings), settingFields(to.Settings))
	d.compareQueues(spec.Root, from.Queues, to.Queues)
	d.compareValues("rules", "", formatRules(from.Rules), formatRules(to.Rules))
	return d
}

// A differ accumulates the changes that Diff finds.
type differ []Change

func (d *differ) compareValues(subject, key, from, to string) {
	if from != to {
		*d = append(*d, Change{Changed, subject, key, from, to})
	}
}

func (d *differ) compareFields(subject string, from, to []field) {
	for i := range from {
		d.compareValues(subject, from[i].key, formatInline(from[i].value), formatInline(to[i].value))
	}
}

func (d *differ) compareQueues(parent string, from, to []*spec.Queue) {
	before, after := indexByName(from), indexByName(to)
	// Order is significant, because the earlier queue wins a tie.
	d.compareValues(parent, "order of queues", formatCommonNames(from, after), formatCommonNames(to, before))
	for _, q := range to {
		path, old := parent+"."+q.Name, before[q.Name]
		if old == nil {
			*d = append(*d, Change{Kind: Added, Subject: path, To: formatQueue(q)})
		} else {
			d.compareFields(path, queueFields(old), queueFields(q))
		}
		d.compareQueues(path, old.GetQueues(), q.Queues)
	}
	for _, q := range from {
		if path := parent + "." + q.Name; after[q.Name] == nil {
			*d = append(*d, Change{Kind: Removed, Subject: path, From: formatQueue(q)})
			d.compareQueues(path, q.Queues, nil)
		}
	}
}

func indexByName(queues []*spec.Queue) map[string]*spec.Queue {
	index := make(map[string]*spec.Queue, len(queues))
	for _, q := range queues {
		index[q.Name] = q
	}
	return index
}

// formatCommonNames formats, in order, the names of the queues that are also in others.
func formatCommonNames(queues []*spec.Queue, others map[string]*spec.Queue) string {
	var commonNames []string
	for _, q := range queues {
		if others[q.Name] != nil {
			commonNames = append(commonNames, q.Name)
		}
	}
	return formatInline(stringListNode(commonNames))
}

func formatQueue(q *spec.Queue) string {
	fields := queueFields(q)
	if !slices.ContainsFunc(fields, func(f field) bool { return f.value != nil }) {
		return ""
	}
	return formatInline(mappingNode(yaml.FlowStyle, fields))
}

func formatRules(rules []*spec.Rule) string {
	var texts []string
	for _, rule := range rules {
		texts = append(texts, formatInline(ruleNode(rule)))
	}
	return strings.Join(texts, ", ")
}

// formatInline formats a scalar or a flow-style node as one line.
func formatInline(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	// The names in a validated configuration are ASCII, so encoding cannot fail.
	text, _ := yaml.Marshal(node)
	return strings.TrimSpace(string(text))
}
