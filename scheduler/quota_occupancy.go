package scheduler

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/bobbin-sched/bobbin/fsm"
)

// minOccupantsPerRebuild is the fewest containers that a quotaOccupancy adds between two rebuilds.
const minOccupantsPerRebuild = 64

// A quotaOccupancy keeps the containers under one limit in the order of compareOccupants, so
// that a forecast reads only as many as its claim needs. It is built for the first forecast
// and updated on demand, so a limit that never has a quota hold costs nothing.
type quotaOccupancy struct {
	occupants   *btree.BTreeG[occupant] // may include containers that have ended or moved
	maxLength   int                     // of occupants, above which it is rebuilt to drop those
	newestID    fsm.ContainerID         // the highest ID read from the state
	changedApps set[*app]               // those that may have containers after newestID
}

// occupantsOf yields the live containers in scope, in the order of compareOccupants.
func (s *Scheduler) occupantsOf(scope quotaScope) iter.Seq[occupant] {
	return func(yield func(occupant) bool) {
		occupants := s.syncQuotaOccupancy(scope).occupants
		var stale []occupant
		visitCount := 0
		occupants.Scan(func(o occupant) bool {
			visitCount++
			if owner := s.apps.get(o.app); owner != nil && scope.contains(owner) {
				if c, exists := s.state.Container(owner.App, o.id); exists && !c.Ended {
					return yield(o)
				}
			}
			stale = append(stale, o)
			return true
		})
		s.stepCount += visitCount / visitsPerStep
		for _, o := range stale {
			occupants.Delete(o)
		}
	}
}

// syncQuotaOccupancy creates or updates the quotaOccupancy of scope, and returns it.
func (s *Scheduler) syncQuotaOccupancy(scope quotaScope) *quotaOccupancy {
	tracker := scope.getTracker()
	x := tracker.occupancy
	needsRebuild := x == nil || x.occupants.Len() > x.maxLength
	if needsRebuild {
		isBefore := func(a, b occupant) bool { return compareOccupants(a, b) < 0 }
		x = &quotaOccupancy{occupants: btree.NewBTreeGOptions(isBefore, btree.Options{NoLocks: true}), changedApps: set[*app]{}}
		tracker.occupancy = x
		scope.addAppsTo(x.changedApps)
	}
	if len(x.changedApps) > 0 {
		previousID := x.newestID
		for owner := range x.changedApps {
			for c := range s.state.ContainersAfter(owner.App, previousID) {
				if x.newestID = max(x.newestID, c.ID); !c.Ended {
					x.occupants.Set(newOccupant(&c))
				}
			}
		}
		x.changedApps = set[*app]{} // unlike clear, this shrinks the map
	}
	if needsRebuild {
		x.maxLength = 2*x.occupants.Len() + minOccupantsPerRebuild
	}
	return x
}

// invalidateQuotaForecasts must be called when the usage of the app may have changed.
func (a *app) invalidateQuotaForecasts(isRemoved bool) {
	for scope := range a.enclosingScopes() {
		tracker := scope.getTracker()
		if tracker.occupancy != nil {
			tracker.occupancy.changedApps.setMembership(a, !isRemoved)
		}
		tracker.invalidateForecasts()
	}
}

// dropQuotaOccupancies is for an app that has moved in. Its containers may precede newestID.
func (a *app) dropQuotaOccupancies() {
	for scope := range a.enclosingScopes() {
		scope.getTracker().occupancy = nil
	}
}
