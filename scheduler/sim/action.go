package sim

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

// An action returns an error only if the scenario is invalid, as with an unknown name. A rejection
// by the queue configuration is a simulation result, and is recorded in the timeline.

func (e Submit) apply(s *simulation) error {
	user := admission.User{Name: cmp.Or(e.User, DefaultUser), Groups: e.Groups}
	if e.App == "" || s.appsByName[e.App] != nil {
		return fmt.Errorf("app name %q is empty or already in use; each app must have a unique name", e.App)
	}
	a := &simulatedApp{App: &App{Name: e.App, User: user.Name, Submitted: Seconds(s.state.Now), Waiting: []PendingAsk{}}, demands: map[string]*demand{}}
	s.appsByName[a.Name], s.apps, s.result.Apps = a, append(s.apps, a), append(s.result.Apps, a.App)

	leaf, err := admission.ResolveQueue(s.state, user, e.Queue)
	if err != nil {
		if commandErr, ok := errors.AsType[*fsm.CommandError](err); !ok || commandErr.Kind != fsm.PermissionDenied {
			if err = s.translateQueueError(e.Queue, err); s.result.Log == nil {
				return err
			}
		}
		a.State, a.End, a.Refusal = "refused", new(a.Submitted), err.Error()
		s.timeline.addLinef(a.Name, "refused: %v", err)
		return nil
	}
	appSpec := &spec.App{Name: e.App, Queue: leaf.Path, Priority: e.Priority}
	if e.Master != nil {
		appSpec.Master = &spec.Master{Resources: e.Master, Task: placeholderTask, MaxAttempts: math.MaxUint32}
		a.masterDemand = new(demand)
		a.demands[spec.MasterKey] = a.masterDemand
		a.updateDemand(a.masterDemand, s.state.Now, func() { a.masterDemand.requestedCount = 1 })
	}
	result, err := s.state.Execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: appSpec, User: user.Name}}})
	a.id, a.Queue = fsm.AppID(result.ID), leaf.Path
	s.appsByID[a.id] = a
	s.timeline.addLinef(a.Name, "submitted to %s by %s", a.Queue, a.User)
	return err
}

// translateQueueError replaces an error whose suggested fix applies only to a real cluster.
func (s *simulation) translateQueueError(path string, err error) error {
	switch {
	case path == "":
		return errors.New("the app specifies no queue, no placement rule matches it, and there is no queue named default")
	case s.state.QueueByPath(path) == nil:
		return fmt.Errorf("unknown queue %.300q; specify its full path, such as prod.etl", path)
	}
	return err
}

func (s *simulation) findApp(name string) (*simulatedApp, error) {
	if a := s.appsByName[name]; a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("unknown app %.80q: no event before this one submits it", name)
}

func (e Ask) apply(s *simulation) error {
	a, err := s.findApp(e.App)
	if err = cmp.Or(err, e.Spec.Check()); err != nil {
		return err
	}
	s.remainingAskCounts[a.Name]--
	key, d := e.Spec.Key, a.demands[e.Spec.Key]
	switch {
	case d != nil && d == a.masterDemand:
		return fmt.Errorf("ask key %q is reserved for the app's master; choose another key", key)
	case e.Spec.Resources == nil && d == nil:
		return fmt.Errorf("ask %q is new, so it must specify resources", key)
	case d == nil:
		d = new(demand)
		a.demands[key] = d
	}
	if e.Spec.Resources != nil {
		d.spec, d.runtime = e.Spec, e.Runtime
	}
	if e.Spec.Total > 0 && (a.End == nil || a.Refusal != "") {
		a.recordTaskRequest(d)
	}
	if a.End != nil {
		s.timeline.addLinef(a.Name, "%s: not asked for, because the app has ended", key)
		return nil
	}
	a.updateDemand(d, s.state.Now, func() { d.requestedCount = int64(e.Spec.Total) })
	if d.spec.Gang && d.pendingCount() > spec.MaxGangSize {
		return fmt.Errorf("ask %q is a gang of %d, and the limit is %d", key, d.pendingCount(), spec.MaxGangSize)
	}
	s.timeline.addLinef(a.Name, "%s: asks for a total of %d, of %s each", key, d.requestedCount, d.spec.Resources.Vector())
	s.markDemandUnsent(a, d)
	// Send the ask now, so that asks reach the state in event order.
	return s.runMasters()
}

