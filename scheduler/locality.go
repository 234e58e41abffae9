package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A localityLevel is a distance from an ask's preferred nodes. Lower is closer.
type localityLevel int

const (
	nodeLocal localityLevel = iota
	rackLocal
	anyNode
)

// A locality is an ask's placement preference and its progress in delay scheduling.
type locality struct {
	hasPreference  bool
	hasUnknownNode bool          // a preferred node has not registered yet
	level          localityLevel // the furthest that the ask accepts now
	nodes          []*node
	racks          []*nodePool // the preferred racks, and those of the preferred nodes
	rackLocalAt    fsm.Time    // when level becomes rackLocal
	anyNodeAt      fsm.Time    // when level becomes anyNode
}

// resolveLocality looks up the nodes and racks that askSpec prefers.
// updateLocalityLevel fills in the level and the times.
func (x *nodeIndex) resolveLocality(askSpec *spec.Ask) (l locality) {
	l.hasPreference = len(askSpec.Prefer)+len(askSpec.PreferRacks) > 0
	rackNames := slices.Clone(askSpec.PreferRacks)
	for _, name := range askSpec.Prefer {
		if stored := x.state.NodeByName(name); stored != nil {
			l.nodes, rackNames = append(l.nodes, x.byID[stored.ID]), append(rackNames, stored.Spec.Rack)
		} else {
			l.hasUnknownNode = true
		}
	}
	for _, name := range sortUnique(rackNames) {
		l.racks = append(l.racks, x.getPool(poolKey{value: name}))
	}
	return l
}

// updateLocalityLevel sets the locality level of the ask from how long it has waited,
// and sets its timer to the next change of level.
func (s *Scheduler) updateLocalityLevel(a *ask) {
	l := &a.locality
	l.level = anyNode
	if !l.hasPreference {
		return
	}
	nextChange := fsm.Never
	if a.isWaiting {
		waitMs := s.state.Config.Settings.LocalityWaitMs
		if a.indexedSpec.LocalityWaitMs != nil {
			waitMs = *a.indexedSpec.LocalityWaitMs
		}
		l.rackLocalAt = max(a.WaitingSince, a.owner.ReadyAt)
		if len(a.indexedSpec.Prefer) > 0 {
			l.rackLocalAt += waitMs
		}
		l.anyNodeAt = l.rackLocalAt + waitMs
		switch now := s.state.Now; {
		case now < l.rackLocalAt:
			l.level, nextChange = nodeLocal, l.rackLocalAt
		case now < l.anyNodeAt:
			l.level, nextChange = rackLocal, l.anyNodeAt
		}
	}
	s.timers.localityWaits.setLazily(&a.localityTimer, a, int64(a.id), nextChange)
	s.waits.inLocalityWait.setMembership(a, a.isWaiting && l.anyNodeAt > s.state.ReviewedAt)
}

// distanceTo returns the lowest level that includes n.
func (l *locality) distanceTo(n *node) localityLevel {
	switch {
	case slices.Contains(l.nodes, n):
		return nodeLocal
	case slices.ContainsFunc(l.racks, n.isInPool):
		return rackLocal
	}
	return anyNode
}
