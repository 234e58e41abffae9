package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A UserFootprint estimates one user's share of the state, and so of every server's memory. The
// estimate may differ between releases, so Apply never depends on it.
type UserFootprint struct {
	Apps          int // apps that are not done
	DependentApps int // those of them that were submitted with dependencies
	FileBytes     int // sum of specSizeBytes over those apps
	AskBytes      int // asks and checkpoints
}

// UserFootprint returns the footprint of user.
func (s *State) UserFootprint(user string) UserFootprint { return getOrZero(&s.userFootprints, user) }

func (f UserFootprint) add(delta UserFootprint) UserFootprint {
	return UserFootprint{f.Apps + delta.Apps, f.DependentApps + delta.DependentApps, f.FileBytes + delta.FileBytes, f.AskBytes + delta.AskBytes}
}

// computeSpecFootprint returns the footprint of an app without its asks and checkpoint, times sign.
func computeSpecFootprint(app *spec.App, sign int) UserFootprint {
	return UserFootprint{Apps: sign, DependentApps: sign * min(app.DependencyCount(), 1), FileBytes: sign * specSizeBytes(app)}
}

// addUserFootprint adds delta to the footprint of app's user.
func (s *State) addUserFootprint(app *App, delta UserFootprint) {
	if sum := s.UserFootprint(app.User).add(delta); sum == (UserFootprint{}) {
		s.userFootprints.Delete(app.User)
	} else {
		s.userFootprints.Set(app.User, sum)
	}
}

// askFootprintBytes estimates the memory that ask uses, including a fixed overhead.
func askFootprintBytes(ask *spec.Ask) int {
	const overheadBytes = 512
	if ask == nil {
		return 0
	}
	return overheadBytes + askSizeBytes(ask)
}

// CheckLimitsFor returns an error if submitting app would exceed a per-user limit. The limits do
// not apply to administrators. Apps with dependencies are counted separately, so that a long pipeline
// does not prevent its user from running anything else.
func (f UserFootprint) CheckLimitsFor(user string, app *spec.App) error {
	switch hasDependencies := app.DependencyCount() > 0; {
	case !hasDependencies && f.Apps-f.DependentApps >= spec.MaxUserApps:
		return rejectf(LimitExceeded, "user %s has %d active apps, which is the per-user limit; wait for some to end", user, f.Apps-f.DependentApps)
	case hasDependencies && f.DependentApps >= spec.MaxUserApps:
		return rejectf(LimitExceeded, "user %s has %d active apps with dependencies, which is the per-user limit; wait for some to end", user, f.DependentApps)
	case f.FileBytes+specSizeBytes(app) > spec.MaxUserFileBytes:
		return rejectf(LimitExceeded, "the files and dependencies of user %s's active apps would exceed the per-user limit of %d MiB; wait for some apps to end",
			user, spec.MaxUserFileBytes>>20)
	}
	return nil
}

// checkUserAskLimit rejects an update that grows the asks or checkpoints of a user who has reached
// spec.MaxUserAskBytes. The update that crosses the limit is therefore accepted. u may be nil.
func (s *State) checkUserAskLimit(u *record.Update) error {
	if u == nil {
		return nil
	}
	app := s.App(AppID(u.App))
	if app == nil || u.Update.Seq <= app.ConfirmedSeq || s.UserFootprint(app.User).AskBytes < spec.MaxUserAskBytes {
		return nil
	}
	grows := len(u.Update.Checkpoint) > len(app.Checkpoint)
	for _, requested := range u.Update.Asks {
		old := s.AskByKey(app, requested.Key)
		grows = grows || requested.Resources != nil && (old == nil || !equalIgnoringTotal(old.Spec, requested))
	}
	if !grows {
		return nil
	}
	return rejectf(LimitExceeded, "the asks and checkpoints of user %s have reached the per-user limit of %d MiB; raise the total of an existing ask instead of adding a key",
		app.User, spec.MaxUserAskBytes>>20)
}
