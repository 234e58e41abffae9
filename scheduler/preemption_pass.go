package scheduler

import (
	"cmp"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// maxPlansPerReview bounds the number of containers for which one review starts to
// preempt. A gang is planned whole, and so may exceed it.
const maxPlansPerReview = 1024

// A preemptionPass is the state of one call to preemptor.runPass.
type preemptionPass struct {
	*preemptor
	shares *fairShares // nil until getShares is called

	assignments map[fsm.ContainerID]victimAssignment // the victims of the applied plans
	planCounts  map[*app]int                         // the number of applied plans for each app
	// affectedNodes has the nodes with a terminating container, a plan or a victim. No
	// other node has a usage delta or needs a notice command.
	affectedNodes nodeBitmap

	// Caches.
	isVictimIndexReset bool
	victimsBySubtree   map[subtreeKey][]*victim
	gangsByApp         map[*app]map[fsm.AskID]*victim
	failedSearches     set[searchKey]
}

// A victimAssignment records for which app a container is preempted, and when.
type victimAssignment struct {
	beneficiary *app
	deadline    fsm.Time
}

func (p *preemptor) newPass() *preemptionPass {
	pass := &preemptionPass{
		preemptor: p, assignments: map[fsm.ContainerID]victimAssignment{}, affectedNodes: newNodeBitmap(len(p.nodes.byID)),
		planCounts:       map[*app]int{},
		victimsBySubtree: map[subtreeKey][]*victim{}, gangsByApp: map[*app]map[fsm.AskID]*victim{}, failedSearches: set[searchKey]{},
	}
	pass.resetProjectedUsage()
	return pass
}

// getShares computes the shares on first use. They then stay fixed for the pass.
func (p *preemptionPass) getShares() *fairShares {
	if p.shares == nil {
		p.shares = p.scheduler.computeShares()
	}
	return p.shares
}

// buildStarvationCommands returns the commands that start or stop starvation timers.
func (p *preemptionPass) buildStarvationCommands() (commands []*record.Command) {
	changedApps := set[*app]{}
	for a := range p.scheduler.apps.all() {
		changedApps.setMembership(a, p.shouldBeStarved(a) != a.isStarved)
	}
	for _, a := range sortMembers(changedApps, getAppID) {
		starvation := &record.SetStarvation{App: uint64(a.ID), Starved: a.StarvedSince == fsm.Never}
		commands = append(commands, &record.Command{Op: &record.Command_SetStarvation{SetStarvation: starvation}})
	}
	return commands
}

// revalidateReservations plans each preempting reservation of the ask again, using only
// containers that already have a notice. It applies the plan if enough of those may
// still be preempted, and otherwise releases the reservation. A gang keeps all its
// reservations or none.
func (p *preemptionPass) revalidateReservations(a *ask) {
	var plans []preemptionPlan
	var invalid []fsm.Reservation
	entitlements := p.listEntitlements(a, false)
	for _, r := range a.HeldReservations {
		if !r.Preempting {
			continue
		}
		n := p.nodes.byID[r.Node]
		if !a.isGang {
			entitlements = p.listEntitlements(a, false) // each applied plan uses up a part of them
		}
		if plan, ok := p.planUnderAnyEntitlement(a, entitlements, n, p.listVictimsWithNotice(n), true); ok {
			p.applyPlan(plan)
			plans = append(plans, plan)
		} else {
			invalid = append(invalid, r)
		}
	}
	if a.isGang && invalid != nil {
		p.revertPlans(plans)
		p.scheduler.releaseAllReservations(a)
		return
	}
	p.assignDeadlines(a, plans)
	for _, r := range invalid {
		p.scheduler.releaseReservation(r)
	}
}

// preemptForStarvedApps selects new victims for the apps whose starvation timers have
// expired, longest starved first.
func (p *preemptionPass) preemptForStarvedApps() {
	var apps []*app
	for a := range p.scheduler.waits.starvedApps {
		if a.preemptionStartTime() <= p.state.Now {
			apps = append(apps, a)
		}
	}
	slices.SortFunc(apps, func(a, b *app) int {
		return cmp.Or(cmp.Compare(a.StarvedSince, b.StarvedSince), cmp.Compare(a.ID, b.ID))
	})
	// Guarantees are first divided as the shares are. Otherwise the longest starved app would
	// take all of one, only to be preempted for the other apps in its queue.
	budget := maxPlansPerReview
	for _, onlyWithinShares := range []bool{true, false} {
		for _, owner := range apps {
			if budget <= 0 {
				return
			}
			if !onlyWithinShares && !owner.leaf.isUnderGuarantee {
				continue
			}
			for _, a := range owner.listPendingAsks() {
				if budget > 0 && a.isWaiting && a.locality.level == anyNode && int64(a.preemptingCount) < a.Pending() {
					budget -= p.preemptForAsk(a, budget, onlyWithinShares)
				}
			}
		}
	}
}

// assignDeadlines gives one deadline to all the victims of each plan, or of all plans if
// the ask is a gang: the latest that any of them needs. A victim that was stopped before
// the others would be wasted if the ask were then granted elsewhere or withdrawn.
func (p *preemptionPass) assignDeadlines(a *ask, plans []preemptionPlan) {
	groupSize := 1
	if a.isGang {
		groupSize = max(1, len(plans))
	}
	for group := range slices.Chunk(plans, groupSize) {
		var members []victimMember
		var deadline fsm.Time
		for _, plan := range group {
			for _, v := range plan.victims {
				members = append(members, v.members...)
			}
		}
		for _, member := range members {
			if member.noticeDeadline != fsm.Never {
				deadline = max(deadline, member.noticeDeadline)
			} else {
				deadline = max(deadline, p.state.Now+p.state.Config.Settings.PreemptionGraceMs)
			}
		}
		for _, member := range members {
			p.assignments[member.id] = victimAssignment{a.owner, deadline}
		}
	}
}

// buildNoticeCommands returns the commands that make the preemption notices in the state
// match p.assignments, followed by those that stop the containers whose deadline has
// passed. The notices on a draining node belong to the drain, and are only enforced.
func (p *preemptionPass) buildNoticeCommands() []*record.Command {
	var noticeCommands, reclaimCommands []*record.Command
	for id := range p.affectedNodes.all() {
		n := p.nodes.byID[id]
		isAffected := func(slot fsm.Slot) bool { return slot.HasPreemptionNotice || p.isAssigned(slot.Container) }
		for owner, c := range p.scheduler.containersOn(n, isAffected) {
			appID, containerID, assignment := uint64(owner.ID), uint64(c.ID), p.assignments[c.ID]
			switch {
			case n.Draining():
				assignment.deadline = c.Termination.Deadline
			case assignment.beneficiary == nil:
				cancel := &record.CancelPreemptionNotice{App: appID, Container: containerID}
				noticeCommands = append(noticeCommands, &record.Command{Op: &record.Command_CancelPreemptionNotice{CancelPreemptionNotice: cancel}})
				continue
			case !c.HasPreemptionNotice() || c.Termination.Beneficiary != assignment.beneficiary.ID || c.Termination.Deadline != assignment.deadline:
				notice := &record.SetPreemptionNotice{App: appID, Container: containerID, ForApp: uint64(assignment.beneficiary.ID), DeadlineMs: assignment.deadline}
				noticeCommands = append(noticeCommands, &record.Command{Op: &record.Command_SetPreemptionNotice{SetPreemptionNotice: notice}})
			}
			if assignment.deadline <= p.state.Now {
				reclaim := &record.Reclaim{App: appID, Container: containerID, Outcome: spec.Outcome_OUTCOME_PREEMPTED}
				reclaimCommands = append(reclaimCommands, &record.Command{Op: &record.Command_Reclaim{Reclaim: reclaim}})
			}
		}
	}
	// A Reclaim ends an idle container at once, which can remove a draining queue and
	// so replace the index. They go last, when the pass no longer needs the index.
	return append(noticeCommands, reclaimCommands...)
}

// isAssigned reports whether an applied plan has the container as a victim.
func (p *preemptionPass) isAssigned(id fsm.ContainerID) bool {
	return p.assignments[id].beneficiary != nil
}
