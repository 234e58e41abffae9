package pool

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A fixture connects a poolState to the real state machine. The test acts as the scheduler, the
// agents, the network and the clock, so it can interleave their steps in any order.
type fixture struct {
	t         *testing.T
	cluster   *fsm.State
	poolState *poolState
	options   Options
	events    []Event // every event since the current master attached

	session       int
	lastUpdateSeq uint64
	inFlight      []*spec.Update
	lastContainer fsm.ContainerID
	lastReportSeq uint64
	nextPlanTime  time.Time
}

const appID = 1

// newFixture returns a fixture with one admitted app, and one node with coresPerNode cores for each
// element of racks. The nodes are named n1, n2 and so on.
func newFixture(t *testing.T, options Options, coresPerNode int64, racks ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, cluster: fsm.New(), options: options}
	for i, rack := range racks {
		node := &spec.Node{Name: fmt.Sprint("n", i+1), Rack: rack, Capacity: &spec.Resources{Cpu: coresPerNode * 1000}}
		f.execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
	}
	f.execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: "ann"}}})
	f.execute(&record.Command{Op: &record.Command_Admit{Admit: &record.Admit{App: appID}}})
	f.attachNewMaster()
	return f
}

func (f *fixture) execute(command *record.Command) {
	f.t.Helper()
	_, err := f.cluster.Execute(command)
	require.NoError(f.t, err)
}

func (f *fixture) now() time.Time { return time.UnixMilli(1e12 + f.cluster.Now) }

// attachNewMaster replaces the master. The previous master's in-flight updates are lost.
func (f *fixture) attachNewMaster() {
	f.session++
	f.lastUpdateSeq, f.inFlight, f.lastContainer, f.lastReportSeq = 0, nil, 0, 0
	f.execute(&record.Command{Op: &record.Command_Attach{Attach: &record.Attach{App: appID, Session: strconv.Itoa(f.session)}}})
	inheritance := &api.Inheritance{}
	for ask := range f.cluster.AsksOf(f.cluster.App(appID)) {
		inheritance.Asks = append(inheritance.Asks, &api.AskInfo{
			Key: ask.Spec.Key, Total: ask.Total, Granted: ask.Granted, Resources: ask.Spec.Resources, Priority: ask.Spec.Priority,
		})
	}
	f.poolState = newPoolState(f.options)
	f.poolState.applyInitialSnapshot(inheritance, f.buildMessage(), f.now())
	f.events = f.poolState.takeEvents()
}

// buildMessage returns the message that the leader would send to the master now.
func (f *fixture) buildMessage() *api.MasterNews {
	app := f.cluster.App(appID)
	message := &api.MasterNews{NowMs: f.cluster.Now, State: app.State, Headroom: spec.NewResources(f.cluster.Capacity.SubClamped(app.Used))}
	for c := range f.cluster.ContainersAfter(app, f.lastContainer) {
		node := f.cluster.Node(c.Node).Spec
		grant := &api.Container{
			Id: uint64(c.ID), Key: f.cluster.Ask(c.Ask).Spec.Key, Node: node.Name, Rack: node.Rack,
			Resources: spec.NewResources(c.Size), Busy: c.Task != nil, Task: c.Task.GetName(), SinceMs: c.TaskChangedAt,
		}
		if c.HasPreemptionNotice() {
			grant.Notice = &spec.Notice{DeadlineMs: c.Termination.Deadline}
		}
		if c.Deadline != fsm.Never {
			grant.GrantedMs, grant.DeadlineMs, grant.HasTimeLimitNotice, grant.TaskCount = c.GrantedAt, c.Deadline, c.HasTimeLimitNotice(), c.TaskCount
		}
		message.Grants, f.lastContainer = append(message.Grants, grant), c.ID
	}
	for report := range app.ReportsAfter(f.lastReportSeq) {
		message.Reports, f.lastReportSeq = append(message.Reports, report), report.Seq
	}
	return message
}

func (f *fixture) receiveMessage() {
	f.poolState.applyMessage(f.buildMessage(), f.now())
	f.events = append(f.events, f.poolState.takeEvents()...)
}

// planUpdate has the master plan, and puts any resulting update in flight.
func (f *fixture) planUpdate() {
	var update *spec.Update
	update, f.nextPlanTime = f.poolState.planUpdate(f.now())
	f.events = append(f.events, f.poolState.takeEvents()...)
	if update.SizeVT() > 0 {
		f.lastUpdateSeq++
		update.Seq, update.Acknowledge = f.lastUpdateSeq, f.lastReportSeq
		f.inFlight = append(f.inFlight, update)
	}
}

// deliverUpdate applies the oldest in-flight update. If redeliver is true the update stays in
// flight, as it does after a failover.
func (f *fixture) deliverUpdate(redeliver bool) {
	if len(f.inFlight) > 0 {
		f.execute(&record.Command{Op: &record.Command_Update{Update: &record.Update{App: appID, Session: strconv.Itoa(f.session), Update: f.inFlight[0]}}})
		if !redeliver {
			f.inFlight = f.inFlight[1:]
		}
	}
}

