package queueimport

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// In YARN, a user may submit to a queue if the submit or admin ACL of that queue or of any ancestor
// includes them. In Bobbin, admin lists accumulate in the same way, but only the nearest submit
// list applies. Each submit list is therefore merged with those of its ancestors.

func newEveryoneACL() *spec.Access { return &spec.Access{Users: []string{spec.Everyone}} }

func isEveryone(list *spec.Access) bool { return slices.Contains(list.GetUsers(), spec.Everyone) }

// unionACLs returns the union of a and b, which is nil only if both are nil.
func unionACLs(a, b *spec.Access) *spec.Access {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	if isEveryone(a) || isEveryone(b) {
		return newEveryoneACL()
	}
	return &spec.Access{Users: mergeNames(a.Users, b.Users), Groups: mergeNames(a.Groups, b.Groups)}
}

// mergeNames returns the sorted union of lists.
func mergeNames(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// intersectACLs returns the users and the groups that appear in both list and other. It does not
// expand group membership. The names in other must be sorted.
func intersectACLs(list, other *spec.Access) *spec.Access {
	switch {
	case list == nil || isEveryone(other):
		return list
	case isEveryone(list):
		return other
	}
	intersectNames := func(names, others []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, found := slices.BinarySearch(others, name)
			return !found
		})
	}
	return &spec.Access{Users: intersectNames(list.Users, other.Users), Groups: intersectNames(list.Groups, other.Groups)}
}

// parseACL parses a Hadoop ACL: comma-separated users, one space, and comma-separated groups. It
// returns nil if s is unset.
func (im *importer) parseACL(s *setting) *spec.Access {
	if s == nil {
		return nil
	}
	text := s.value
	if span := variablePattern.FindStringIndex(text); span != nil {
		// The variable may contain the space that separates users from groups, so the text after it
		// cannot be interpreted.
		im.addNote(Access, s, "%.80s is not defined in this file, so the ACL is truncated at that point.", text[span[0]:span[1]])
		text = text[:span[1]]
	}
	users, groups, _ := strings.Cut(text, " ")
	switch {
	case trimJavaSpace(users) == spec.Everyone || trimJavaSpace(groups) == spec.Everyone:
		return newEveryoneACL()
	case text == "":
		im.addNote(Access, s, "An empty ACL is imported as allowing no one. YARN requires a single space for that.")
	case trimJavaSpace(groups) != "" && (strings.HasSuffix(users, ",") || users != "" && trimJavaSpace(users) == ""):
		im.addNote(Access, s, "Names after the first space are groups, as in YARN. If they are users, remove the space.")
	}
	return &spec.Access{Users: im.parseNames(s, "user", users), Groups: im.parseNames(s, "group", groups)}
}

// parseNames returns the names in list that are valid in Bobbin, sorted. A "*" among other names is
// invalid. nameKind is "user" or "group".
func (im *importer) parseNames(s *setting, nameKind, list string) (names []string) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		switch name = trimJavaSpace(name); {
		case spec.CheckName(nameKind, name) == nil:
			names = append(names, name)
		case name != "" && !variablePattern.MatchString(name):
			im.addNote(Access, s, "The %s name %.80q is not valid in Bobbin, so it is omitted.", nameKind, name)
		}
	}
	return mergeNames(names)
}

// convertACLs sets the submit and admin lists of every queue, restricted to the users and groups in
// admitted.
func (im *importer) convertACLs(admitted *spec.Access) {
	c := aclConverter{importer: im, admitted: admitted, containsClosed: map[*queue]bool{}}
	for q := range im.root.subtree() {
		q.closed = q.closed || q.parent != nil && q.parent.closed
		for ancestor := q; q.closed && ancestor != nil; ancestor = ancestor.parent {
			c.containsClosed[ancestor] = true
		}
	}
	if im.root.adminACL == nil {
		im.addNote(Access, im.root.source, "The root queue has no admin ACL, so in YARN everyone may kill any app and submit to any queue. "+
			"In Bobbin, only the ACLs that the file sets apply.")
	}
	c.convertSubtree(im.root, inheritedACL{})
}

