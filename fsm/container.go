package fsm

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Container is an allocation of resources on one node to one app. The resources stay allocated
// until the agent reports that the task has exited, so a task that is slow to stop never
// overcommits the node.
type Container struct {
	ID            ContainerID
	App           AppID
	Ask           AskID
	Size          resource.Vector
	GrantedAt     Time
	TaskChangedAt Time                // when its last task started or ended
	Deadline      Time                // when it reaches its time limit; Never if it has none
	noticeAt      Time                // when its time limit notice is due; 0 if it has had it, or has no time limit
	Task          *spec.Task          // nil while idle
	Termination   *PendingTermination // nil unless it has a preemption notice or is stopping
	borrowed      *resource.Vector    // the part of Size taken from an offer, or nil
	Node          NodeID
	TaskCount     uint32 // tasks started so far, which is also the latest task's number
	Ended         bool   // retained until the master acknowledges its completion
}

// A PendingTermination describes how and when a live container is going to end.
type PendingTermination struct {
	Outcome     spec.Outcome // OUTCOME_RUNNING for a preemption notice; otherwise the container is stopping
	Message     string
	Deadline    Time
	Beneficiary AppID // the app for which it is preempted, or 0
}

// A ContainerRecord summarizes an ended container. It is passed in Changes, and is not stored in
// the state.
type ContainerRecord struct {
	App                AppID
	Container          ContainerID
	Key                string
	GrantedAt, EndedAt Time
	Node               NodeID
	Outcome            spec.Outcome
}

// Stopping reports whether the container's task has been ordered to stop.
func (c *Container) Stopping() bool {
	return c.Termination != nil && c.Termination.Outcome != spec.Outcome_OUTCOME_RUNNING
}

// keepsOutcomeIfLost reports whether the container is stopping with an outcome that stands even if its
// task is then lost. A time limit does not: the node may have failed long before the deadline.
func (c *Container) keepsOutcomeIfLost() bool {
	return c.Stopping() && c.Termination.Outcome != spec.Outcome_OUTCOME_TIME_LIMIT
}

// Idle reports whether the container is live and has no task.
func (c *Container) Idle() bool { return !c.Ended && c.Task == nil }

// HasPreemptionNotice reports whether the container has a preemption notice and is not yet
// stopping.
func (c *Container) HasPreemptionNotice() bool { return c.Termination != nil && !c.Stopping() }

// Copy implements [cowtable.Copier].
func (c *Container) Copy() *Container { return new(*c) }

func (s *State) addContainer(app *App, ask *Ask, node *Node) {
	s.lastIDs.container++
	c := &Container{
		ID: s.lastIDs.container, App: app.ID, Ask: ask.ID, Node: node.ID, Size: ask.Size,
		GrantedAt: s.Now, TaskChangedAt: s.Now, Deadline: Never, borrowed: node.borrowFromOffer(ask.Size),
	}
	if ask.timeLimit != 0 {
		s.setDeadline(c, ask.timeLimit)
	}
	if ask.Spec.Task != nil {
		s.startTask(app, c, ask.Spec.Task)
	}
	s.insertContainer(app, c)
	ask.LiveContainerCount++
	node.addSlot(newSlot(c))
	s.accrueUsage(app)
	s.applyUsageDelta(node, app, Usage{Used: c.Size, ContainerCount: 1}, Counters{Granted: 1})
	if ask.Master {
		app.Master, app.ReadyAt = c.ID, s.Now
		app.Attempts++
	}
}

// startTask starts task in c. The caller must then add or update c's slot on its node.
func (s *State) startTask(app *App, c *Container, task *spec.Task) {
	c.TaskCount++
	c.Task, c.TaskChangedAt = task, s.Now
	app.visitedNodes.add(c.Node, s.lastIDs.node)
	if app.TaskRecords != nil {
		s.recordTaskStart(app, c)
	}
	recordChange(c.Node, &s.changes.NodesWithOrders)
}

// stopContainer ends c immediately if it is idle. Otherwise it orders c's task to stop, and c ends
// when the agent reports the exit.
func (s *State) stopContainer(app *App, c *Container, termination *PendingTermination) {
	switch {
	case c.Stopping():
	case c.Task == nil:
		s.endContainer(app, c, &spec.Report{Outcome: termination.Outcome, Message: termination.Message})
	default:
		s.deadlines.cancelTimer(c)
		c.Termination = termination
		s.updateSlot(c)
		recordChange(c.Node, &s.changes.NodesWithOrders)
	}
}

// endContainer frees the resources of the live container c and queues its completion report. A nil
// report means a clean exit, as in App.addReport.
func (s *State) endContainer(app *App, c *Container, report *spec.Report) {
	outcome := spec.Outcome_OUTCOME_FINISHED
	if report != nil {
		outcome = report.Outcome
	}
	if app.TaskRecords != nil && c.Task != nil {
		s.recordTaskEnd(app, c, report)
	}
	node := s.editNode(c.Node)
	node.removeSlot(c.ID)
	s.deadlines.remove(c)
	node.FreedAt = s.Now
	s.recordProgress(app, c, node)
	if c.borrowed != nil {
		s.updateNodeCapacity(node, func() { node.Borrowed = node.Borrowed.Sub(*c.borrowed) })
	}
	ask := s.editAsk(c.Ask)
	ask.LiveContainerCount--
	// A master often releases a gang before the node of its missing member is declared lost.
	if ask.Spec.Gang && s.ClusterVersion >= Version2 && (outcome == spec.Outcome_OUTCOME_LOST || report.GetExit().GetCause() == spec.Exit_CAUSE_LOST) {
		ask.HasLostMember = true
	}
	s.changes.Ended = append(s.changes.Ended, ContainerRecord{app.ID, c.ID, ask.Spec.Key, c.GrantedAt, s.Now, c.Node, outcome})
	s.accrueUsage(app)
	s.applyUsageDelta(node, app, Usage{Used: c.Size, ContainerCount: 1}.negated(), countersForOutcome(outcome))
	s.recordEventIfDrained(node)
	app.addReport(c, report)
	c.Ended, c.Task, c.Termination, c.borrowed = true, nil, nil, nil
	if c.ID == app.Master {
		s.deleteContainer(app, c.ID)
		s.handleMasterEnded(app, c, report)
	}
	s.markDoneIfStopped(app)
}
