package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Everyone is the user name that matches all users in an access list.
const Everyone = "*"

// Allows reports whether the access list includes user or one of groups.
func (a *Access) Allows(user string, groups []string) bool {
	return slices.Contains(a.GetUsers(), user) || slices.Contains(a.GetUsers(), Everyone) ||
		slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(a.GetGroups(), group) })
}

func (a *Access) check() error {
	for _, user := range a.GetUsers() {
		if err := CheckName("user", user); err != nil && user != Everyone {
			return err
		}
	}
	for _, group := range a.GetGroups() {
		if err := CheckName("group", group); err != nil {
			return err
		}
	}
	return checkNoUnknownFields(a)
}

// CandidatePaths returns the candidate queue paths that the rule gives user, in order of preference.
func (r *Rule) CandidatePaths(user string, groups []string) (paths []string) {
	if r.Match != nil && !r.Match.Allows(user, groups) {
		return nil
	}
	// Replace dots, so that a name cannot select another branch of the queue tree.
	expand := func(path, placeholder, name string) string {
		return strings.ReplaceAll(path, placeholder, strings.NewReplacer(".", "_", "@", "_").Replace(name))
	}
	path := expand(QueuePath(r.Queue), "{user}", user)
	if !strings.Contains(path, "{group}") {
		return []string{path}
	}
	for _, group := range groups {
		paths = append(paths, expand(path, "{group}", group))
	}
	return paths
}

// check validates the rule. isLeafByPath has an entry for every queue.
func (r *Rule) check(isLeafByPath map[string]bool) error {
	if err := r.GetMatch().check(); err != nil {
		return err
	}
	path := QueuePath(r.GetQueue())
	expanded := strings.NewReplacer("{user}", "x", "{group}", "x").Replace(path)
	for name := range strings.SplitSeq(expanded, ".") {
		if !queueNamePattern.MatchString(name) {
			return fmt.Errorf("a rule's queue %.300q must be a queue path; the only placeholders are {user} and {group}", r.GetQueue())
		}
	}
	if expanded == path && !isLeafByPath[path] {
		return fmt.Errorf("a rule names %.300s, which is not a leaf queue", path)
	}
	return nil
}

// CheckPrincipalName validates the name of a user or node. A node name may end in the wildcard "*",
// to match many nodes.
func CheckPrincipalName(isNode bool, name string) error {
	if !isNode {
		return CheckName("user", name)
	}
	if name == "*" {
		return nil
	}
	return CheckName("node", strings.TrimSuffix(name, "*"))
}

// CheckGroups validates the groups for a user's certificate.
func CheckGroups(groups []string) error {
	if len(groups) > MaxGroups {
		return newLimitError("groups", len(groups), MaxGroups)
	}
	return (&Access{Groups: groups}).check()
}
