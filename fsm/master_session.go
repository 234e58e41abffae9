package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// NewFencedError returns the error for a master whose session has been replaced by a later master's.
func NewFencedError(app AppID) error {
	return rejectf(Superseded, "another master has taken over %s", app)
}

func (s *State) applyAttach(command *record.Attach) error {
	app, err := s.FindApp(AppID(command.App))
	switch {
	case err != nil:
		return err
	case command.Session == "":
		return rejectf(InvalidArgument, "cannot attach a master with an empty session ID")
	case command.Session == app.Session:
		if s.recordMasterContact(app) {
			return nil
		}
		return errNoChange
	case app.Managed() && command.Container == 0:
		return rejectf(FailedPrecondition, "%s has a master that the cluster runs, so an external master cannot attach", app.ID)
	case command.Resume, ContainerID(command.Container) != app.Master:
		return NewFencedError(app.ID)
	}
	app = s.editApp(app.ID)
	app.Session, app.ConfirmedSeq = command.Session, 0
	s.recordMasterContact(app)
	// Record an attach by another user, because that master can run any task as the app's user.
	if caller := s.history.caller; caller != "" && caller != app.User {
		s.recordCallerEvent(app.newEvent(spec.Event_KIND_APP_ATTACHED, ""))
	}
	return nil
}

func (s *State) applyUpdate(command *record.Update) error {
	app, err := s.FindApp(AppID(command.App))
	update := command.Update
	switch {
	case err != nil:
		return err
	case command.Session != app.Session:
		return NewFencedError(app.ID)
	case update.Seq == 0 || update.Seq > app.ConfirmedSeq+1:
		return rejectf(FailedPrecondition, "update %d of %s is out of order; expected seq %d", update.Seq, app.ID, app.ConfirmedSeq+1)
	case update.Seq <= app.ConfirmedSeq:
		return errNoChange
	}
	// A master may send updates before it learns that its app has ended. Only their seq and
	// acknowledgment apply.
	isActive := !app.State.Ended()
	if isActive {
		if err := s.checkUpdate(app, update); err != nil {
			return err
		}
	}
	app = s.editApp(app.ID)
	app.ConfirmedSeq = update.Seq
	s.recordMasterContact(app)
	s.acknowledgeReports(app, update.Acknowledge)
	if isActive {
		s.updateActiveApp(app, update)
	}
	return nil
}

// checkUpdate verifies that all of update can be applied, so that updates are atomic.
func (s *State) checkUpdate(app *App, update *spec.Update) error {
	specsInUpdate := map[string]*spec.Ask{} // full specifications from earlier in this update
	askCount, askBytes := app.asks.Len(), app.askBytes
	for _, ask := range update.Asks {
		var granted uint64
		latest := specsInUpdate[ask.Key]
		if old := s.AskByKey(app, ask.Key); old != nil {
			if old.Master {
				return rejectf(FailedPrecondition, "ask key %q is reserved for the app's master", ask.Key)
			}
			if granted = old.Granted; latest == nil {
				latest = old.Spec
			}
		}
		if latest == nil {
			askCount++
		}
		if ask.Resources != nil {
			askBytes += askSizeBytes(ask) - askSizeBytes(latest)
			latest, specsInUpdate[ask.Key] = ask, ask
		}
		switch {
		case latest == nil:
			return rejectf(FailedPrecondition, "ask %q is new, so it must specify resources", ask.Key)
		case askCount > spec.MaxAsksPerApp:
			return rejectf(LimitExceeded, "%s has reached the limit of %d asks; raise the total of an existing ask instead of adding a key",
				app.ID, spec.MaxAsksPerApp)
		case askBytes > spec.MaxAskBytes:
			return rejectf(LimitExceeded, "the commands and placement constraints in the asks of %s exceed the limit of %d MiB", app.ID, spec.MaxAskBytes>>20)
		case latest.Gang && ask.Total > granted+spec.MaxGangSize:
			return rejectf(LimitExceeded, "ask %q is a gang of %d, and the limit is %d", ask.Key, ask.Total-granted, spec.MaxGangSize)
		}
	}
	started := map[uint64]bool{}
	for _, start := range update.Starts {
		c, _ := s.Container(app, ContainerID(start.Container))
		if c.Task != nil && !c.Stopping() || started[start.Container] {
			return rejectf(FailedPrecondition, "container %d is already running a task", start.Container)
		}
		started[start.Container] = true
	}
	return nil
}

func (s *State) updateActiveApp(app *App, update *spec.Update) {
	for _, ask := range update.Asks {
		s.setAsk(app, ask)
	}
	s.markTasksFailed(app, update.FailedTasks)
	for _, start := range update.Starts {
		if c, ok := s.Container(app, ContainerID(start.Container)); ok && !c.Ended && !c.Stopping() {
			writable := s.containers.Edit(c.ID)
			s.startTask(app, writable, start.Task)
			s.updateSlot(writable)
			s.failTaskIfUnsupported(writable)
		}
	}
	released := &PendingTermination{Outcome: spec.Outcome_OUTCOME_RELEASED}
	for _, id := range update.Releases {
		if c, ok := s.Container(app, ContainerID(id)); ok && !c.Ended && c.ID != app.Master {
			s.stopContainer(app, s.containers.Edit(c.ID), released)
		}
	}
	if update.Checkpoint != nil {
		s.addUserFootprint(app, UserFootprint{AskBytes: len(update.Checkpoint) - len(app.Checkpoint)})
		app.Checkpoint = update.Checkpoint
	}
	if update.Status != nil {
		app.Status = update.Status
	}
	if finish := update.Finish; finish != nil {
		state := spec.AppState_APP_STATE_FAILED
		if finish.Succeeded {
			state = spec.AppState_APP_STATE_SUCCEEDED
		}
		// The master's own container keeps running, so that it can clean up and exit.
		s.endApp(app, state, finish.Message, app.Master)
	}
}
