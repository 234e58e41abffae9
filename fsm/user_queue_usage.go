package fsm

import (
	"fmt"
	"iter"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A userQueueUsage totals one user's apps in one leaf queue, which is the scope of per-user limits
// and of usage history. One that has history outlives the apps and the queue, until compactLedger
// deletes it. Snapshots store only the history, so its ID may differ between replicas.
type userQueueUsage struct {
	usageSample     // the latest; its used is that of the live containers
	reserved        resource.Vector
	recent          RecentUsage
	appCount        int
	user, queuePath string
}

type userQueueUsageID uint64

// Copy implements [cowtable.Copier].
func (u *userQueueUsage) Copy() *userQueueUsage { return new(*u) }

func (u *userQueueUsage) hasHistory() bool { return u.recent != RecentUsage{} || u.timeMs != 0 }

// userQueueKey is unique, because a path contains no space and no two leaves have the same path.
func userQueueKey(user, queuePath string) string { return queuePath + " " + user }

func (a *App) userQueueKey() string { return userQueueKey(a.User, a.QueuePath) }

// UserAllocation returns the resources that user's apps in leaf use and reserve.
func (s *State) UserAllocation(user string, leaf QueueID) resource.Vector {
	if q := s.Queue(leaf); q != nil && q.Leaf {
		if usage := s.userUsages.Get(getOrZero(&s.userUsageIDs, userQueueKey(user, q.Path))); usage != nil {
			return usage.used.Add(usage.reserved)
		}
	}
	return resource.Vector{}
}

// findOrAddUserUsage returns the ID of the usage of user in the leaf at queuePath.
func (s *State) findOrAddUserUsage(user, queuePath string) userQueueUsageID {
	key := userQueueKey(user, queuePath)
	if id, exists := s.userUsageIDs.Get(key); exists {
		return id
	}
	s.lastIDs.userUsage++
	s.userUsages.Add(s.lastIDs.userUsage, &userQueueUsage{user: user, queuePath: queuePath})
	s.userUsageIDs.Set(key, s.lastIDs.userUsage)
	return s.lastIDs.userUsage
}

func (s *State) deleteUserUsage(id userQueueUsageID) {
	usage := s.userUsages.Remove(id)
	s.userUsageIDs.Delete(userQueueKey(usage.user, usage.queuePath))
}

// addUserApp counts app, but not its resources, in its user's usage in app.QueuePath.
func (s *State) addUserApp(app *App) {
	app.userUsageID = s.findOrAddUserUsage(app.User, app.QueuePath)
	s.userUsages.Edit(app.userUsageID).appCount++
}

// removeUserApp reverses addUserApp.
func (s *State) removeUserApp(app *App) {
	usage := s.userUsages.Edit(app.userUsageID)
	if usage.appCount--; usage.appCount == 0 && !usage.hasHistory() {
		s.deleteUserUsage(app.userUsageID)
	}
	app.userUsageID = 0
}

// addUserResources adds delta to the usage of app's user in app's queue.
func (s *State) addUserResources(app *App, delta *Usage) {
	usage := s.userUsages.Edit(app.userUsageID)
	usage.used, usage.reserved = usage.used.Add(delta.Used), usage.reserved.Add(delta.Reserved)
}

// userHistories yields the usages that have history, in the same order on every replica.
func (s *State) userHistories() iter.Seq[*userQueueUsage] {
	return func(yield func(*userQueueUsage) bool) {
		for id := range valuesFrom(&s.userUsageIDs, "") {
			if usage := s.userUsages.Get(id); usage.hasHistory() && !yield(usage) {
				return
			}
		}
	}
}

func (u *userQueueUsage) toItem() *record.Item {
	return &record.Item{Item: &record.Item_UserHistory{UserHistory: &record.UserHistory{
		User: u.user, QueuePath: u.queuePath, Recent: u.recent.toProto(), Samples: u.encodeSamples(),
	}}}
}

func (l *loader) addUserHistory(r *record.UserHistory) error {
	usage := l.userUsages.Edit(l.findOrAddUserUsage(r.User, r.QueuePath))
	if usage.hasHistory() {
		return fmt.Errorf("duplicate history of user %q in queue %q", r.User, r.QueuePath)
	}
	usage.recent, usage.usageSample = recentUsageFromProto(r.Recent), decodeSamples(r.Samples)
	return nil
}
