package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// A max_apps counts the running apps. An infeasible app, which could be granted nothing
// even in an empty cluster, would hold its slot indefinitely. So it is not admitted, and
// it is requeued if it is running. Once it is feasible it waits for admission like any
// other queued app, so the limit also holds when many apps become feasible at once.

// admissionIndex holds the apps whose state a decision may change.
type admissionIndex struct {
	leavesWithCandidates set[*queue]           // the leaves whose admissionCandidates is not empty
	needsCheck           bool                  // a change may allow a candidate to be admitted
	appsToRequeue        rankheap.Element[app] // the running apps that are infeasible
}

// isInfeasible reports whether the app is under a max_apps, runs nothing but its master,
// and requests only what it could not be granted in an empty cluster. The result must not
// depend on whether the app is queued, or admission would never settle.
func (a *app) isInfeasible() bool {
	return a.requestedAskCount > 0 && a.feasibleAskCount == 0 && !a.HasTaskAllocation()
}

// updateAskFeasibility must be called when the ask or its feasibility may have changed,
// and after it is removed.
func (x *admissionIndex) updateAskFeasibility(a *ask) {
	owner := a.owner
	if !owner.leaf.config.HasMaxApps {
		return
	}
	// Until a managed master runs, only its own ask can be granted.
	isRequested := a.Ask != nil && a.Pending() > 0 && (a.Master || !owner.Managed() || owner.Master != 0)
	isFeasible := isRequested && (a.isWaiting || a.checkFeasibility() == eligible)
	setCountedFlag(&a.isRequested, isRequested, &owner.requestedAskCount)
	setCountedFlag(&a.isFeasible, isFeasible, &owner.feasibleAskCount)
	x.updateApp(owner)
}

// setCountedFlag sets flag to value, and updates trueCount, the number of flags that are set.
func setCountedFlag(flag *bool, value bool, trueCount *int) {
	if *flag {
		*trueCount--
	}
	if *flag = value; value {
		*trueCount++
	}
}

// updateApp must be called when the state or the feasibility of the app may have changed.
func (x *admissionIndex) updateApp(a *app) {
	status := admissionStatus{a.State, a.isInfeasible()}
	if status != a.admissionStatus {
		x.setAppStatus(a, status)
	}
}

// An admissionStatus is what admission depends on in one app.
type admissionStatus struct {
	state        spec.AppState
	isInfeasible bool
}

// notIndexed is the status of an app before it is added to the index and after it is removed.
var notIndexed = admissionStatus{state: -1}

// setAppStatus requests an admission check for any status, because an app that has ended
// or moved may free a slot for another.
func (x *admissionIndex) setAppStatus(a *app, status admissionStatus) {
	a.admissionStatus = status
	a.admissionElement.SetEnqueued(false)
	switch status {
	case admissionStatus{spec.AppState_APP_STATE_QUEUED, false}:
		a.admissionElement.SetParent(&a.leaf.admissionCandidates)
		a.admissionElement.SetEnqueued(true)
	case admissionStatus{spec.AppState_APP_STATE_RUNNING, true}:
		a.admissionElement.SetParent(&x.appsToRequeue)
		a.admissionElement.SetEnqueued(true)
	}
	x.leavesWithCandidates.setMembership(a.leaf, !a.leaf.admissionCandidates.IsEmpty())
	x.needsCheck = len(x.leavesWithCandidates) > 0
}

// stepAdmission requeues or admits one app, and reports whether it did. Either decision
// changes that app's status, which sets needsCheck again if there are other candidates.
func (s *Scheduler) stepAdmission() bool {
	x := &s.admission
	if !x.appsToRequeue.IsEmpty() && s.state.ClusterVersion >= fsm.Version2 {
		requeue := &record.Requeue{App: uint64(x.appsToRequeue.First().Item().ID)}
		s.executeDecision(&record.Command{Op: &record.Command_Requeue{Requeue: requeue}})
		return true
	}
	if !x.needsCheck {
		return false
	}
	x.needsCheck = false
	a := s.findAppToAdmit()
	if a != nil {
		s.executeDecision(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: uint64(a.ID)}}})
	}
	return a != nil
}

// findAppToAdmit considers the first candidate of each leaf that no max_apps blocks, and
// returns the oldest of them, or nil.
func (s *Scheduler) findAppToAdmit() (oldest *app) {
	for leaf := range s.admission.leavesWithCandidates {
		if a := leaf.admissionCandidates.First().Item(); (oldest == nil || a.ID < oldest.ID) && s.findQueueAtMaxApps(leaf) == nil {
			oldest = a
		}
	}
	return oldest
}

// findQueueAtMaxApps returns the lowest queue at or above leaf that has reached its
// max_apps, or nil.
func (s *Scheduler) findQueueAtMaxApps(leaf *queue) *fsm.Queue {
	for q := range s.state.QueueAndAncestors(leaf.ID) {
		if q.Spec.MaxApps != nil && q.RunningAppCount >= int(*q.Spec.MaxApps) {
			return q
		}
	}
	return nil
}
