package admission

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// CheckMove returns an error if moving app to the leaf queue target would exceed a
// max, max_apps or user_max.
func CheckMove(state *fsm.State, app *fsm.App, target *fsm.Queue) error {
	newError := func(q *fsm.Queue, setting string, value any) error {
		return &fsm.CommandError{Kind: fsm.FailedPrecondition, Err: fmt.Errorf("moving %s would exceed the %s of %v in %s", app.ID, setting, value, q.Path)}
	}
	for q := range state.QueueAndAncestors(target.ID) {
		if state.QueueContains(q.ID, app.Queue) {
			break // q and its ancestors already count the app
		}
		if limit, exceeded := quota.Resolve(state, q).Max.FindExceeded(q.Used.Add(q.Reserved).Add(app.Used), app.Used); exceeded {
			return newError(q, "maximum", limit)
		}
		if maxApps := q.Spec.MaxApps; maxApps != nil && app.State == spec.AppState_APP_STATE_RUNNING && q.RunningAppCount >= int(*maxApps) {
			return newError(q, "max_apps", *maxApps)
		}
	}
	if userMax := quota.Resolve(state, target).UserMax; userMax != nil && target.ID != app.Queue {
		if limit, exceeded := userMax.FindExceeded(state.UserAllocation(app.User, target.ID).Add(app.Used), app.Used); exceeded {
			return newError(target, "user_max", limit)
		}
	}
	return nil
}

// Headroom returns how much more app could be granted: the cluster's free resources,
// capped by each max above the app and by its user_max. The app's own reservations
// count as free. No amount is negative.
func Headroom(state *fsm.State, app *fsm.App) resource.Vector {
	if app.State.Ended() {
		return resource.Vector{}
	}
	config, headroom := computeQueueHeadroom(state, state.Queue(app.Queue), app)
	if config.UserMax != nil {
		headroom = config.UserMax.ClampHeadroom(state.UserAllocation(app.User, app.Queue).Sub(app.Reserved), headroom)
	}
	return headroom
}

// computeQueueHeadroom returns the effective configuration of q, and the headroom of
// app under the max of q and of its ancestors.
func computeQueueHeadroom(state *fsm.State, q *fsm.Queue, app *fsm.App) (quota.Config, resource.Vector) {
	allocated := q.Used.Add(q.Reserved).Sub(app.Reserved)
	if q.ID == fsm.RootID {
		return quota.ResolveRoot(state.Capacity), state.Capacity.SubClamped(allocated)
	}
	parentConfig, headroom := computeQueueHeadroom(state, state.Queue(q.Parent), app)
	config := quota.ResolveChild(parentConfig, q)
	return config, config.Max.ClampHeadroom(allocated, headroom)
}
