package convert

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// ToAppInfo describes app. Unless isOwner is set it omits the text that comes from the app's tasks
// or master, and the app's name, which defaults to the name of its program.
func ToAppInfo(state *fsm.State, app *fsm.App, isOwner bool) *api.AppInfo {
	info := &api.AppInfo{
		Id: uint64(app.ID), User: app.User, Queue: app.QueuePath, Priority: app.Spec.Priority,
		State: app.State, SubmittedUnixMs: state.ToUnixMs(app, app.SubmittedAt), Counters: app.Counters.Proto(),
		Used: spec.NewResources(app.Used), Reserved: spec.NewResources(app.Reserved),
		Containers: uint64(app.ContainerCount), Attempts: app.Attempts, MasterFailures: app.Failures, MasterLosses: app.Losses,
		Managed: app.Managed(), MasterContainer: uint64(app.Master), Kind: app.Spec.Kind,
		PendingDependencies: uint32(app.PendingDependencyCount), CancelCause: app.CancelCause,
	}
	if isOwner {
		info.Name, info.Message, info.Tags, info.Status = app.Spec.Name, app.Message, app.Spec.Tags, app.Status
	} else if app.Status != nil {
		info.Status = &spec.Status{Progress: app.Status.Progress}
	}
	if app.State.Ended() {
		_, info.EndedUnixMs = state.ToUnixInterval(app, app.SubmittedAt, app.EndedAt)
		info.ElapsedMs = info.EndedUnixMs - info.SubmittedUnixMs
		return info
	}
	info.ElapsedMs = ComputeAgeMs(state, app, app.SubmittedAt)
	for ask := range state.AsksOf(app) {
		info.Pending += uint64(ask.Pending())
	}
	return info
}

// ToAppDetail describes app with its asks and idle containers, and its incidents if isOwner is set.
func ToAppDetail(state *fsm.State, app *fsm.App, now fsm.Time, isOwner bool) *api.AppDetail {
	detail := &api.AppDetail{Info: ToAppInfo(state, app, isOwner), NowMs: now, Dependencies: ToPendingDependencies(state, app)}
	// Pending asks come first, because the list is truncated to one page.
	for _, isPending := range []bool{true, false} {
		for ask := range state.AsksOf(app) {
			if len(detail.Asks) < MaxPageItems && ask.Pending() > 0 == isPending {
				detail.Asks = append(detail.Asks, ToAskInfo(state, ask))
			}
		}
	}
	idleSince := fsm.Never
	for container := range state.ContainersAfter(app, 0) {
		if container.Idle() {
			detail.Idle++
			idleSince = min(idleSince, container.TaskChangedAt)
		}
	}
	if detail.Idle > 0 {
		sinceUnixMs, nowUnixMs := state.ToUnixInterval(app, idleSince, now)
		detail.LongestIdleMs = nowUnixMs - sinceUnixMs
	}
	if isOwner {
		for _, incident := range app.Incidents {
			detail.Incidents = append(detail.Incidents, &api.Incident{Node: state.Node(incident.Node).Spec.Name, Report: incident.Report})
		}
	}
	return detail
}

// ToAskInfo describes ask and its reservations.
func ToAskInfo(state *fsm.State, ask *fsm.Ask) *api.AskInfo {
	info := &api.AskInfo{
		Key: ask.Spec.Key, Total: ask.Total, Granted: ask.Granted, Resources: ask.Spec.Resources,
		Priority: ask.Spec.Priority, Gang: ask.Spec.Gang,
		MissedOpportunities: ask.LocalityMissCount,
	}
	if len(ask.HeldReservations) > 0 {
		info.ReReservations = state.CountReReservations(ask, ComputeAgeMs(state, state.App(ask.App), ask.ReReservationStart()))
	}
	if limit := state.TimeLimit(ask); limit != fsm.Never {
		info.TimeLimitMs = limit
	}
	for _, reservation := range ask.HeldReservations {
		info.Reservations = append(info.Reservations, ToReservation(state, reservation))
	}
	return info
}

// ToReservation describes reservation.
func ToReservation(state *fsm.State, reservation fsm.Reservation) *api.Reservation {
	app := state.App(state.Ask(reservation.Ask).App)
	return &api.Reservation{
		Node: state.Node(reservation.Node).Spec.Name, Preempting: reservation.Preempting,
		SinceMs: reservation.Since, SinceUnixMs: state.ToUnixMs(app, reservation.Since), ElapsedMs: ComputeAgeMs(state, app, reservation.Since),
	}
}

// ComputeAgeMs returns the real time that has passed since t, a time in the lifetime of app.
func ComputeAgeMs(state *fsm.State, app *fsm.App, t fsm.Time) int64 {
	return state.ComputeAgeMs(app, t, time.Now().UnixMilli())
}
