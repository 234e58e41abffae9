package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// When container sizes do not divide node sizes evenly, there is always a remainder to
// reserve, so every waiting app holds reservations. Holders are scheduled by age, which
// alone would make apps take turns regardless of their weights, guarantees and
// priorities. A reservation exchange restores the scheduling order: a holder that is
// about to be granted yields the resources to an ask that precedes it in that order.

// tryExchange is called when holder is about to be granted a container on n. If holder
// must yield, it grants the resources to the other ask instead and returns true.
func (s *Scheduler) tryExchange(holder *ask, n *node) bool {
	if holder.isGang || holder.preemptingCount > 0 {
		return false
	}
	available, usesReservation := n.Free, s.countSatisfiedReservations(holder, n) > 0
	if usesReservation {
		available = available.Add(holder.size)
	}
	query := rankheap.Query[ask]{
		Before: &holder.order.waiting,
		Kinds:  s.sizeClasses.computeCandidateKinds(holder.size, available),
		Match: func(candidate *ask) bool {
			return candidate.size.FitsIn(available) && s.shouldYield(holder, candidate, usesReservation) && candidate.canReceiveExchange(n)
		},
	}
	recipient := query.FindFirst(&s.queues.root.order.waiting)
	if recipient == nil {
		return false
	}
	if usesReservation {
		i := slices.IndexFunc(holder.HeldReservations, func(r fsm.Reservation) bool { return r.Node == n.ID })
		s.releaseReservation(holder.HeldReservations[i])
	}
	s.grantContainers(recipient, []uint32{uint32(n.ID)})
	return true
}

// shouldYield reports whether holder yields to candidate, which precedes it in
// scheduling order. usesReservation is true if holder had reserved the resources, and
// false if they are free resources on another node.
//
// computeCandidateKinds must include every candidate for which this can return true.
func (s *Scheduler) shouldYield(holder, candidate *ask, usesReservation bool) bool {
	switch {
	case candidate.owner == holder.owner:
		return false
	case holder.Granted == 0 && !holder.owner.canYieldFirstContainer(candidate.owner):
		return false
	case holder.size.FitsIn(candidate.size):
		return true
	case !candidate.hasReservations:
		return false
	}
	// A smaller ask may precede holder only because the reservation has drained the node
	// of its containers. Yielding then would drain nodes forever and never grant holder.
	return !usesReservation || holder.Granted > 0 && s.wouldStillPrecede(candidate.owner, holder.owner, holder.size)
}

// canYieldFirstContainer reports whether an ask of the app may yield its first container
// to other, which precedes it. Only a queue that has something running yields it, to
// another queue, and only a user who is ranked later by user_share, to another user.
func (a *app) canYieldFirstContainer(other *app) bool {
	if a.leaf == other.leaf {
		return a.user.order.key().GroupRank > other.user.order.key().GroupRank
	}
	return !a.leaf.Used.IsZero()
}

// wouldStillPrecede reports whether the app would precede other in scheduling order if
// it used additional resources.
func (s *Scheduler) wouldStillPrecede(a, other *app, additional resource.Vector) bool {
	if a.leaf == other.leaf {
		userKey := other.user.order.key()
		if a.user != other.user {
			userKey = a.user.computeSortKey(a.user.used.Add(additional), s.capacity)
		}
		key := a.computeSortKey(a.Used.Add(additional), s.capacity).WithGroup(userKey)
		return key.Compare(other.order.key().WithGroup(other.user.order.key())) < 0
	}
	// Compare the two children of the lowest common ancestor.
	q := a.leaf
	for !q.parent.contains(other.leaf) {
		q = q.parent
	}
	sibling := other.leaf
	for sibling.parent != q.parent {
		sibling = sibling.parent
	}
	return q.computeSortKey(q.Used.Add(additional), s.capacity).Compare(sibling.order.key()) < 0
}

// canReceiveExchange reports whether the ask could be granted one container on n, given
// enough free resources.
func (a *ask) canReceiveExchange(n *node) bool {
	var additional resource.Vector // a holder's reservation already counts against its limits
	if !a.hasReservations {
		additional = a.size
	}
	return !a.isGang && a.preemptingCount == 0 && a.acceptsNodeNow(n) && a.checkLimits(additional) == nil
}

// updateWaitingTree keeps the ask in the waiting tree, with its kind, while it is waiting.
func (a *ask) updateWaitingTree() {
	if a.isWaiting {
		a.order.waiting.EnqueueWithKind(toCandidateKind(a.sizeClass, a.hasReservations))
	} else {
		a.order.waiting.SetEnqueued(false)
	}
}

// toCandidateKind returns the kind of an ask in the waiting tree. Each size class has
// two bits: one for asks with reservations and one for asks without.
func toCandidateKind(sizeClass int, hasReservations bool) rankheap.KindMask {
	if hasReservations {
		return 2 << (2 * sizeClass)
	}
	return 1 << (2 * sizeClass)
}

// computeCandidateKinds returns the kinds of ask that could fit in available and pass
// shouldYield for a holder of holderSize. Thousands of asks may precede a holder, and
// the mask lets tryExchange skip nearly all of them.
func (classes sizeClasses) computeCandidateKinds(holderSize, available resource.Vector) (kinds rankheap.KindMask) {
	for i, class := range classes {
		if class.minSize.FitsIn(available) {
			kinds |= toCandidateKind(i, true)
			if holderSize.FitsIn(class.maxSize) {
				kinds |= toCandidateKind(i, false)
			}
		}
	}
	return kinds
}
