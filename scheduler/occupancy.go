package scheduler

import (
	"cmp"
	"iter"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

const (
	// stallTimeoutMs is how long a holder may make no progress before it lends its idle
	// resources.
	stallTimeoutMs = 10 * 60 * 1000
	// minBorrowerStallMs is how long a container that borrowed from a holder must run
	// before it is a reason to lend again. By then it is probably a service.
	minBorrowerStallMs = 24 * 60 * 60 * 1000
)

// immediately is the time of something that is already possible. Unlike the current
// time, it can be cached.
const immediately fsm.Time = 0

// An occupant is a live container, as a forecast sees it.
type occupant struct {
	id                  fsm.ContainerID
	app                 fsm.AppID
	size                resource.Vector
	grantedAt, deadline fsm.Time
}

func newOccupant(c *fsm.Container) occupant {
	return occupant{c.ID, c.App, c.Size, c.GrantedAt, c.Deadline}
}

// compareOccupants orders containers by when they are assumed to end: by deadline, and then
// newest first.
func compareOccupants(a, b occupant) int {
	if a.deadline != b.deadline {
		return cmp.Compare(a.deadline, b.deadline)
	}
	return cmp.Compare(b.id, a.id)
}

// An occupancy describes when the containers on a node, or under a limit, will free
// their resources.
type occupancy struct {
	capacity, used resource.Vector
	masters        resource.Vector    // the part of used that masters have
	occupants      iter.Seq[occupant] // in the order of compareOccupants
}

// A claim is a reservation or a quota hold, as an occupancy sees it.
type claim struct {
	size       resource.Vector
	preceding  resource.Vector // the claims that are served before it
	since      fsm.Time
	progressAt fsm.Time
}

// computeForecast returns the forecast of c, which depends on the last container that must end.
func (o occupancy) computeForecast(c claim) forecast {
	capacity := o.capacity.Sub(c.preceding)
	available := capacity.Sub(o.used)
	if c.size.FitsIn(available) {
		return forecast{start: immediately, stalledAt: fsm.Never}
	}
	result := forecast{start: fsm.Never, stalledAt: max(c.since, c.progressAt) + stallTimeoutMs, isBlockedByMasters: !c.size.FitsIn(capacity.Sub(o.masters))}
	if !c.size.FitsIn(capacity) {
		return result
	}
	var last occupant
	for last = range o.occupants {
		if available = available.Add(last.size); c.size.FitsIn(available) {
			break
		}
	}
	if last.deadline != fsm.Never {
		return forecast{start: last.deadline, stalledAt: fsm.Never}
	}
	result.earliestStart = o.computeEarliestStart(c)
	// If it takes a borrower to block c, more lending could delay c forever. The timeout
	// grows with the wait, so that it eventually exceeds every borrower's runtime.
	if last.grantedAt > c.since {
		result.stalledAt = max(result.stalledAt, last.grantedAt+max(minBorrowerStallMs, last.grantedAt-c.since))
	}
	return result
}

// computeEarliestStart returns when c would be satisfied if only the containers that have
// deadlines were running.
func (o occupancy) computeEarliestStart(c claim) fsm.Time {
	available := o.capacity.Sub(c.preceding)
	for occupant := range o.occupants {
		if occupant.deadline == fsm.Never {
			break
		}
		available = available.Sub(occupant.size)
	}
	start := immediately
	for occupant := range o.occupants {
		if c.size.FitsIn(available) || occupant.deadline == fsm.Never {
			break
		}
		available, start = available.Add(occupant.size), occupant.deadline
	}
	return start
}
