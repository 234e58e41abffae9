package queueimport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// readPlacementPolicy reads the <queuePlacementPolicy> e, which may be nil, and adds the queues
// that it needs.
func (r fairReader) readPlacementPolicy(e *element) (policy []placementRule) {
	if e == nil || len(e.children) == 0 {
		// With the defaults of yarn-site.xml, an app goes to the queue that it specifies, or else
		// to the queue named after its user.
		source := r.newDefaultSetting("queuePlacementPolicy")
		policy = []placementRule{{action: actionUseSpecified, create: true}, {source: source, base: r.root, placeholders: userPlaceholder, create: true}}
	} else {
		for _, ruleElement := range e.children {
			policy = append(policy, r.readRule(ruleElement)...)
		}
		// YARN rejects an app that no rule places.
		if !slices.ContainsFunc(policy, func(rule placementRule) bool {
			return rule.action == actionReject || rule.match == nil && rule.placesAllApps()
		}) {
			policy = append(policy, placementRule{source: e.toSetting(e.name), action: actionReject})
		}
	}
	createsAnywhere, createsUnder := false, map[*queue]bool{}
	for _, rule := range policy {
		createsAnywhere = createsAnywhere || rule.create && rule.action == actionUseSpecified
		createsUnder[rule.base] = createsUnder[rule.base] || rule.create
	}
	if createsUnder[r.root] || r.root.isLeaf() {
		r.addMissingQueues(spec.DefaultQueue, r.root.source)
	}
	for q := range r.root.subtree() {
		switch {
		case q.autoCreate == nil || !q.isLeaf():
		case createsAnywhere || createsUnder[q]:
			r.addNote(Changed, q.autoCreate, "Bobbin does not create queues dynamically, so this parent with no children becomes one leaf queue that its users share.")
		default:
			r.closeQueue(q, q.autoCreate, "This parent queue has no children, and no rule creates any")
		}
	}
	return policy
}

// addMissingQueues declares the queues on path that YARN would create dynamically.
func (r fairReader) addMissingQueues(path string, source *setting) {
	q, missing := r.findDeepestQueue(path)
	if missing == "" || q.isLeaf() && q.autoCreate == nil && q != r.root {
		return
	}
	for name := range strings.SplitSeq(missing, ".") {
		if r.err == nil {
			q = r.getOrAddChild(q, cmp.Or(name, "_"), source)
		}
	}
	r.addNote(Changed, source, "%.200s is added for the apps that YARN would place in a dynamically created queue.", q.yarnPath)
}

var rulePlaceholders = map[string]string{
	"user": userPlaceholder, "nestedUserQueue": userPlaceholder, "primaryGroup": groupPlaceholder, "secondaryGroupExistingQueue": groupPlaceholder,
}

func (r fairReader) readRule(e *element) []placementRule {
	name := e.getAttr("name")
	rule := placementRule{source: e.toSetting("rule " + name), create: allowsCreate(e)}
	switch name {
	case "specified":
		if rule.action = actionUseSpecified; rule.create {
			r.addNote(Changed, rule.source, "Bobbin does not create queues dynamically, so an app that specifies a nonexistent queue is rejected.")
		}
	case "reject":
		rule.action, rule.create = actionReject, false
	case "default":
		path := r.getRulePath(e)
		if rule.create || path == spec.DefaultQueue {
			r.addMissingQueues(path, rule.source)
		}
		rule.create = false
		return r.resolveRule(rule, path)
	default:
		path := r.getRulePath(e)
		if nested := r.findNestedRule(e); nested != nil {
			path = joinPath(r.resolveParentPath(nested, rule), path)
		} else if name == "nestedUserQueue" {
			r.recordError(rule.source, "the rule must contain a nested rule that selects the parent queue")
		}
		return append(r.buildGroupLeafRules(rule, path), r.resolveRule(rule, path)...)
	}
	return []placementRule{rule}
}

// findNestedRule returns the nested rule that selects the parent queue for ruleElement, or nil.
func (r fairReader) findNestedRule(ruleElement *element) (nested *element) {
	for _, e := range ruleElement.children {
		if !strings.EqualFold(e.name, "rule") {
			continue
		}
		if nested != nil {
			r.addNote(Ignored, nested.toSetting("rule "+nested.getAttr("name")), "Only one nested rule selects the parent queue, and since Hadoop 3.3 it is the last one.")
		}
		nested = e
	}
	return nested
}

// resolveParentPath returns the path that the nested rule e selects, and adds that queue if YARN
// would create it.
func (r fairReader) resolveParentPath(e *element, outer placementRule) string {
	path := r.getRulePath(e)
	if _, missing := r.findDeepestQueue(path); missing != "" && e.getAttr("name") == "default" && allowsCreate(e) && outer.create {
		r.addMissingQueues(path, outer.source)
		if q, missing := r.findDeepestQueue(path); missing == "" {
			q.autoCreate = outer.source
		}
	}
	return path
}

// allowsCreate reports whether YARN creates the target queue of ruleElement if it does not exist.
func allowsCreate(ruleElement *element) bool {
	return ruleElement.getAttr("name") != "secondaryGroupExistingQueue" && strings.EqualFold(cmp.Or(ruleElement.getAttr("create"), "true"), "true")
}

// getRulePath returns the queue path that ruleElement selects, which may be a placeholder.
func (r fairReader) getRulePath(ruleElement *element) string {
	name := ruleElement.getAttr("name")
	if name == "default" {
		return trimRootPrefix(cmp.Or(trimJavaSpace(ruleElement.getAttr("queue")), spec.DefaultQueue))
	}
	if rulePlaceholders[name] == "" && name != "specified" {
		r.recordError(ruleElement.toSetting("rule "+name), "unknown rule; "+
			"the valid names are specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, default and reject")
	}
	return cmp.Or(rulePlaceholders[name], "{specified}")
}
