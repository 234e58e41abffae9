package queueimport

import (
	"cmp"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Placeholders in the queue path of a Bobbin placement rule.
const (
	userPlaceholder       = "{user}"
	groupPlaceholder      = "{group}"
	groupUserPlaceholders = groupPlaceholder + "." + userPlaceholder
)

// A placementRule is the common form of a Fair Scheduler placement rule and a Capacity Scheduler
// queue mapping.
type placementRule struct {
	source *setting
	action ruleAction
	match  *spec.Access // nil matches everyone
	// For actionPlace, the target is base, followed by the path in placeholders if there is one.
	base         *queue
	placeholders string
	// create is true if YARN creates the target queue when it does not exist.
	create bool
}

// placesAllApps reports whether, in YARN, the rule places every app that it matches, so that none
// falls through to the next rule.
func (rule placementRule) placesAllApps() bool {
	return rule.action == actionPlace && (rule.base.isLeaf() || rule.create && rule.placeholders != groupUserPlaceholders)
}

type ruleAction int

const (
	actionPlace        ruleAction = iota // place the app in the rule's target queue
	actionUseSpecified                   // use the queue that the app specifies
	actionReject                         // reject the app
)

// findDeepestQueue returns the deepest existing queue on path, which has no "root." prefix, and the
// rest of the path.
func (im *importer) findDeepestQueue(path string) (base *queue, rest string) {
	for base, rest = im.root, path; rest != ""; {
		name, after, _ := strings.Cut(rest, ".")
		if base.childrenByName[name] == nil {
			break
		}
		base, rest = base.childrenByName[name], after
	}
	return base, rest
}

func trimRootPrefix(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(spec.QueuePath(path), spec.Root), ".")
}

// convertPlacementPolicy adds Bobbin rules for policy, and returns the users and groups that policy
// does not reject.
//
// Placement does not restrict access in YARN, because an app's owner can move it to any queue whose
// ACLs allow that. Only rejection restricts access.
func (im *importer) convertPlacementPolicy(policy []placementRule) *spec.Access {
	admitted := &spec.Access{}
	admit := func(list *spec.Access) { admitted = appendACL(admitted, list) }
	var anyoneMaySpecify bool // an earlier rule lets everyone specify a queue
	var exhaustive bool       // an earlier rule places or rejects every app
	for _, rule := range policy {
		switch {
		case im.err != nil:
		case exhaustive:
			im.addNote(Ignored, rule.source, "This rule is unreachable, because an earlier rule handles every app.")
		case rule.action == actionUseSpecified:
			anyoneMaySpecify = anyoneMaySpecify || rule.match == nil
			admit(rule.match)
		case rule.action == actionReject && anyoneMaySpecify:
			im.addNote(Changed, rule.source, "Bobbin has no reject rule. An app that specifies no queue "+
				"and matches no rule goes to the default queue, if its user may submit there.")
			exhaustive = rule.match == nil
		case rule.action == actionReject && rule.match == nil:
			im.addNote(Access, rule.source, "Bobbin has no reject rule, so the access lists keep only the users and groups that the preceding rules place. "+
				"Any of a user's groups can match, not only the primary group.")
			return unionACLs(admitted, &spec.Access{})
		case rule.action == actionReject:
			im.recordError(rule.source, "the rule rejects specific users or groups, which an access list cannot express; "+
				"remove the rule, and omit them from the queues' ACLs")
		default:
			placed := im.convertPlaceRule(rule)
			im.chargeBytes(rule.source, placed.SizeVT()+len(rule.base.children))
			exhaustive = rule.match == nil && rule.base.isLeaf()
			if !anyoneMaySpecify {
				admit(placed)
				im.addNote(Access, rule.source, "In YARN, this rule overrides the queue that an app specifies. "+
					"In Bobbin, an app may specify any queue whose access lists allow its user.")
			}
		}
	}
	return newEveryoneACL()
}

