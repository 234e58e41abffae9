package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// An Ask is an app's demand under one key.
type Ask struct {
	ID        AskID
	App       AppID
	Spec      *spec.Ask       // the last full specification; its Total is stale
	Size      resource.Vector // allocated to each container; see computeAskSize
	Master    bool            // the ask is for a managed master
	timeLimit Time            // see State.TimeLimit; 0 if none

	// A grant never raises Granted above Total, but a master may lower Total below Granted.
	Total              uint64
	Granted            uint64
	LiveContainerCount int // granted containers that have not ended

	WaitingSince      Time   // when Pending last rose from 0
	ServedAt          Time   // the later of WaitingSince and the last grant
	LocalityMissCount uint64 // scheduling opportunities skipped for locality

	HeldReservations []Reservation // oldest first; empty if Pending is 0
	// reviewCountAtReset is State.ReviewCount when HeldReservations last changed.
	reviewCountAtReset uint64

	// Each of these lasts until the next grant, or until the pending containers are canceled.
	LatestStart   Time       // as promised for its reservations, or 0
	QuotaHold     *QuotaHold // immutable; nil while it has reservations
	HasLostMember bool       // it is a gang, and one of its containers was lost
}

// Copy implements [cowtable.Copier].
func (a *Ask) Copy() *Ask {
	c := *a
	c.HeldReservations = slices.Clone(a.HeldReservations)
	return &c
}

// Pending returns the number of containers requested and not yet granted.
func (a *Ask) Pending() int64 { return int64(a.Total - min(a.Total, a.Granted)) }

// ReReservationStart returns the time from which the re-reservation count of a is measured: its last
// reservation or grant. a must have a reservation.
func (a *Ask) ReReservationStart() Time {
	return max(a.HeldReservations[len(a.HeldReservations)-1].Since, a.ServedAt)
}

// CountReReservations returns the re-reservation count of a, for display. ageMs is the time since
// ReReservationStart. Version1 counts reviews instead of seconds, and the count must not decrease when
// a leader of another release takes over, or when the cluster version is raised.
func (s *State) CountReReservations(a *Ask, ageMs int64) uint64 {
	reviewCount := s.ReviewCount - a.reviewCountAtReset
	if s.ClusterVersion == Version1 {
		return reviewCount
	}
	return max(reviewCount, uint64(ageMs/1000))
}

// setAsk creates or updates app's ask with requested.Key. If requested.Resources is nil, only the
// total changes.
func (s *State) setAsk(app *App, requested *spec.Ask) {
	id, exists := app.asks.Get(requested.Key)
	if !exists {
		s.lastIDs.ask++
		id = s.lastIDs.ask
		s.asks.Add(id, &Ask{ID: id, App: app.ID, Master: app.Managed() && requested.Key == spec.MasterKey})
		app.asks.Set(requested.Key, id)
	}
	ask := s.editAsk(id)
	if requested.Resources != nil && (!exists || !equalIgnoringTotal(ask.Spec, requested)) {
		s.releaseClaims(ask)
		app.askBytes += askSizeBytes(requested) - askSizeBytes(ask.Spec)
		s.addUserFootprint(app, UserFootprint{AskBytes: askFootprintBytes(requested) - askFootprintBytes(ask.Spec)})
		ask.Spec, ask.Size = requested, computeAskSize(app, requested)
		ask.timeLimit, ask.HasLostMember = s.computeTimeLimit(ask), ask.HasLostMember && requested.Gang
	}
	s.recordAppTimeLimit(app, ask)
	s.setAskTotal(ask, requested.Total)
}

// computeAskSize returns the resources that are allocated to each container of app's ask. They are zero
// only for a master that is node overhead.
func computeAskSize(app *App, ask *spec.Ask) resource.Vector {
	if ask.Key == spec.MasterKey && app.Spec.Master.GetOverhead() {
		return resource.Vector{}
	}
	return ask.Resources.Vector()
}

func equalIgnoringTotal(old, requested *spec.Ask) bool {
	requested = requested.CloneVT()
	requested.Total = old.Total
	return old.EqualVT(requested)
}

func (s *State) setAskTotal(ask *Ask, total uint64) {
	previousPending := ask.Pending()
	ask.Total = total
	switch {
	case ask.Pending() == 0 && previousPending > 0:
		s.releaseClaims(ask)
		ask.HasLostMember = false
	case ask.Pending() < previousPending:
		s.trimReservations(ask, ask.Pending())
	case previousPending == 0 && ask.Pending() > 0:
		ask.WaitingSince, ask.ServedAt = s.Now, s.Now
	}
}

func (s *State) applyRecordLocalityMiss(command *record.RecordLocalityMiss) error {
	ask, err := s.findAsk(command.Ask)
	if err == nil {
		s.editAsk(ask.ID).LocalityMissCount++
	}
	return err
}
