package rankheap

// NewGroup returns a child of e that is a group. The children of a group are its
// members. They are ordered as if they were children of e, interleaved with the members
// of e's other groups, and each had the group's GroupRank and GroupTiebreak in its key.
// Changing those two fields for all the members therefore costs one key update.
//
// The members of all e's groups must have distinct IDs, and must not be groups.
func (e *Element[T]) NewGroup() Element[T] {
	group := e.NewChild(nil)
	group.isGroup = true
	return group
}

// SetGroupKey sets the GroupRank and GroupTiebreak of the group e to those of key.
func (e *Element[T]) SetGroupKey(key Key) { e.SetKey(e.key.WithGroup(key)) }

// updateIfGroup must be called when e's heap changes. A group is ordered among its
// siblings by its first member.
func (e *Element[T]) updateIfGroup() {
	if e.isGroup && len(e.children) > 0 {
		e.SetKey(e.children[0].key.WithGroup(e.key))
	}
}

// getOrderingParent returns the element whose children and group members e is ordered
// among, or nil for a root.
func (e *Element[T]) getOrderingParent() *Element[T] {
	if e.parent != nil && e.parent.isGroup {
		return e.parent.parent
	}
	return e.parent
}

// getOrderingKey returns the key that orders e within its ordering parent.
func (e *Element[T]) getOrderingKey() Key {
	if e.parent != nil && e.parent.isGroup {
		return e.key.WithGroup(e.parent.key)
	}
	return e.key
}
