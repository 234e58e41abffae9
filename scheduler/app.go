package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
	"github.com/bobbin-sched/bobbin/scheduler/internal/waterfill"
)

// An app is the scheduler's view of an fsm.App that is neither blocked nor done.
type app struct {
	*fsm.App
	leaf            *queue
	user            *user
	waitingAskCount int
	overdueAskCount int
	fifoKey         rankheap.Key // priority and age, without usage

	// Copies from the last refresh.
	usage     fsm.Usage
	lifecycle appLifecycle
	isReady   bool
	isStarved bool // its starvation timer is running

	// See share.go.
	isPendingDemandCached bool            // cleared when any of its asks changes
	pendingDemand         resource.Vector // its demand in excess of its usage
	pendingDemandLimit    resource.Vector // the maxUsage for which pendingDemand was computed
	demand                waterfill.Demand

	// Owned by the preemptor.
	usageDelta     resource.Vector // see projected_usage.go
	containerIndex *containerIndex // nil until a pass looks for victims in this app

	atReservationCap    waitList // asks to wake once the app is below the reservation cap
	belowReservationCap waitList // holders to wake once it reaches the cap

	order           orderElements
	asks            set[*ask]
	masterContainer fsm.Container // zero unless the cluster is running its master

	// See max_apps.go. The counts are 0 unless the leaf is under a max_apps.
	requestedAskCount, feasibleAskCount int
	admissionStatus                     admissionStatus
	admissionElement                    rankheap.Element[app] // in leaf.admissionCandidates or admissionIndex.appsToRequeue

	// See time_limit_order.go. The elements are nil until timeLimitRank is first set.
	timeLimitRank int64
	rankElement   *rankheap.Element[app] // in leaf.appsRankedByTimeLimit
	rankTimer     *rankheap.Element[app]
}

// An appLifecycle is the part of an app's state that all its asks depend on. When it
// changes, they are all refreshed.
type appLifecycle struct {
	state               spec.AppState
	readyAt             fsm.Time
	master              fsm.ContainerID
	isReportBacklogFull bool // its master has too many unacknowledged reports
}

// refreshApp adds, updates or removes the index's app with the given ID to match the state.
func (s *Scheduler) refreshApp(id fsm.AppID) {
	stored, a := s.state.App(id), s.apps.get(id)
	if a != nil && (stored == nil || stored.Queue != a.leaf.ID) {
		s.removeApp(a)
		a = nil
		if stored != nil && !stored.Done() {
			// The app has moved to another queue. Its asks were removed with it, and
			// the state does not list them as changed.
			defer s.refreshAsksOf(stored)
		}
	}
	if stored == nil || stored.Done() || stored.Blocked() {
		return
	}
	if a == nil {
		a = s.addApp(stored)
	}
	a.App = stored
	a.invalidateQuotaForecasts(false)
	s.setAppUsage(a, stored.Usage, s.state.UserRecentUsage(stored))
	s.updateTimeLimitRank(a)
	if isStarved := a.StarvedSince != fsm.Never; isStarved != a.isStarved {
		a.isStarved = isStarved
		s.waits.starvedApps.setMembership(a, isStarved)
	}

	lifecycle := appLifecycle{a.State, a.ReadyAt, a.Master, a.UnacknowledgedReportCount() >= spec.MaxUnacknowledgedReports}
	if lifecycle != a.lifecycle {
		a.lifecycle, a.isReady = lifecycle, a.Ready()
		a.masterContainer, _ = s.state.Container(a.App, a.Master)
		for ask := range a.asks {
			// Make refreshAsk recompute fitsEmptyCluster, which depends on masterContainer.
			ask.containersPerGrant = 0
			s.refreshAsk(ask.id)
		}
	}
	a.updateSortKey(s.capacity)
	s.admission.updateApp(a)
}

func (s *Scheduler) refreshAsksOf(stored *fsm.App) {
	for ask := range s.state.AsksOf(stored) {
		s.refreshAsk(ask.ID)
	}
}