// convertPlaceRule adds the Bobbin rule for one actionPlace rule, and returns the users and groups
// that it places.
func (im *importer) convertPlaceRule(rule placementRule) *spec.Access {
	if rule.base.isLeaf() {
		im.appendRule(rule, rule.base.bobbinPath())
		return cmp.Or(rule.match, newEveryoneACL())
	}
	if rule.create {
		im.addNote(Changed, rule.source, "Bobbin does not create queues dynamically. "+
			"An app whose queue is not in the file falls through to the next rule, or to the default queue.")
	}
	im.appendRule(rule, joinPath(rule.base.bobbinPath(), rule.placeholders))
	if rule.placesAllApps() {
		return cmp.Or(rule.match, newEveryoneACL())
	}
	placed := &spec.Access{}
	for _, q := range rule.base.children {
		switch acceptsApps := q.isLeaf() && q.autoCreate == nil; {
		case spec.CheckName("user or group", q.yarnName) != nil:
		case rule.placeholders == userPlaceholder && acceptsApps:
			placed.Users = append(placed.Users, q.yarnName)
		case rule.placeholders == groupPlaceholder && acceptsApps, rule.placeholders == groupUserPlaceholders && rule.create && !acceptsApps:
			placed.Groups = append(placed.Groups, q.yarnName)
		}
	}
	return intersectACLs(placed, cmp.Or(rule.match, newEveryoneACL()))
}

// appendRule adds a Bobbin rule that sends the apps matching rule to path. If the previous rule has
// the same path, it extends that rule instead.
func (im *importer) appendRule(rule placementRule, path string) {
	if strings.Contains(path, groupPlaceholder) {
		im.addNote(Changed, rule.source, "Bobbin has no primary groups, so each of a user's groups is tried in order.")
	}
	rules := im.config.Rules
	if n := len(rules); n > 0 && rules[n-1].Queue == path {
		if last := rules[n-1]; last.Match != nil && rule.match != nil {
			last.Match = appendACL(last.Match, rule.match)
		} else {
			last.Match = nil
		}
		return
	}
	if len(rules) == spec.MaxRules {
		im.recordError(rule.source, "the converted policy exceeds the limit of %d rules", spec.MaxRules)
	}
	im.config.Rules = append(im.config.Rules, &spec.Rule{Match: rule.match.CloneVT(), Queue: path})
}

// appendACL appends the names in more to list, and returns list. Unlike unionACLs it neither copies
// nor deduplicates, so merging many lists takes linear time.
func appendACL(list, more *spec.Access) *spec.Access {
	list.Users, list.Groups = append(list.Users, more.GetUsers()...), append(list.Groups, more.GetGroups()...)
	return list
}

// resolveRule returns rule with path as its target. If Bobbin cannot express that target, it adds a
// note and returns nil.
func (im *importer) resolveRule(rule placementRule, path string) []placementRule {
	rule.base, rule.placeholders = im.findDeepestQueue(path)
	placeholdersOnly := rule.placeholders == userPlaceholder || rule.placeholders == groupPlaceholder || rule.placeholders == groupUserPlaceholders
	switch {
	case rule.placeholders == "" && rule.base.isLeaf() && rule.base != im.root && rule.base.autoCreate == nil,
		placeholdersOnly && (!rule.base.isLeaf() || rule.base == im.root),
		rule.placeholders != "" && rule.base.isLeaf() && rule.base.autoCreate != nil && rule.create:
		return []placementRule{rule}
	}
	im.addNote(Dropped, rule.source, "%.200s is not a leaf queue in this file, so the rule is omitted.", spec.QueuePath(path))
	return nil
}

// buildGroupLeafRules handles a path that ends in {group}.{user}. It returns one rule for each
// group whose queue has only dynamically created children in YARN. Such a queue becomes a leaf in
// Bobbin, so the path itself would not match it.
func (im *importer) buildGroupLeafRules(rule placementRule, path string) (policy []placementRule) {
	base, placeholders := im.findDeepestQueue(path)
	if placeholders != groupUserPlaceholders || !rule.create || !im.chargeBytes(rule.source, len(base.children)) {
		return nil
	}
	for _, q := range base.children {
		if q.isLeaf() && q.autoCreate != nil && spec.CheckName("group", q.yarnName) == nil {
			if members := intersectACLs(&spec.Access{Groups: []string{q.yarnName}}, cmp.Or(rule.match, newEveryoneACL())); len(members.Groups) > 0 {
				policy = append(policy, placementRule{source: rule.source, match: members, base: q, create: true})
			}
		}
	}
	return policy
}
