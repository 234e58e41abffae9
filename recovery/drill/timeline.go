package drill

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Container is one row of a report's timeline. Its times are when its master received the updates.
type Container struct {
	ID                 uint64
	App, Key, Node     string
	GrantedAt, EndedAt time.Time // the end time is zero if the container is still running
	Outcome            spec.Outcome
}

// buildTimeline returns the containers of every app except the simulated load, in order of grant.
func (d *drill) buildTimeline() (timeline []Container) {
	for _, master := range d.masters {
		if master.queue != loadQueue {
			master.mu.Lock()
			timeline = append(timeline, master.tracker.buildTimeline(master.name)...)
			master.mu.Unlock()
		}
	}
	slices.SortFunc(timeline, compareGrantTimes)
	return timeline
}

// buildTimeline returns the tracked containers in order of grant, labeled with appName.
func (t *grantTracker) buildTimeline(appName string) (timeline []Container) {
	for id, container := range t.containers {
		timeline = append(timeline, Container{id, appName, container.key, container.node, container.grantedAt, container.endedAt, container.outcome})
	}
	slices.SortFunc(timeline, compareGrantTimes)
	return timeline
}

func compareGrantTimes(a, b Container) int {
	return cmp.Or(a.GrantedAt.Compare(b.GrantedAt), cmp.Compare(a.ID, b.ID))
}
