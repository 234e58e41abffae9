package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// A limitViolation identifies a limit that blocks an ask. The check functions in this
// file return the first that they find, or nil.
type limitViolation struct {
	kind  limitKind
	scope quotaScope // for a master limit, only its queue is set
	limit quota.Limit
}

type limitKind int

const (
	// Hard limits.
	queueMaxLimit limitKind = iota
	userMaxLimit

	// Soft limits.
	masterShareLimit     // max_master_share of a queue's effective maximum
	userMasterShareLimit // max_master_share of user_max
)

func (v *limitViolation) isHard() bool { return v.kind == queueMaxLimit || v.kind == userMaxLimit }

// A usageBasis selects which existing usage counts against a limit.
type usageBasis int

const (
	countNothing         usageBasis = iota // to test whether an ask could ever be granted
	countUsed                              // for preemption, which displaces reservations
	countUsedAndReserved                   // for a holder of reservations, which precedes quota holds
	countAllClaims                         // also counts quota holds, for ordinary grants and reservations
)

func (b usageBasis) sum(used, reserved resource.Vector) resource.Vector {
	switch b {
	case countNothing:
		return resource.Vector{}
	case countUsed:
		return used
	}
	return used.Add(reserved)
}

// checkLimits checks every limit, assuming that the ask is allocated additional
// resources.
func (a *ask) checkLimits(additional resource.Vector) *limitViolation {
	if violation := a.checkHardLimits(countAllClaims, additional); violation != nil {
		return violation
	}
	return a.checkMasterLimits(countUsedAndReserved)
}

// checkHardLimits checks user_max and max, which no grant may exceed. It returns the
// narrowest limit that is violated.
func (a *ask) checkHardLimits(basis usageBasis, additional resource.Vector) *limitViolation {
	for scope := range a.quotaScopes() {
		usage := scope.getUsage(basis).Add(additional)
		if basis == countAllClaims {
			usage = usage.Add(scope.sumHoldsAhead(a))
		}
		if limit, exceeded := scope.limits.FindExceeded(usage, a.size); exceeded && scope.user != nil {
			return &limitViolation{userMaxLimit, scope, limit}
		} else if exceeded {
			return &limitViolation{queueMaxLimit, scope, limit}
		}
	}
	return nil
}

func (a *ask) checkUserMax(basis usageBasis, additional resource.Vector) *limitViolation {
	if violation := a.checkHardLimits(basis, additional); violation != nil && violation.kind == userMaxLimit {
		return violation
	}
	return nil
}

// checkMasterLimits checks max_master_share for a master's ask that is not yet counted
// under basis. The first master in a leaf is exempt from all master limits, and a
// user's first master is exempt from the per-user one.
func (a *ask) checkMasterLimits(basis usageBasis) *limitViolation {
	leaf, u := a.owner.leaf, a.owner.user
	if !a.Master || !a.masterUsage.sum(basis).IsZero() || leaf.masterUsage.sum(basis).IsZero() {
		return nil
	}
	for q := leaf; q != nil; q = q.parent {
		if limit, exceeded := q.masterLimits.FindExceeded(q.masterUsage.sum(basis).Add(a.size), a.size); exceeded {
			return &limitViolation{masterShareLimit, quotaScope{queue: q}, limit}
		}
	}
	userUsage := u.masterUsage.sum(basis)
	if limit, exceeded := leaf.userMasterLimits.FindExceeded(userUsage.Add(a.size), a.size); exceeded && !userUsage.IsZero() {
		return &limitViolation{userMasterShareLimit, quotaScope{queue: leaf}, limit}
	}
	return nil
}

// checkHolderLimits checks the limits for the next grant to holder, without counting
// its reservations a second time.
func (s *Scheduler) checkHolderLimits(holder *ask) *limitViolation {
	if holder.preemptingCount == 0 {
		return holder.checkHardLimits(countUsedAndReserved, holder.grantSize().Sub(holder.reservedSize()))
	}
	// Preempting reservations may take a queue above its max until their victims have
	// ended. The quota that victims release goes to the oldest reservations first, so
	// count the used resources plus the preempting asks that precede holder.
	for q := holder.owner.leaf; q != nil; q = q.parent {
		if q.config.Max == nil {
			continue
		}
		usage := q.Used.Add(holder.grantSize())
		for other := range s.waits.preemptingAsks {
			if other.holderElement.Key().Compare(holder.holderElement.Key()) < 0 && q.contains(other.owner.leaf) {
				usage = usage.Add(other.size.Times(int64(other.preemptingCount)))
			}
		}
		if limit, exceeded := q.config.Max.FindExceeded(usage, holder.size); exceeded {
			return &limitViolation{queueMaxLimit, quotaScope{q.config.Max, q, nil}, limit}
		}
	}
	return holder.checkUserMax(countUsed, holder.grantSize())
}

// waitUntilBelowLimit registers the ask to be woken when violation may no longer apply.
func (a *ask) waitUntilBelowLimit(violation *limitViolation) {
	if violation.isHard() {
		violation.scope.getTracker().atLimit.add(a)
		return
	}
	a.owner.leaf.atMasterLimit.add(a) // the first master in a leaf is exempt
	violation.scope.queue.atMasterLimit.add(a)
}

// waitUntilAtLimit registers the ask to be woken when a hard limit may have started to
// block its next grant or reservation.
func (a *ask) waitUntilAtLimit() {
	for scope := range a.quotaScopes() {
		scope.getTracker().belowLimit.add(a)
	}
}
