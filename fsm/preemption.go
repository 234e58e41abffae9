package fsm

import (
	"fmt"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func (s *State) applySetStarvation(command *record.SetStarvation) error {
	app, err := s.FindApp(AppID(command.App))
	if err != nil {
		return err
	}
	if app.State != spec.AppState_APP_STATE_RUNNING {
		return rejectf(FailedPrecondition, "cannot set the starvation timer of %s: its state is %s, not running", app.ID, app.State.Label())
	}
	since := Never
	if command.Starved {
		since = s.Now
	}
	s.editApp(app.ID).StarvedSince = since
	return nil
}

func (s *State) applySetPreemptionNotice(command *record.SetPreemptionNotice) error {
	c, err := s.findContainerToEdit(command.App, command.Container)
	if err != nil {
		return err
	}
	beneficiary, err := s.FindApp(AppID(command.ForApp))
	if err != nil {
		return err
	}
	termination := &PendingTermination{
		Deadline:    command.DeadlineMs,
		Beneficiary: beneficiary.ID,
		Message:     fmt.Sprintf("preempted for %s of %s in %s", beneficiary.ID, beneficiary.User, beneficiary.QueuePath),
	}
	s.recordTerminationEvent(spec.Event_KIND_CONTAINER_WARNED, c, termination)
	s.setNotice(c, termination)
	return nil
}

func (s *State) applyCancelPreemptionNotice(command *record.CancelPreemptionNotice) error {
	c, err := s.findContainerToEdit(command.App, command.Container)
	if err == nil {
		s.setNotice(c, nil)
	}
	return err
}

// setNotice gives c a preemption notice, or withdraws its notice if termination is nil, and reports
// the change to its master.
func (s *State) setNotice(c *Container, termination *PendingTermination) {
	report := &spec.Report{Notice: &spec.Notice{Withdrawn: true}}
	switch {
	case termination != nil:
		report = &spec.Report{Notice: &spec.Notice{DeadlineMs: termination.Deadline}, Message: termination.Message}
	case c.Termination == nil:
		return
	}
	c.Termination = termination
	s.editApp(c.App).addReport(c, report)
	s.updateSlot(c)
}

func (s *State) applyReclaim(command *record.Reclaim) error {
	c, err := s.findContainerToEdit(command.App, command.Container)
	if err != nil {
		return err
	}
	var termination PendingTermination
	switch {
	case command.Outcome == spec.Outcome_OUTCOME_PREEMPTED && c.HasPreemptionNotice() && c.Termination.Deadline <= s.Now:
		termination = *c.Termination
		s.recordTerminationEvent(spec.Event_KIND_CONTAINER_PREEMPTED, c, c.Termination)
	case command.Outcome == spec.Outcome_OUTCOME_UNUSED && c.TaskCount == 0:
		termination.Message = "taken back because no task was started in it"
	default:
		return rejectf(FailedPrecondition, "container %d is not eligible to be reclaimed as %s", c.ID, command.Outcome.Label())
	}
	termination.Outcome = command.Outcome
	s.stopContainer(s.editApp(c.App), c, &termination)
	return nil
}
