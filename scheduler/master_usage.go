package scheduler

import "github.com/bobbin-sched/bobbin/fsm/resource"

// A masterUsage is what counts against max_master_share: the resources of masters that
// are running (used), and of those that have a reservation (reserved).
type masterUsage struct{ used, reserved resource.Vector }

func (m masterUsage) sum(basis usageBasis) resource.Vector { return basis.sum(m.used, m.reserved) }

// replace updates the total m after one ask's contribution has changed.
func (m *masterUsage) replace(previous, current masterUsage) {
	m.used = m.used.Sub(previous.used).Add(current.used)
	m.reserved = m.reserved.Sub(previous.reserved).Add(current.reserved)
}

// computeMasterUsage returns the contribution of a master's ask. A master counts once,
// however many reservations it has.
func (a *ask) computeMasterUsage() (usage masterUsage) {
	switch {
	case a.LiveContainerCount > 0:
		usage.used = a.size
	case len(a.HeldReservations) > 0:
		usage.reserved = a.size
	}
	return usage
}

// setMasterUsage replaces the contribution of the ask to the master usage of its user
// and its queues. If the ask no longer counts, it wakes the asks that a master limit
// blocks.
func (t *queueTree) setMasterUsage(a *ask, usage masterUsage) {
	previous := a.masterUsage
	if previous.used.Equal(usage.used) && previous.reserved.Equal(usage.reserved) {
		return
	}
	a.masterUsage = usage
	a.owner.user.masterUsage.replace(previous, usage)
	for q := a.owner.leaf; q != nil; q = q.parent {
		if q.masterUsage.replace(previous, usage); usage.sum(countUsedAndReserved).IsZero() {
			q.atMasterLimit.wakeAll()
		}
	}
}
