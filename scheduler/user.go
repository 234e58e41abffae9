package scheduler

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/rankheap"
)

// A user is the usage and the waiting asks of one user in one leaf queue.
type user struct {
	name           string
	leaf           *queue
	apps           set[*app]
	used, reserved resource.Vector
	recentUsage    fsm.RecentUsage
	masterUsage    masterUsage // included in used and reserved

	order       orderElements
	waitingAsks rankheap.Element[ask] // empty unless the leaf has a user_share; see updateNextGrant

	quota      quotaTracker    // for user_max
	usageDelta resource.Vector // owned by the preemptor; see projected_usage.go
}

// addToUser adds the app to its user in its leaf, which it creates if necessary.
func (a *app) addToUser() {
	q := a.leaf
	if q.users[a.User] == nil {
		q.users[a.User] = &user{name: a.User, leaf: q, apps: set[*app]{}, order: q.order.newGroup()}
	}
	a.user = q.users[a.User]
	a.user.apps.add(a)
}

// removeFromUser reverses addToUser, and deletes the user with its last app.
func (a *app) removeFromUser() {
	if a.user.apps.setMembership(a, false); len(a.user.apps) == 0 {
		delete(a.leaf.users, a.user.name)
	}
}

// wakeHoldersAtUserLimit wakes u.quota.belowLimit if the user_max of the leaf q may now
// block one of those holders.
func (q *queue) wakeHoldersAtUserLimit(u *user) {
	u.quota.wakeIfLimitReached(q.config.UserMax, u.used.Add(u.reserved))
}
