package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func (s *State) applyExits(command *record.Exits) error {
	err := errNoChange
	for _, exit := range command.Exits {
		id := exit.GetTask()
		if c := s.containerRunningTask(command.Node, id.GetApp(), id.GetContainer(), id.GetNumber()); c != nil && exit.Exit != nil {
			s.handleTaskExit(c.ID, exit.Exit)
			err = nil
		}
	}
	return err
}

func (s *State) applyCleanExits(batch *record.CleanExits) error {
	if n := len(batch.Nodes); len(batch.Apps) != n || len(batch.Containers) != n || len(batch.Numbers) != n {
		return rejectf(InvalidArgument, "CleanExits has lists of unequal length: %d nodes, %d apps, %d containers and %d numbers",
			n, len(batch.Apps), len(batch.Containers), len(batch.Numbers))
	}
	err := errNoChange
	for i, id := range batch.Containers {
		if c := s.containerRunningTask(batch.Nodes[i], batch.Apps[i], id, batch.Numbers[i]); c != nil {
			s.handleTaskExit(c.ID, cleanExit)
			err = nil
		}
	}
	return err
}

// containerRunningTask returns the container with the given ID if it belongs to app, is on node,
// and is running the task with taskNumber. Otherwise it returns nil, which is routine: an agent
// resends an exit until it is ordered to drop the task.
func (s *State) containerRunningTask(node uint32, app, id uint64, taskNumber uint32) *Container {
	if c := s.containers.Get(ContainerID(id)); c != nil && c.App == AppID(app) && c.Task != nil && c.TaskCount == taskNumber && c.Node == NodeID(node) {
		return c
	}
	return nil
}

// handleTaskExit reports the exit of the task in container id, and ends the container unless the
// task set KeepContainer.
func (s *State) handleTaskExit(id ContainerID, exit *spec.Exit) {
	c := s.containers.Edit(id)
	app, keepContainer := s.editApp(c.App), c.Task.KeepContainer && !c.Stopping()
	if exit == cleanExit && !keepContainer && id != app.Master {
		s.endContainer(app, c, nil)
		return
	}
	report := &spec.Report{Exit: exit, Outcome: spec.Outcome_OUTCOME_FAILED}
	switch {
	case exit.Succeeded():
		// A successful exit counts even if the container is stopping: the task may have finished
		// before the stop order arrived.
		report.Outcome = spec.Outcome_OUTCOME_FINISHED
	case id == app.Master && c.Stopping() && !app.State.Ended() && s.ClusterVersion >= Version2:
		// A fenced master exits with an error, possibly before the stop order arrives.
		report.Outcome, report.Message = c.Termination.Outcome, c.Termination.Message
	case exit.Cause == spec.Exit_CAUSE_OUT_OF_MEMORY:
		report.Outcome, keepContainer = spec.Outcome_OUTCOME_OUT_OF_MEMORY, false
	case exit.Cause != spec.Exit_CAUSE_STOPPED && exit.Cause != spec.Exit_CAUSE_LOST:
	case c.keepsOutcomeIfLost(), c.Stopping() && exit.Cause == spec.Exit_CAUSE_STOPPED:
		report.Outcome, report.Message = c.Termination.Outcome, c.Termination.Message
	default:
		report.Outcome, keepContainer = spec.Outcome_OUTCOME_LOST, false
	}
	if !keepContainer {
		s.endContainer(app, c, report)
		return
	}
	if app.TaskRecords != nil {
		s.recordTaskEnd(app, c, report)
	}
	report.Outcome = spec.Outcome_OUTCOME_RUNNING
	app.addReport(c, report)
	c.Task, c.TaskChangedAt = nil, s.Now
	s.updateSlot(c)
}
