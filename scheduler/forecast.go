package scheduler

import (
	"slices"
	"sort"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A forecast predicts when a claim will be satisfied, or when a holder will get its next
// grant. It is derived from the deadlines of running containers, so it is an upper bound.
type forecast struct {
	start fsm.Time // fsm.Never if it depends on a container that has no deadline

	// The remaining fields apply only if start is fsm.Never.
	earliestStart      fsm.Time // what start would be if the containers with no deadline ended now
	stalledAt          fsm.Time // when it starts to lend, unless it makes progress first
	isBlockedByMasters bool     // it cannot be satisfied until a master ends
}

// isStalled reports whether the resources of the claim may be lent at now.
func (f forecast) isStalled(now fsm.Time) bool { return f.stalledAt <= now }

// getEarliestStart returns until when the deadlines alone keep the claim from being satisfied.
func (f forecast) getEarliestStart() fsm.Time {
	if f.start != fsm.Never {
		return f.start
	}
	return f.earliestStart
}

// A nodeForecast caches when a node frees its resources, and the forecasts of its reservations.
type nodeForecast struct {
	isCurrent    bool
	occupants    []occupant            // in the order of compareOccupants
	steps        []unusedStep          // by time: one at immediately, and one at each deadline
	reservations []reservationForecast // parallel to node.HeldReservations
}

// An unusedStep is the least that will be unused from a time on.
type unusedStep struct {
	at     fsm.Time
	unused resource.Vector
}

// resetSteps derives f.steps from f.occupants and the resources that are unused now.
func (f *nodeForecast) resetSteps(unused resource.Vector) {
	f.steps = append(f.steps[:0], unusedStep{immediately, unused})
	for i, o := range f.occupants {
		unused = unused.Add(o.size)
		if o.deadline != fsm.Never && (i+1 == len(f.occupants) || f.occupants[i+1].deadline > o.deadline) {
			f.steps = append(f.steps, unusedStep{o.deadline, unused})
		}
	}
}

// getUnusedAt returns what will be unused at t, if nothing more is granted.
func (f *nodeForecast) getUnusedAt(t fsm.Time) resource.Vector {
	return f.steps[sort.Search(len(f.steps), func(i int) bool { return f.steps[i].at > t })-1].unused
}

type reservationForecast struct {
	holder *ask
	forecast
}

// forecasts tracks which holders can be passed. It is updated on demand, so the cost does
// not depend on how many containers start and end between two searches for backfill.
type forecasts struct {
	staleHolders set[*ask]
	// passableHolders have reservations that some other ask may be allowed to use.
	passableHolders set[*ask]
}

func (f *forecasts) init() { *f = forecasts{staleHolders: set[*ask]{}, passableHolders: set[*ask]{}} }

func (f *forecasts) invalidateHolder(holder *ask) {
	if !holder.isForecastStale {
		holder.isForecastStale = true
		f.staleHolders.add(holder)
	}
}

// getNodeForecast returns the forecast of n, which is valid until n changes.
func (s *Scheduler) getNodeForecast(n *node) *nodeForecast {
	if n.forecast == nil {
		n.forecast = &nodeForecast{}
	}
	f := n.forecast
	if f.isCurrent {
		return f
	}
	f.isCurrent, f.reservations = true, f.reservations[:0]
	o := occupancy{capacity: n.Size, used: n.Used}
	f.occupants = f.occupants[:0]
	for owner, c := range s.containersOn(n, func(fsm.Slot) bool { return true }) {
		if f.occupants = append(f.occupants, newOccupant(&c)); c.ID == owner.Master {
			o.masters = o.masters.Add(c.Size)
		}
	}
	slices.SortFunc(f.occupants, compareOccupants)
	o.occupants = slices.Values(f.occupants)
	f.resetSteps(n.Size.Sub(n.Used))
	var preceding resource.Vector
	for _, r := range n.HeldReservations {
		// The victims of a preempting reservation end regardless of their deadlines.
		entry := reservationForecast{s.asks.get(r.Ask), forecast{start: immediately, stalledAt: fsm.Never}}
		if !r.Preempting {
			entry.forecast = o.computeForecast(claim{entry.holder.size, preceding, r.Since, n.ProgressAt})
		}
		f.reservations, preceding = append(f.reservations, entry), preceding.Add(entry.holder.size)
	}
	return f
}

// getReservationForecast returns the forecast of r.
func (s *Scheduler) getReservationForecast(r fsm.Reservation) forecast {
	n := s.nodes.byID[r.Node]
	i := slices.IndexFunc(n.HeldReservations, func(other fsm.Reservation) bool { return other.ID == r.ID })
	return s.getNodeForecast(n).reservations[i].forecast
}

// computeHolderForecast returns the forecast of the next grant to holder, which has
// reservations. That grant needs containersPerGrant of them, whichever are satisfied first.
func (s *Scheduler) computeHolderForecast(holder *ask) forecast {
	result := forecast{start: fsm.Never, stalledAt: fsm.Never}
	spareCount := len(holder.HeldReservations) - int(holder.containersPerGrant)
	if spareCount < 0 {
		return result // a gang that is about to complete or release its reservations
	}
	var starts, earliestStarts, stallTimes []fsm.Time
	var progressAt fsm.Time
	for _, r := range holder.HeldReservations {
		f := s.getReservationForecast(r)
		if f.start != fsm.Never {
			starts = append(starts, f.start)
		} else {
			stallTimes = append(stallTimes, f.stalledAt)
		}
		earliestStarts = append(earliestStarts, f.getEarliestStart())
		result.isBlockedByMasters = result.isBlockedByMasters || f.isBlockedByMasters
		progressAt = max(progressAt, s.nodes.byID[r.Node].ProgressAt)
	}
	if len(stallTimes) <= spareCount {
		slices.Sort(starts)
		return forecast{start: starts[holder.containersPerGrant-1], stalledAt: fsm.Never}
	}
	slices.Sort(earliestStarts)
	result.earliestStart = earliestStarts[holder.containersPerGrant-1]
	slices.Sort(stallTimes)
	result.stalledAt = max(stallTimes[spareCount], progressAt+stallTimeoutMs)
	return result
}

// updateForecasts brings up to date the forecast of every ask that has reservations, its
// stall timer, and passableHolders.
func (s *Scheduler) updateForecasts() {
	now := s.state.Now
	for holder := range s.forecasts.staleHolders {
		holder.isForecastStale, holder.forecast = false, forecast{start: immediately, stalledAt: fsm.Never}
		isPassable, stallTimer := false, fsm.Never
		if holder.hasReservations {
			f := s.computeHolderForecast(holder)
			holder.forecast = f
			for _, r := range holder.HeldReservations {
				s.backfillIndex.invalidateNode(s.nodes.byID[r.Node])
			}
			isPassable = f.getEarliestStart() != immediately || holder.LatestStart != 0 || f.isStalled(now) || f.isBlockedByMasters
			if !f.isStalled(now) {
				stallTimer = f.stalledAt
			}
		}
		s.forecasts.passableHolders.setMembership(holder, isPassable)
		s.timers.stalls.setLazily(&holder.stallTimer, holder, int64(holder.id), stallTimer)
	}
	clear(s.forecasts.staleHolders)
}
