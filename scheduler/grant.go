package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// scheduleAsk handles the first runnable ask in scheduling order, or a holder that has no
// reservations. It gives the ask a grant, a reservation or a quota hold, or else dequeues
// it until whatever prevents that changes.
func (s *Scheduler) scheduleAsk(a *ask) {
	if a.hasReservations {
		// Holders are scheduled first, so if it fitted anywhere it would have been granted.
		s.reserveOrWait(a)
		return
	}
	if violation := a.checkLimits(a.grantSize()); violation != nil {
		if q := violation.scope.queue; violation.kind == queueMaxLimit && !a.isHolder() && q.isMaxExhausted() {
			q.order.runnable.SetBlocked(true) // skips the whole subtree at once
		} else {
			s.holdQuotaOrWait(a, violation, s.state.Now)
		}
		return
	}
	if nodeIDs := s.findNodesForGrant(a); nodeIDs != nil {
		s.grantContainers(a, nodeIDs)
		return
	}
	a.waitUntilAtLimit() // if it is still waiting for nodes then, it must hold quota
	switch {
	case !a.isGang:
		s.reserveOrWait(a)
	case a.isBehindWideHolder():
		a.order.runnable.SetEnqueued(false)
		a.owner.leaf.behindWideHolder.add(a)
		a.joinCapacityWaitLists(fullFit, a.size)
	case !a.HasLostMember && a.findBestNode(clampToOneUnit(a.size), a.allowsNode) == nil || !s.reserveGang(a):
		// A gang can reserve nodes that have nothing free, so it waits for any node to improve.
		a.order.runnable.SetEnqueued(false)
		a.joinCapacityWaitLists(partialFit, resource.Vector{})
	}
}

// scheduleHolder handles the first ask in the holder order. A holder is granted ahead
// of the scheduling order, on any node where it fits.
func (s *Scheduler) scheduleHolder(holder *ask) {
	if !holder.hasReservations {
		holder.holderElement.SetEnqueued(false)
		s.scheduleAsk(holder)
		return
	}
	if !holder.isWaiting {
		s.releaseAllReservations(holder)
		return
	}
	nodeIDs := s.findNodesForGrant(holder)
	if nodeIDs == nil {
		s.maintainReservations(holder)
		return
	}
	switch violation := s.checkHolderLimits(holder); {
	case violation == nil:
		if nodeIDs = slices.Clone(nodeIDs); !s.tryYield(holder, nodeIDs) {
			s.grantContainers(holder, nodeIDs)
		}
	case holder.preemptingCount == 0 && s.state.Now >= holder.getPromiseExpiry():
		// The limit has tightened, or borrowers use its quota. It must not keep nodes idle meanwhile.
		since := holder.HeldReservations[0].Since
		s.releaseAllReservations(holder)
		if violation = holder.checkLimits(holder.grantSize()); violation != nil {
			s.holdQuotaOrWait(holder, violation, since)
		}
	case holder.isGang && holder.preemptingCount > 0 && int64(holder.preemptingCount) < holder.containersPerGrant:
		// The gang has grown since its victims were chosen, so they no longer free enough.
		s.releaseAllReservations(holder)
	default:
		// Its victims, or the containers that passed it, count against the limit until they end.
		holder.holderElement.SetEnqueued(false)
		holder.waitUntilBelowLimit(violation)
	}
}

// tryYield is called when holder is about to be granted containers on nodeIDs. It makes a
// grant to an ask that precedes holder instead, if one qualifies, and reports whether it did.
func (s *Scheduler) tryYield(holder *ask, nodeIDs []uint32) bool {
	if s.tryYieldToRegainingGang(holder) {
		return true
	}
	if holder.LatestStart != 0 {
		return holder.LatestStart > s.state.Now && s.tryBackfill(holder)
	}
	return s.tryExchange(holder, s.nodes.byID[nodeIDs[0]])
}

// grantContainers grants the ask one container on each of nodeIDs, which it copies.
func (s *Scheduler) grantContainers(a *ask, nodeIDs []uint32) {
	// Nearly all decisions are grants, so the parts of the command share one allocation.
	parts := &struct {
		command record.Command
		op      record.Command_Grant
		grant   record.Grant
		nodeIDs [1]uint32
	}{}
	parts.grant.Ask, parts.grant.Nodes = uint64(a.id), append(parts.nodeIDs[:0], nodeIDs...)
	parts.command.Op, parts.op.Grant = &parts.op, &parts.grant
	s.executeDecision(&parts.command)
}
