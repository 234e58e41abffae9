package sim

import (
	"maps"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
)

// A recorder builds the Result, and maintains the metrics that checks read.
type recorder struct {
	result               *Result
	metrics              metricCounts
	timeline             timelineBuilder
	openReservations     map[fsm.AskID][]openReservation // reservations that have not ended, oldest first
	openReservationCount int                             // total over openReservations
}

type openReservation struct {
	id          fsm.ReservationID
	resultIndex int // in result.Reservations
}

func newRecorder(scenario *Scenario) recorder {
	return recorder{
		result: &Result{
			About: scenario.About, Log: scenario.Log,
			Checks: []CheckResult{}, Apps: []*App{}, Containers: []Container{}, Reservations: []Reservation{}, Timeline: []TimelineEntry{},
		},
		metrics:          newMetricCounts(scenario.Expect),
		timeline:         timelineBuilder{isDisabled: scenario.OmitTimeline},
		openReservations: map[fsm.AskID][]openReservation{},
	}
}

// appendDoubling is append with a growth factor of 2. For a large slice, append's factor is 1.25,
// which allocates five times the final size.
func appendDoubling[T any](items []T, item T) []T {
	if len(items) == cap(items) {
		items = slices.Grow(items, len(items))
	}
	return append(items, item)
}

func (r *recorder) openContainer(location Filter, now fsm.Time) (resultIndex int) {
	r.result.Containers = appendDoubling(r.result.Containers, Container{Filter: location, Start: Seconds(now), Outcome: Running})
	r.metrics.add(location, Granted, 1)
	r.metrics.add(location, Running, 1)
	r.timeline.addNodeLine(location, string(Granted))
	return len(r.result.Containers) - 1
}

func (r *recorder) closeContainer(resultIndex int, outcome Metric, now fsm.Time) {
	c := &r.result.Containers[resultIndex]
	c.End, c.Outcome = new(Seconds(now)), outcome
	r.metrics.add(c.Filter, Running, -1)
	r.metrics.add(c.Filter, outcome, 1)
	r.timeline.addNodeLine(c.Filter, string(outcome))
}

// syncReservations records the reservations that ask has lost and gained since the last call.
func (r *recorder) syncReservations(state *fsm.State, app string, ask *fsm.Ask) {
	r.closeReservations(state, ask.ID)
	for _, reservation := range ask.HeldReservations[len(r.openReservations[ask.ID]):] {
		location := Filter{app, ask.Spec.Key, state.Node(reservation.Node).Spec.Name}
		r.openReservations[ask.ID] = append(r.openReservations[ask.ID], openReservation{reservation.ID, len(r.result.Reservations)})
		r.openReservationCount++
		r.result.Reservations = appendDoubling(r.result.Reservations, Reservation{Filter: location, Start: Seconds(state.Now)})
		r.metrics.add(location, Reserved, 1)
		r.timeline.addNodeLine(location, string(Reserved))
	}
}

// closeEndedReservations records the reservations that were ended by a command other than a
// scheduler decision.
func (r *recorder) closeEndedReservations(state *fsm.State) {
	if r.openReservationCount != state.Root().ReservationCount {
		for _, id := range slices.Sorted(maps.Keys(r.openReservations)) {
			r.closeReservations(state, id)
		}
	}
}

// closeReservations records the end of the reservations that ask id no longer has.
func (r *recorder) closeReservations(state *fsm.State, id fsm.AskID) {
	var remaining []fsm.Reservation
	if ask := state.Ask(id); ask != nil {
		remaining = ask.HeldReservations
	}
	previous := r.openReservations[id]
	// Both lists are ordered by ID, so none has ended if the newest is at the same index.
	if last := len(previous) - 1; last < 0 || last < len(remaining) && remaining[last].ID == previous[last].id {
		return
	}
	stillOpen := previous[:0]
	for _, open := range previous {
		if len(remaining) > 0 && remaining[0].ID == open.id {
			stillOpen, remaining = append(stillOpen, open), remaining[1:]
			continue
		}
		reservation := &r.result.Reservations[open.resultIndex]
		reservation.End = new(Seconds(state.Now))
		r.openReservationCount--
		r.metrics.add(reservation.Filter, Reserved, -1)
		r.timeline.addNodeLine(reservation.Filter, "no longer reserved")
	}
	if r.openReservations[id] = stillOpen; len(stillOpen) == 0 {
		delete(r.openReservations, id)
	}
}