func (s *Scheduler) addApp(stored *fsm.App) *app {
	leaf := s.queues.byID[stored.Queue]
	a := &app{
		App: stored, leaf: leaf, asks: set[*ask]{},
		fifoKey:         newFIFOKey(stored.Spec.Priority, stored.ID),
		lifecycle:       appLifecycle{state: -1}, // differs from every real state
		admissionStatus: notIndexed,
	}
	a.addToUser()
	if stored.ContainerCount > 0 {
		a.dropQuotaOccupancies()
	}
	a.order = a.user.order.newChild(nil)
	a.admissionElement = leaf.admissionCandidates.NewChild(a)
	a.admissionElement.SetKey(a.fifoKey)
	s.apps.add(a.ID, a)
	leaf.apps = slices.Insert(leaf.apps, a.findIndexInLeaf(), a)
	return a
}

func (s *Scheduler) removeApp(a *app) {
	for ask := range a.asks {
		s.removeAsk(ask)
	}
	s.setAppUsage(a, fsm.Usage{}, s.state.FindUserRecentUsage(a.user.name, a.leaf.Path))
	s.admission.setAppStatus(a, notIndexed)
	s.setTimeLimitRank(a, 0)
	s.waits.starvedApps.setMembership(a, false)
	i := a.findIndexInLeaf()
	a.leaf.apps = slices.Delete(a.leaf.apps, i, i+1)
	a.invalidateQuotaForecasts(true)
	a.removeFromUser()
	s.apps.remove(a.ID)
}

// findIndexInLeaf returns the index at which the app is, or belongs, in a.leaf.apps.
func (a *app) findIndexInLeaf() int {
	i, _ := slices.BinarySearchFunc(a.leaf.apps, a.fifoKey, func(other *app, key rankheap.Key) int { return other.fifoKey.Compare(key) })
	return i
}

// setAppUsage records the app's usage, passes the difference on to its user and its
// queues, and wakes the asks that wait on their limits.
func (s *Scheduler) setAppUsage(a *app, usage fsm.Usage, userRecentUsage fsm.RecentUsage) {
	usedDelta, reservedDelta := usage.Used.Sub(a.usage.Used), usage.Reserved.Sub(a.usage.Reserved)
	a.usage = usage
	s.wakeReservationCapWaiters(a)
	// The recent usage of a queue changes only together with that of one of its users.
	if usedDelta.IsZero() && reservedDelta.IsZero() && userRecentUsage == a.user.recentUsage {
		return
	}
	a.user.recentUsage = userRecentUsage
	a.user.used, a.user.reserved = a.user.used.Add(usedDelta), a.user.reserved.Add(reservedDelta)
	if hasNegativeAmount(usedDelta) || hasNegativeAmount(usedDelta.Add(reservedDelta)) {
		a.user.quota.atLimit.wakeAll()
	}
	a.leaf.wakeHoldersAtUserLimit(a.user)
	a.user.updateSortKey(s.capacity)
	s.refreshQueueAndAncestors(a.leaf)
}

// refreshMoveTarget updates the recent usage of a user and queue that an app was moved to.
func (s *Scheduler) refreshMoveTarget(target fsm.UserInQueue) {
	leaf := s.queues.byID[target.Queue]
	if u := leaf.users[target.User]; u != nil {
		u.recentUsage = s.state.FindUserRecentUsage(u.name, leaf.Path)
		u.updateSortKey(s.capacity)
	}
	s.refreshQueueAndAncestors(leaf)
}

func (s *Scheduler) refreshQueueAndAncestors(leaf *queue) {
	// The state already has the queues' final usage, so one refresh per change set is enough.
	for q := leaf; q != nil && q.refreshedAtSeq != s.changeSetSeq; q = q.parent {
		q.refreshedAtSeq = s.changeSetSeq
		q.refresh(s.state.Queue(q.ID), s.capacity)
	}
}

func hasNegativeAmount(v resource.Vector) bool { return !resource.Vector{}.SubClamped(v).IsZero() }

func getAppID(a *app) fsm.AppID { return a.ID }