// runRoundTrip has the master receive a message, plan, deliver all its updates, and receive the
// result.
func (f *fixture) runRoundTrip() {
	f.receiveMessage()
	f.planUpdate()
	for len(f.inFlight) > 0 {
		f.deliverUpdate(false)
	}
	f.receiveMessage()
}

// advanceTime advances the cluster's clock and then runs a round trip.
func (f *fixture) advanceTime(duration time.Duration) {
	f.cluster.Advance(f.cluster.Now + duration.Milliseconds())
	f.runRoundTrip()
}

func (f *fixture) getAsk(key string) *fsm.Ask { return f.cluster.AskByKey(f.cluster.App(appID), key) }

func (f *fixture) countPending(key string) int {
	if ask := f.getAsk(key); ask != nil {
		return int(ask.Pending())
	}
	return 0
}

// tryGrant grants one container for key if one is pending and fits on node, and reports whether it
// did.
func (f *fixture) tryGrant(key, node string) bool {
	if f.countPending(key) == 0 {
		return false
	}
	grant := &record.Grant{Ask: uint64(f.getAsk(key).ID), Nodes: []uint32{uint32(f.cluster.NodeByName(node).ID)}}
	_, err := f.cluster.Execute(&record.Command{Op: &record.Command_Grant{Grant: grant}})
	return err == nil
}

func (f *fixture) grantOnNodes(key string, nodes ...string) {
	f.t.Helper()
	for _, node := range nodes {
		require.True(f.t, f.tryGrant(key, node), "grant of %s on %s", key, node)
	}
}

// listLiveContainers returns the containers that have not ended, oldest first.
func (f *fixture) listLiveContainers() []fsm.Container {
	return slices.DeleteFunc(slices.Collect(f.cluster.ContainersAfter(f.cluster.App(appID), 0)), func(c fsm.Container) bool { return c.Ended })
}

// listRunningTasks returns the names of the tasks that are running and are not being stopped.
func (f *fixture) listRunningTasks() (names []string) {
	for _, c := range f.listLiveContainers() {
		if c.Task != nil && !c.Stopping() {
			names = append(names, c.Task.Name)
		}
	}
	return names
}

func (f *fixture) findContainer(taskName string) fsm.Container {
	f.t.Helper()
	i := slices.IndexFunc(f.listLiveContainers(), func(c fsm.Container) bool { return c.Task.GetName() == taskName })
	require.NotEqual(f.t, -1, i, "task %s is not running", taskName)
	return f.listLiveContainers()[i]
}

func (f *fixture) reportExit(c fsm.Container, exit *spec.Exit) {
	id := &spec.TaskID{App: appID, Container: uint64(c.ID), Number: c.TaskCount}
	f.execute(&record.Command{Op: &record.Command_Exits{Exits: &record.Exits{Node: uint32(c.Node), Exits: []*spec.TaskExit{{Task: id, Exit: exit}}}}})
}

// exitStoppingTasks reports an exit for every task that is being stopped, as the agents would.
func (f *fixture) exitStoppingTasks() {
	for _, c := range f.listLiveContainers() {
		if c.Stopping() {
			f.reportExit(c, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED})
		}
	}
}

func (f *fixture) setPreemptionNotice(c fsm.Container, grace time.Duration) {
	f.execute(&record.Command{Op: &record.Command_SetPreemptionNotice{SetPreemptionNotice: &record.SetPreemptionNotice{App: appID, Container: uint64(c.ID), ForApp: appID, DeadlineMs: f.cluster.Now + grace.Milliseconds()}}})
}

func (f *fixture) reclaimContainer(c fsm.Container, outcome spec.Outcome) {
	f.execute(&record.Command{Op: &record.Command_Reclaim{Reclaim: &record.Reclaim{App: appID, Container: uint64(c.ID), Outcome: outcome}}})
}

// rebootNode registers a node under a new incarnation, so that all its containers are lost.
func (f *fixture) rebootNode(name string) {
	node := f.cluster.NodeByName(name)
	f.execute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node.Spec, Incarnation: node.Incarnation + "+"}}})
}

func (f *fixture) filterEvents(kind Kind) []Event {
	return slices.DeleteFunc(slices.Clone(f.events), func(e Event) bool { return e.Kind != kind })
}

// newPool returns a Pool that shares the fixture's poolState. It has no master, so it does not
// support Next.
func (f *fixture) newPool() *Pool { return &Pool{state: f.poolState, cancelReceive: func() {}} }

func (f *fixture) defineGroup(ask *spec.Ask) *Group {
	f.t.Helper()
	g, err := f.newPool().Group(ask)
	require.NoError(f.t, err)
	return g
}

// queueTasks queues one task with KeepContainer set for each of names.
func (f *fixture) queueTasks(g *Group, names ...string) {
	f.t.Helper()
	for _, name := range names {
		require.NoError(f.t, g.Run(&spec.Task{Name: name, Command: []string{"true"}, KeepContainer: true}))
	}
}

func newCPUResources(coreCount int64) *spec.Resources { return &spec.Resources{Cpu: coreCount * 1000} }

var (
	successExit = &spec.Exit{}
	failureExit = &spec.Exit{Code: 1}
	workerTask  = &spec.Task{Name: "worker", Command: []string{"true"}}
)