func (e Finish) apply(s *simulation) error {
	a, err := s.findApp(e.App)
	if err != nil || a.End != nil {
		return err
	}
	err = s.execute(&record.Command{Op: &record.Command_End{End: &record.End{App: uint64(a.id), State: spec.AppState_APP_STATE_SUCCEEDED}}})
	for _, c := range slices.Collect(s.state.ContainersAfter(s.state.App(a.id), 0)) {
		if !c.Ended {
			err = cmp.Or(err, s.stopContainer(s.liveContainers[c.ID], Released))
		}
	}
	s.recordAppEnded(a)
	return cmp.Or(err, s.execute(&record.Command{Op: &record.Command_CleanUpApp{CleanUpApp: &record.CleanUpApp{App: uint64(a.id)}}}))
}

func (e Move) apply(s *simulation) error {
	a, err := s.findApp(e.App)
	if err != nil {
		return err
	}
	leaf, err := s.state.FindLeaf(e.Queue)
	if err != nil {
		return s.translateQueueError(e.Queue, err)
	}
	if a.End != nil {
		s.timeline.addLinef(a.Name, "not moved, because it has ended")
		return nil
	}
	if err := admission.CheckMove(s.state, s.state.App(a.id), leaf); err != nil {
		s.timeline.addLinef(a.Name, "not moved: %v", err)
		return nil
	}
	s.accumulateUsedTime(a)
	a.Queue = leaf.Path
	s.timeline.addLinef(a.Name, "moved to %s", a.Queue)
	return s.execute(&record.Command{Op: &record.Command_Move{Move: &record.Move{App: uint64(a.id), Queue: leaf.Path}}})
}

func (e AddNode) apply(s *simulation) error {
	if node := s.state.NodeByName(e.Node.GetName()); node != nil && node.State != spec.NodeState_NODE_STATE_LOST {
		return fmt.Errorf("there is already a node named %s", e.Node.Name)
	}
	result, err := s.state.Execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: e.Node}}})
	if err != nil {
		return err
	}
	s.timeline.addNodeLine(Filter{Node: e.Node.Name}, fmt.Sprintf("added with %s:", e.Node.Capacity.Vector()))
	// A restored node would otherwise keep the size from its last resize.
	return s.resizeNode(fsm.NodeID(result.ID), e.Node.Capacity)
}

func (s *simulation) findNode(name string) (*fsm.Node, error) {
	if node := s.state.NodeByName(name); node != nil {
		return node, nil
	}
	return nil, fmt.Errorf("unknown node %.80q: neither nodes nor an earlier event adds it", name)
}

func (e Resize) apply(s *simulation) error {
	node, err := s.findNode(e.Node)
	if err != nil {
		return err
	}
	s.timeline.addNodeLine(Filter{Node: e.Node}, fmt.Sprintf("resized to %s:", e.Resources.Vector()))
	return s.resizeNode(node.ID, e.Resources)
}

func (s *simulation) resizeNode(node fsm.NodeID, size *spec.Resources) error {
	return s.execute(&record.Command{Op: &record.Command_Resize{Resize: &record.Resize{Node: uint32(node), Capacity: size}}})
}

func (e LoseNode) apply(s *simulation) error {
	node, err := s.findNode(e.Node)
	if err != nil {
		return err
	}
	s.timeline.addNodeLine(Filter{Node: e.Node}, "lost:")
	for _, slot := range node.Slots {
		s.handleContainerEnded(s.liveContainers[slot.Container], Lost)
	}
	return s.execute(&record.Command{Op: &record.Command_SetNodeState{SetNodeState: &record.SetNodeState{
		Node: uint32(node.ID), State: spec.NodeState_NODE_STATE_LOST,
	}}})
}

func (e Configure) apply(s *simulation) error {
	s.timeline.addLinef("", "the configuration is replaced")
	return s.configure(e.Config)
}

func (s *simulation) configure(config *spec.Config) error {
	return s.execute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: s.state.ConfigVersion}}})
}

func (Failover) apply(s *simulation) error {
	var snapshot bytes.Buffer
	if err := s.state.Save(&snapshot); err != nil {
		return err
	}
	state, err := fsm.Load(&snapshot)
	if err != nil {
		return err
	}
	s.state, s.scheduler = state, scheduler.New(state)
	s.timeline.addLinef("", "failover: a new leader starts from a snapshot")
	return nil
}
