package scheduler

import (
	"cmp"
	"slices"
)

// A set is unordered. Use sortMembers wherever the order could affect a decision.
type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

// setMembership adds item if isMember is true, and otherwise removes it.
func (s set[T]) setMembership(item T, isMember bool) {
	if isMember {
		s[item] = struct{}{}
	} else if len(s) > 0 {
		delete(s, item)
	}
}

func (s set[T]) contains(item T) bool {
	_, ok := s[item]
	return ok
}

func (s set[T]) containsFunc(match func(T) bool) bool {
	for item := range s {
		if match(item) {
			return true
		}
	}
	return false
}

// sortMembers returns the members of s in ascending order of getKey, which must be
// unique for each member.
func sortMembers[T comparable, K cmp.Ordered](s set[T], getKey func(T) K) []T {
	type keyedMember struct {
		key    K
		member T
	}
	keyed := make([]keyedMember, 0, len(s))
	for member := range s {
		keyed = append(keyed, keyedMember{getKey(member), member})
	}
	slices.SortFunc(keyed, func(a, b keyedMember) int { return cmp.Compare(a.key, b.key) })
	members := make([]T, len(keyed))
	for i := range keyed {
		members[i] = keyed[i].member
	}
	return members
}
