package fsm

import (
	"cmp"
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// defaultMaxAttempts applies to a master whose MaxAttempts is 0.
	defaultMaxAttempts = 3
	// maxMasterLosses is the number of consecutive losses at which an app fails, so that a master
	// that crashes its node does not crash every node in turn.
	maxMasterLosses = 10
	// masterLossResetMs is how long a master must run for earlier losses to be disregarded, so that
	// a long-running service never reaches maxMasterLosses through unrelated faults.
	masterLossResetMs = 24 * 60 * 60 * 1000
	// rejoinAllowanceMs covers the leader's delay in declaring a node lost after NodeExpiryMs.
	rejoinAllowanceMs = 10_000
)

// handleMasterEnded ends app, or asks for a new container to restart its managed master. report is
// the completion of the master's container c.
func (s *State) handleMasterEnded(app *App, c *Container, report *spec.Report) {
	app.Master, app.Session, app.ConfirmedSeq = 0, "", 0
	if app.State.Ended() {
		return
	}
	master := app.Spec.Master
	if report.Outcome == spec.Outcome_OUTCOME_FINISHED && !master.MustFinish {
		s.endApp(app, spec.AppState_APP_STATE_SUCCEEDED, "", 0)
		return
	}
	app.Status = nil
	if failure := s.countMasterEnd(app, c, report); failure != "" {
		s.endApp(app, spec.AppState_APP_STATE_FAILED, failure, 0)
		return
	}
	for _, id := range app.asks.Values() {
		ask := s.editAsk(id)
		// Reservations could block the new master, without which they cannot be granted.
		s.releaseClaims(ask)
		if ask.Master {
			s.setAskTotal(ask, ask.Granted+1)
		} else if master.StartAfresh {
			s.setAskTotal(ask, ask.Granted)
		}
	}
	if master.StartAfresh {
		s.releaseAllContainers(app, 0)
	}
}

// countMasterEnd counts the end of app's master as a failure, a loss or neither. It returns the
// app's final message if that reaches a limit, and otherwise "".
func (s *State) countMasterEnd(app *App, c *Container, report *spec.Report) (failure string) {
	if s.Now-c.GrantedAt >= masterLossResetMs {
		app.Losses = 0
	}
	cause := cmp.Or(report.Message, "it "+report.Exit.Describe())
	if report.Outcome == spec.Outcome_OUTCOME_FINISHED {
		cause += " before it had ended the app"
	}
	switch {
	case report.Outcome == spec.Outcome_OUTCOME_PREEMPTED:
	case s.ClusterVersion >= Version2 && report.Outcome == spec.Outcome_OUTCOME_LOST:
		app.Losses++
	case s.hasExitedInOutage(app, c, report.Exit):
		app.Losses++
		cause += " while it could not reach the cluster"
	default:
		app.Failures++
	}
	switch {
	case app.Failures >= cmp.Or(app.Spec.Master.MaxAttempts, defaultMaxAttempts):
		return "its master has no attempts left; at the last, " + cause
	case app.Losses >= maxMasterLosses:
		return fmt.Sprintf("its master was lost %d times in a row, which is the limit; the last time, %s; "+
			"check whether the app crashes its nodes, with `bobbin events`", app.Losses, cause)
	}
	return ""
}

// hasExitedInOutage reports whether exit is that of a master that may have timed out waiting for a
// leader, as YARN's masters and those of the first release do. Such a master started before the last
// outage ended, has not contacted the leader since, and returned an exit code. Its agent reports the
// exit on rejoining, which it must do before its node expires.
func (s *State) hasExitedInOutage(app *App, c *Container, exit *spec.Exit) bool {
	outageEnd := s.lastClockSyncAt()
	return max(c.GrantedAt, app.masterContactAt) < outageEnd &&
		exit.GetCause() == spec.Exit_CAUSE_EXITED && exit.GetSignal() == 0 &&
		s.Now-outageEnd <= s.Config.Settings.NodeExpiryMs+rejoinAllowanceMs
}

// recordMasterContact records the first contact from app's managed master since the last outage. It
// reports whether it changed the state.
func (s *State) recordMasterContact(app *App) (changed bool) {
	if changed = app.Managed() && app.masterContactAt < s.lastClockSyncAt(); changed {
		s.editApp(app.ID).masterContactAt = s.Now
	}
	return changed
}

// fenceMaster ends the session of app's master after a restore. It also stops a managed master that
// had attached, which could otherwise wait indefinitely for servers that no longer exist.
func (s *State) fenceMaster(app *App) {
	if app.Session != "" && app.Master != 0 && !app.State.Ended() {
		s.stopContainer(app, s.containers.Edit(app.Master), &PendingTermination{
			Outcome: spec.Outcome_OUTCOME_LOST, Message: "the cluster was restored from an earlier state",
		})
	}
	app.Session, app.ConfirmedSeq = "", 0
}
