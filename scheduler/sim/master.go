package sim

import (
	"strconv"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// placeholderTask is the task of every container. It is never executed.
var placeholderTask = &spec.Task{Command: []string{"work"}}

// A simulatedApp is the state of an app's simulated master.
type simulatedApp struct {
	*App
	id            fsm.AppID
	demands       map[string]*demand
	unsentDemands []*demand
	isDirty       bool // listed in simulation.dirtyApps

	masterDemand    *demand             // nil if the submitter is the master
	masterContainer *simulatedContainer // nil unless the master is running
	lastGrantedID   fsm.ContainerID
	runningCount    int

	pendingCount int64 // sum over demands
	pendingSince fsm.Time

	// The inputs of the statistics. Those about tasks exclude the master's container.
	used              resource.Vector // by its live containers
	usedSince         fsm.Time
	hasRequestedTasks bool
	hasStartedTasks   bool
	requestedRuntime  fsm.Time // the longest that a task would run
	observedRuntime   fsm.Time // the longest that a task has run
}

// A demand is a master's record of one ask.
type demand struct {
	request
	accepted         request // the latest request that the state machine accepted
	replacementCount int64   // replacements for preempted and lost containers
	grantedCount     int64
	isUnsent         bool
}

// A request is the content of the scenario's latest Ask under one key.
type request struct {
	spec           *spec.Ask
	runtime        *fsm.Time
	requestedCount int64
}

func (d *demand) pendingCount() int64 {
	return max(0, d.requestedCount+d.replacementCount-d.grantedCount)
}

type simulatedContainer struct {
	id          fsm.ContainerID
	node        fsm.NodeID
	size        resource.Vector
	deadline    fsm.Time
	owner       *simulatedApp
	demand      *demand
	resultIndex int // in result.Containers
}

// updateDemand calls mutate, which modifies d, and updates the app's pending count and wait time.
func (a *simulatedApp) updateDemand(d *demand, now fsm.Time, mutate func()) {
	a.accumulateWaitTime(now)
	a.pendingCount -= d.pendingCount()
	mutate()
	a.pendingCount += d.pendingCount()
}

func (a *simulatedApp) accumulateWaitTime(now fsm.Time) {
	if a.pendingCount > 0 && a.End == nil {
		a.Wait += Seconds(now - a.pendingSince)
	}
	a.pendingSince = now
}

// markDemandUnsent queues d to be sent when the app's master next runs.
func (s *simulation) markDemandUnsent(a *simulatedApp, d *demand) {
	// The state machine itself asks for a replacement master container.
	if !d.isUnsent && d != a.masterDemand {
		d.isUnsent, a.unsentDemands = true, append(a.unsentDemands, d)
	}
	s.markAppDirty(a)
}

func (s *simulation) markAppDirty(a *simulatedApp) {
	if !a.isDirty {
		a.isDirty, s.dirtyApps = true, append(s.dirtyApps, a)
	}
}

// runMasters runs the master of each dirty app: it sends its updates, and exits if all its work has
// completed.
func (s *simulation) runMasters() error {
	for len(s.dirtyApps) > 0 {
		a := s.dirtyApps[0]
		a.isDirty, s.dirtyApps = false, s.dirtyApps[1:]
		if a.End != nil || a.masterDemand != nil && a.masterContainer == nil {
			continue
		}
		if err := s.sendUpdates(a); err != nil {
			return err
		}
		if err := s.endAppIfFinished(a); err != nil {
			return err
		}
	}
	return nil
}

// endAppIfFinished ends a if it has a master or is a job from a log, and has no work left.
func (s *simulation) endAppIfFinished(a *simulatedApp) (err error) {
	switch {
	case a.pendingCount > 0 || s.remainingAskCounts[a.Name] > 0:
		return nil
	case a.masterContainer != nil && len(a.demands) > 1 && a.runningCount == 1:
		err = s.stopContainer(a.masterContainer, Completed)
		s.recordAppEnded(a)
	case s.result.Log != nil && a.runningCount == 0:
		err = Finish{a.Name}.apply(s)
	default:
		return nil
	}
	if a.Expired > 0 || a.Refusal != "" {
		a.State = spec.AppState_APP_STATE_FAILED.Label()
	}
	return err
}

// sendUpdates attaches the master if it is new, sends the demands that have changed, and
// acknowledges every report.
func (s *simulation) sendUpdates(a *simulatedApp) error {
	app := s.state.App(a.id)
	session := "master-" + strconv.Itoa(int(app.Attempts))
	var err error
	if app.Session != session {
		err = s.execute(&record.Command{Op: &record.Command_Attach{Attach: &record.Attach{
			App: uint64(a.id), Session: session, Container: uint64(app.Master),
		}}})
	}
	for more := true; more && err == nil; more = len(a.unsentDemands) > 0 {
		app = s.state.App(a.id)
		update := &spec.Update{Seq: app.ConfirmedSeq + 1}
		for report := range app.ReportsAfter(0) {
			update.Acknowledge = report.Seq
		}
		// Send one ask per update, so that no update exceeds the size limit.
		var d *demand
		if len(a.unsentDemands) > 0 {
			d = a.unsentDemands[0]
			ask := d.spec.CloneVT()
			ask.Total, ask.Task = uint64(min(d.requestedCount+d.replacementCount, spec.MaxAskTotal)), placeholderTask
			update.Asks, d.isUnsent, a.unsentDemands = []*spec.Ask{ask}, false, a.unsentDemands[1:]
		}
		err = s.execute(&record.Command{Op: &record.Command_Update{Update: &record.Update{App: uint64(a.id), Session: session, Update: update}}})
		if d != nil && err != nil {
			err = s.handleRejectedAsk(a, d, err)
		} else if d != nil {
			d.accepted = d.request
		}
	}
	return err
}

// startGrantedContainers records app a's new containers, and schedules their completion.
func (s *simulation) startGrantedContainers(a *simulatedApp) {
	now := s.state.Now
	for granted := range s.state.ContainersAfter(s.state.App(a.id), a.lastGrantedID) {
		key := s.state.Ask(granted.Ask).Spec.Key
		d := a.demands[key]
		c := &simulatedContainer{granted.ID, granted.Node, granted.Size, granted.Deadline, a, d, s.openContainer(Filter{a.Name, key, s.state.Node(granted.Node).Spec.Name}, now)}
		s.liveContainers[c.id], a.lastGrantedID = c, c.id
		a.updateDemand(d, now, func() { d.grantedCount++ })
		s.accumulateUsedTime(a)
		a.runningCount, a.used = a.runningCount+1, a.used.Add(c.size)
		a.hasStartedTasks = a.hasStartedTasks || d != a.masterDemand
		if a.Granted++; a.Granted == 1 {
			a.FirstWait = new(a.Wait)
		}
		if d == a.masterDemand {
			a.masterContainer = c
			s.markAppDirty(a)
		} else if d.runtime != nil && now+*d.runtime <= c.deadline {
			due, _ := s.completions.Get(now + *d.runtime)
			s.completions.Set(now+*d.runtime, append(due, c))
		}
	}
}

// stopContainer simulates the agent's report that c's task has exited. It does nothing if c has
// already ended.
func (s *simulation) stopContainer(c *simulatedContainer, outcome Metric) error {
	if s.liveContainers[c.id] == nil {
		return nil
	}
	exit := &spec.Exit{}
	if outcome != Completed {
		exit.Cause = spec.Exit_CAUSE_STOPPED
	}
	s.handleContainerEnded(c, outcome)
	return s.execute(&record.Command{Op: &record.Command_Exits{Exits: &record.Exits{Node: uint32(c.node), Exits: []*spec.TaskExit{
		{Task: &spec.TaskID{App: uint64(c.owner.id), Container: uint64(c.id), Number: 1}, Exit: exit},
	}}}})
}

// handleContainerEnded records the end of c, and has its master replace it if it was preempted or
// lost.
func (s *simulation) handleContainerEnded(c *simulatedContainer, outcome Metric) {
	a := c.owner
	delete(s.liveContainers, c.id)
	s.closeContainer(c.resultIndex, outcome, s.state.Now)
	s.accumulateUsedTime(a)
	a.runningCount, a.used = a.runningCount-1, a.used.Sub(c.size)
	s.observeRuntime(c)
	if a.masterContainer == c {
		a.masterContainer = nil
	}
	switch outcome {
	case Completed:
		a.Completed++
	case Preempted:
		a.Preempted++
	case Lost:
		a.Lost++
	case Expired:
		a.Expired++
	}
	if outcome == Preempted || outcome == Lost {
		a.updateDemand(c.demand, s.state.Now, func() { c.demand.replacementCount++ })
		s.markDemandUnsent(a, c.demand)
	}
	s.markAppDirty(a)
}

// recordAppEnded records that app a has ended in the state machine.
func (s *simulation) recordAppEnded(a *simulatedApp) {
	a.accumulateWaitTime(s.state.Now)
	a.End, a.State = new(Seconds(s.state.Now)), spec.AppState_APP_STATE_SUCCEEDED.Label()
	s.timeline.addLinef(a.Name, "ended")
}

// recordFinalAppState records app a's state and pending asks at the end of the scenario.
func (s *simulation) recordFinalAppState(a *simulatedApp) {
	if a.End != nil {
		return
	}
	a.accumulateWaitTime(s.state.Now)
	a.State = s.state.App(a.id).State.Label()
	for _, pending := range s.scheduler.ExplainPendingAsks(a.id) {
		a.Waiting = append(a.Waiting, PendingAsk{pending.Ask.Spec.Key, pending.Ask.Pending(), pending.Reason})
	}
}
