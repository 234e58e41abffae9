package rankheap

// A Key is a sort key. Keys are compared field by field, and the lower key goes
// first. ID must be unique among siblings, so that the order is total and does not
// depend on the sequence of insertions.
//
// GroupRank and GroupTiebreak are shared by the members of a group, and are stored only
// in the group's key; see NewGroup.
type Key struct{ GroupRank, First, Second, GroupTiebreak, Third, ID int64 }

// WithGroup returns a with the GroupRank and GroupTiebreak of group.
func (a Key) WithGroup(group Key) Key {
	a.GroupRank, a.GroupTiebreak = group.GroupRank, group.GroupTiebreak
	return a
}

// Compare returns -1 if a goes before b, +1 if it goes after b, and 0 if they are equal.
func (a Key) Compare(b Key) int {
	switch {
	case a.less(&b):
		return -1
	case b.less(&a):
		return +1
	}
	return 0
}

// less is Compare(b) < 0 for the heap's inner loops: it is inlined and copies no key.
func (a *Key) less(b *Key) bool {
	switch {
	case a.GroupRank != b.GroupRank:
		return a.GroupRank < b.GroupRank
	case a.First != b.First:
		return a.First < b.First
	case a.Second != b.Second:
		return a.Second < b.Second
	case a.GroupTiebreak != b.GroupTiebreak:
		return a.GroupTiebreak < b.GroupTiebreak
	case a.Third != b.Third:
		return a.Third < b.Third
	}
	return a.ID < b.ID
}
