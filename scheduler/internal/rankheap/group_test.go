package rankheap

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The tree is root, groups, members, leaves. The reference is a sorted list of the leaves.
func TestGroupMembersAreOrderedLikeSiblings(t *testing.T) {
	type leaf struct {
		group, member *Element[leaf]
		element       Element[leaf]
		kind          KindMask // 0 if not enqueued
	}
	compareLeaves := func(a, b *leaf) int {
		if a.member == b.member {
			return a.element.Key().Compare(b.element.Key())
		}
		return a.member.Key().WithGroup(a.group.Key()).Compare(b.member.Key().WithGroup(b.group.Key()))
	}
	var root Element[leaf]
	var leaves []*leaf
	for range 5 {
		group := new(root.NewGroup())
		for range 4 {
			member := new(group.NewChild(nil))
			member.SetKey(Key{ID: int64(len(leaves))})
			for i := range int64(2) {
				l := &leaf{group: group, member: member}
				l.element = member.NewChild(l)
				l.element.SetKey(Key{ID: i})
				leaves = append(leaves, l)
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	pickLeaf := func() *leaf { return leaves[random.IntN(len(leaves))] }
	for range 5000 {
		switch l := pickLeaf(); random.IntN(4) {
		case 0:
			l.group.SetGroupKey(Key{GroupRank: random.Int64N(4) / 3, GroupTiebreak: random.Int64N(2)})
		case 1:
			l.member.SetKey(Key{First: random.Int64N(2), Second: random.Int64N(2), Third: random.Int64N(2), ID: l.member.Key().ID})
		case 2:
			l.kind = 1 << random.IntN(3)
			l.element.EnqueueWithKind(l.kind)
		case 3:
			l.kind = 0
			l.element.SetEnqueued(false)
		}
		slices.SortFunc(leaves, compareLeaves)
		findFirst := func(candidates []*leaf, kinds KindMask) *leaf {
			if i := slices.IndexFunc(candidates, func(l *leaf) bool { return l.kind&kinds != 0 }); i >= 0 {
				return candidates[i]
			}
			return nil
		}
		require.Same(t, findFirst(leaves, 7), root.First().Item())

		a, b := pickLeaf(), pickLeaf()
		require.Equal(t, compareLeaves(a, b) < 0, a.element.Precedes(&b.element))

		query := Query[leaf]{Kinds: 1 << random.IntN(3), Match: func(*leaf) bool { return true }}
		require.Same(t, findFirst(leaves, query.Kinds), query.FindFirst(&root))
		query.Before = &a.element
		require.Same(t, findFirst(leaves[:slices.Index(leaves, a)], query.Kinds), query.FindFirst(&root))
	}
}