// An aclConverter converts the ACLs of the queue tree, from the root down.
type aclConverter struct {
	*importer
	admitted       *spec.Access
	containsClosed map[*queue]bool // true if the queue or a descendant is closed
	totalBytes     int             // the size of the lists so far, checked against spec.MaxConfigBytes
}

// An inheritedACL holds the ACLs that a queue inherits from its ancestors.
type inheritedACL struct {
	submit          *spec.Access // nil if no ancestor has a submit ACL
	pendingAdmin    *spec.Access // administrators that are not yet in the Admin list of an ancestor
	everyoneIsAdmin bool         // an ancestor's admin ACL is "*"
}

func (c *aclConverter) convertSubtree(q *queue, inherited inheritedACL) {
	if c.err != nil {
		return
	}
	submit, admin := c.parseACL(q.submitACL), c.parseACL(q.adminACL)
	c.noteSurprisingACLs(q, inherited, submit, admin)
	inherited = inheritedACL{
		submit:          unionACLs(inherited.submit, submit),
		pendingAdmin:    unionACLs(inherited.pendingAdmin, admin),
		everyoneIsAdmin: inherited.everyoneIsAdmin || isEveryone(admin),
	}
	switch {
	case q == c.root:
		if inherited.submit == nil && !isEveryone(c.admitted) {
			inherited.submit = newEveryoneACL()
		}
	case q.closed:
		q.Submit, q.MaxApps = &spec.Access{}, new(uint32(0))
	default:
		if submit != nil || q.parent == c.root {
			q.Submit = intersectACLs(inherited.submit, c.admitted)
		}
		// An administrator may submit to every descendant. If a descendant is closed, pass the list
		// down to the subtrees that contain no closed queue.
		if !c.containsClosed[q] {
			if list := intersectACLs(inherited.pendingAdmin, c.admitted); list.SizeVT() > 0 {
				q.Admin = list
			}
			inherited.pendingAdmin = nil
		}
	}
	c.totalBytes += inherited.pendingAdmin.SizeVT() + max(q.Submit.SizeVT(), submit.SizeVT()) + q.Admin.SizeVT()
	if c.totalBytes > spec.MaxConfigBytes {
		c.recordError(q.source, "the ACLs, merged with those of their ancestors, are larger than the limit of %d MiB; "+
			"list groups instead of individual users", spec.MaxConfigBytes>>20)
	}
	for _, child := range q.children {
		c.convertSubtree(child, inherited)
	}
}

// noteSurprisingACLs adds notes for the ACLs of q whose effect differs from what they appear to do.
func (c *aclConverter) noteSurprisingACLs(q *queue, inherited inheritedACL, submit, admin *spec.Access) {
	if isEveryone(admin) {
		c.addNote(Access, q.adminACL, "Everyone may submit, kill and move apps in this queue and its descendants, as in YARN.")
	}
	switch {
	case submit == nil || isEveryone(submit) || q.closed:
	case isEveryone(inherited.submit) || inherited.everyoneIsAdmin || isEveryone(admin):
		c.addNote(Access, q.submitACL, `This ACL excludes no one, as in YARN, because an ACL of this queue or an ancestor is "*".`)
	case c.root.submitACL == nil || c.root.adminACL == nil:
		c.addNote(Access, q.submitACL, `Bobbin enforces this ACL. In YARN it excludes no one, because an ACL that root omits defaults to "*".`)
	}
}

// closeQueue marks q as accepting no apps. reason is the first clause of the note's sentence.
func (im *importer) closeQueue(q *queue, s *setting, reason string) {
	q.closed = true
	im.addNote(Access, s, "%s, so the queue gets `submit: {}`, `max_apps: 0` and no `admin`.", reason)
}
