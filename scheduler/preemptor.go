package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A preemptor decides which containers are preempted, and for which asks. The rest of
// the package calls only needsPass, runPass and recordEndedContainers.
//
// It works in passes. Each pass derives the whole set of victims from the state again,
// keeping earlier choices that are still valid, and then logs the difference from the
// existing notices. A notice therefore outlives its reason by at most one review, and
// no container is stopped without one last check of the reason.
//
// The implementation is divided as follows:
//
//	preemption_pass.go       the phases of a pass, and the commands that they produce
//	preemption_policy.go     which asks may preempt, and which containers may be victims
//	guarantee.go             what a guarantee lets a queue claim, and what it protects
//	preemption_ask.go        planning all the containers of an ask, under several rules
//	preemption_search.go     choosing the node for one container, under one rule
//	preemption_plan.go       choosing among the sets of victims on one node
//	victim_selection.go      finding those sets
//	preemption_queue_max.go  choosing victims on other nodes, to get below a queue's max
//	victim.go                a container or gang as a victim, and its cost
//	projected_usage.go       usage as it will be once the plans so far are carried out
//	victim_index.go          the possible victims by node, rebuilt lazily in each pass
//	container_index.go       each app's containers, kept between passes
//
// Its own fields are buffers and caches, which affect no decision. For speed, some are
// stored in the objects that they describe: app.containerIndex, and the usageDelta of
// each app, user and queue.
type preemptor struct {
	scheduler *Scheduler
	state     *fsm.State
	nodes     *nodeIndex

	nodeUsageDeltas []resource.Vector // by node ID; see projected_usage.go
	victimIndex     *victimIndex      // nil until a pass first searches for victims
}

// needsPass reports whether a pass could have a different result than at the last
// review: a locality wait was in progress, the state has changed while preemption is
// relevant, or a starvation timer had not yet expired.
func (p *preemptor) needsPass() bool {
	waits := &p.scheduler.waits
	if len(waits.inLocalityWait) > 0 {
		return true
	}
	if p.state.ChangedSinceReview && (waits.preemptionEnabledAskCount > 0 || len(waits.starvedApps) > 0 || !p.scheduler.timers.noticeDeadlines.isEmpty()) {
		return true
	}
	for a := range waits.starvedApps {
		if a.preemptionStartTime() > p.state.ReviewedAt {
			return true
		}
	}
	return false
}

// runPass runs one pass and executes its decisions.
//
// selectNewVictims is true only for a review. If the expiry of a notice could select new
// victims, each of those would cause another pass at its own deadline, and the passes
// would multiply until the leader had time for nothing else.
func (p *preemptor) runPass(selectNewVictims bool) {
	pass := p.newPass()
	p.scheduler.executeDecisions(pass.buildStarvationCommands())
	getOldestReservationID := func(a *ask) int64 { return a.holderElement.Key().ID }
	for _, a := range sortMembers(p.scheduler.waits.preemptingAsks, getOldestReservationID) {
		pass.revalidateReservations(a)
	}
	if selectNewVictims {
		pass.preemptForStarvedApps()
	}
	p.scheduler.executeDecisions(pass.buildNoticeCommands())
}

// recordEndedContainers queues each of ended for removal from its app's containerIndex.
func (p *preemptor) recordEndedContainers(ended []fsm.ContainerRecord) {
	if p.victimIndex == nil {
		return // no app has a containerIndex yet
	}
	for i := range ended {
		if a := p.scheduler.apps.get(ended[i].App); a != nil && a.containerIndex != nil {
			x := a.containerIndex
			if x.endedIDs = append(x.endedIDs, ended[i].Container); len(x.endedIDs) > len(x.containers) {
				a.containerIndex = nil // rebuilding it is now as cheap as updating it
			}
		}
	}
}
