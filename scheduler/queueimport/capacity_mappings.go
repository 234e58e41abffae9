package queueimport

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// maxMappings is larger than spec.MaxRules, because adjacent mappings to the same queue merge into
// one rule.
const maxMappings = 20_000

// A mappingRule is a queue mapping in the Capacity Scheduler's JSON format, whose keys are the
// field names. Mappings in the legacy queue-mappings format are converted to it.
type mappingRule struct {
	Type, Matches, Policy string
	ParentQueue           string
	CustomPlacement       string
	Value                 string
	FallbackResult        string
	Create                *bool
}

// readMappings returns the placement policy that the queue mappings define.
func (r capacityReader) readMappings() (policy []placementRule) {
	if !r.hasValue(r.getGlobalSetting("queue-mappings-override.enable"), "true") {
		policy = append(policy, placementRule{action: actionUseSpecified})
	}
	m := mappingConverter{capacityReader: r, queuesByName: map[string][]*queue{}, defaultQueue: spec.DefaultQueue}
	for q := range r.root.subtree() {
		m.queuesByName[q.yarnName] = append(m.queuesByName[q.yarnName], q)
		if !q.isLeaf() {
			m.parents = append(m.parents, q)
		}
	}
	if len(m.parents) > 1 {
		r.addNote(Changed, m.parents[1].children[0].source, "Bobbin commands refer to a nested queue by its full path, not by its short name.")
	}
	source, mappings := r.parseMappingRules()
	for _, mapping := range mappings {
		if policy = append(policy, m.convertMapping(source, mapping)...); len(policy) > maxMappings {
			r.recordError(source, "there are more than %d mappings", maxMappings)
			break
		}
	}
	return policy
}

// parseMappingRules returns the property that holds the mappings, and the mappings in either
// format.
func (r capacityReader) parseMappingRules() (*setting, []mappingRule) {
	var file struct{ Rules []mappingRule }
	if r.hasValue(r.getGlobalSetting("mapping-rule-format"), "json") {
		source := r.getGlobalSetting("mapping-rule-json")
		if rulesFile := r.getGlobalSetting("mapping-rule-json-file"); source == nil && rulesFile != nil {
			r.recordError(rulesFile, "rule files are not imported; copy the rules into %smapping-rule-json", capacityPrefix)
		}
		if err := json.Unmarshal([]byte(cmp.Or(r.readString(source), "{}")), &file); err != nil {
			r.recordError(source, "not valid JSON rules: %.200v", err)
		}
		return source, file.Rules
	}
	source := r.getGlobalSetting("queue-mappings")
	for item := range strings.FieldsFuncSeq(r.readString(source), func(r rune) bool { return r == ',' || r == '\n' }) {
		fields := strings.Split(item, ":")
		kind := map[string]string{"u": "user", "g": "group"}[trimJavaSpace(fields[0])]
		switch {
		case trimJavaSpace(item) == "":
		case len(fields) != 3 || kind == "":
			r.recordError(source, "%.80q must be like u:ann:etl or g:data:etl", trimJavaSpace(item))
		default:
			file.Rules = append(file.Rules, mappingRule{Type: kind, Matches: trimJavaSpace(fields[1]), Policy: "custom", CustomPlacement: trimJavaSpace(fields[2])})
		}
	}
	return source, file.Rules
}

// A mappingConverter converts mappingRules to placementRules, in order.
type mappingConverter struct {
	capacityReader
	queuesByName map[string][]*queue
	parents      []*queue
	defaultQueue string // a setDefaultQueue rule changes it
}

var (
	policyPaths = map[string]string{
		"user": "%user", "primaryGroup": "%primary_group", "secondaryGroup": "%secondary_group",
		"primaryGroupUser": "%primary_group.%user", "secondaryGroupUser": "%secondary_group.%user",
		"applicationName": "%application", "defaultQueue": "%default", "specified": "%specified",
	}
	placeholderReplacer = strings.NewReplacer("%user", userPlaceholder, "%primary_group", groupPlaceholder, "%secondary_group", groupPlaceholder)
)

// convertMapping returns the rules for mapping, followed by those for its fallbackResult.
func (m *mappingConverter) convertMapping(source *setting, mapping mappingRule) (policy []placementRule) {
	rule := placementRule{source: source}
	switch {
	case mapping.Type == "user" && mapping.Matches == spec.Everyone, mapping.Type != "group" && mapping.Matches == "%"+mapping.Type:
		// The mapping matches every app, so rule.match stays nil.
	case mapping.Type == "user":
		rule.match = &spec.Access{Users: m.parseNames(source, "user", mapping.Matches)}
	case mapping.Type == "group":
		rule.match = &spec.Access{Groups: m.parseNames(source, "group", mapping.Matches)}
	default:
		m.addNote(Dropped, source, "Rules can match a user or group, but not an app's name, which the user chooses.")
		return nil
	}
	if rule.match != nil && rule.match.SizeVT() == 0 {
		return nil
	}
	path := cmp.Or(policyPaths[mapping.Policy], mapping.CustomPlacement)
	if mapping.Policy != "custom" && path != "%specified" && path != "%default" {
		path = joinPath(mapping.ParentQueue, path)
	}
	switch {
	case mapping.Policy == "setDefaultQueue" && rule.match != nil:
		m.addNote(Dropped, source, "setDefaultQueue is converted only if it matches everyone; add a separate rule for these users.")
		return nil
	case mapping.Policy == "setDefaultQueue":
		m.defaultQueue = mapping.Value
		return nil
	case mapping.Policy == "reject":
		return []placementRule{{source: source, match: rule.match, action: actionReject}}
	case path == "%specified":
		policy = []placementRule{{source: source, match: rule.match, action: actionUseSpecified}}
	case path == "%default":
		policy = m.resolveMappingPath(rule, m.defaultQueue)
	default:
		rule.create = mapping.Create == nil || *mapping.Create
		policy = m.resolveMappingPath(rule, path)
	}
	switch {
	case len(policy) == 1 && policy[0].placesAllApps():
	case mapping.FallbackResult == "reject":
		policy = append(policy, placementRule{source: source, match: rule.match, action: actionReject})
	case mapping.FallbackResult == "placeDefault" && path != "%default":
		policy = append(policy, m.resolveMappingPath(placementRule{source: source, match: rule.match}, m.defaultQueue)...)
	}
	return policy
}

// resolveMappingPath is resolveRule for the Capacity Scheduler, in which path may start at any
// queue whose short name is unique.
func (m *mappingConverter) resolveMappingPath(rule placementRule, path string) (policy []placementRule) {
	resolve := func(path string) []placementRule {
		base, _ := m.findDeepestQueue(path)
		resolved := rule
		resolved.create = rule.create && base.autoCreate != nil
		return append(m.buildGroupLeafRules(rule, path), m.resolveRule(resolved, path)...)
	}
	path = placeholderReplacer.Replace(path)
	first, rest, _ := strings.Cut(path, ".")
	if path == userPlaceholder || path == groupPlaceholder || path == groupUserPlaceholders {
		for _, q := range m.parents {
			policy = append(policy, resolve(joinPath(trimRootPrefix(q.yarnPath), path))...)
		}
		return policy
	}
	if matches := m.queuesByName[first]; len(matches) == 1 {
		path = joinPath(matches[0].yarnPath, rest)
	}
	return resolve(trimRootPrefix(path))
}
