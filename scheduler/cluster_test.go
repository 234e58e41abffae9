package scheduler

import (
	"bytes"
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

var seedCountFlag = flag.Uint64("seeds", 60, "number of random seeds for each property test")

// runWithSeeds runs property on a new cluster for each of extraSeeds, and for each seed
// below the -seeds flag.
func runWithSeeds(t *testing.T, property func(*testCluster, fsmtest.CommandGenerator), extraSeeds ...uint64) {
	t.Helper()
	seeds := extraSeeds
	for seed := range *seedCountFlag {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { property(newTestCluster(t), fsmtest.New(seed)) })
	}
}

// A testCluster is a leader's state and scheduler, and a follower's state. The follower
// applies the commands one at a time, so a test can inspect it between two decisions.
type testCluster struct {
	*testing.T
	state     *fsm.State
	scheduler *Scheduler
	follower  *fsm.State
	// beforeDecision is called with the follower just before it applies each decision.
	beforeDecision func(*fsm.State, *record.Command)
}

func newTestCluster(t *testing.T) *testCluster {
	t.Helper()
	return newTestClusterAtVersion(t, fsm.MaxSupportedVersion)
}

func newTestClusterAtVersion(t *testing.T, version fsm.Version) *testCluster {
	t.Helper()
	c := &testCluster{T: t, state: fsm.NewAtVersion(version), follower: fsm.NewAtVersion(version), beforeDecision: func(*fsm.State, *record.Command) {}}
	c.scheduler = New(c.state)
	return c
}

// newTwoNodeCluster returns a cluster with the given queue file, and the nodes n0 and n1
// of 4 cpu and 4 GiB each.
func newTwoNodeCluster(t *testing.T, queueFile string) *testCluster {
	t.Helper()
	config, err := queuefile.Parse("test", []byte(queueFile))
	require.NoError(t, err)
	c := newTestCluster(t)
	c.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	c.addNode("n0", 4, 4)
	c.addNode("n1", 4, 4)
	return c
}

// execute executes an input command, which the state machine may reject.
func (c *testCluster) execute(command *record.Command) (fsm.Result, error) {
	result, err := c.state.Execute(command)
	if result.Changed {
		c.replicateCommand(command)
	}
	return result, err
}

// mustExecute executes an input command, and returns the ID of the object that it created.
func (c *testCluster) mustExecute(command *record.Command) uint64 {
	c.Helper()
	result, err := c.execute(command)
	require.NoError(c, err)
	return result.ID
}

func (c *testCluster) replicateCommand(command *record.Command) {
	data, err := command.MarshalVT()
	require.NoError(c, err)
	var decoded record.Command
	require.NoError(c, decoded.UnmarshalVT(data))
	c.follower.Advance(c.state.Now)
	_, err = c.follower.Execute(&decoded)
	require.NoError(c, err)
	c.follower.TakeChanges()
}

// plan makes and replicates all the decisions that are due.
func (c *testCluster) plan() []*record.Command {
	c.Helper()
	decisions, hasMore := c.scheduler.Plan(100_000)
	require.False(c, hasMore, "Plan did not finish; its last decisions were %v", decisions[max(0, len(decisions)-6):])
	c.follower.Advance(c.state.Now)
	for _, decision := range decisions {
		c.beforeDecision(c.follower, decision)
		c.replicateCommand(decision)
	}
	require.Greater(c, c.scheduler.NextPlanTime(), c.state.Now)
	return decisions
}

// simulateFailover replaces the leader with one that is restored from a snapshot.
func (c *testCluster) simulateFailover() {
	c.Helper()
	var snapshot bytes.Buffer
	require.NoError(c, c.state.Save(&snapshot))
	var err error
	c.state, err = fsm.Load(&snapshot)
	require.NoError(c, err)
	c.scheduler = New(c.state)
}

// runUntil advances the clock to end, and plans at each NextPlanTime. Tasks that are ordered
// to stop exit at once. afterPlan, if not nil, runs after each plan and reports whether
// it changed the state.
func (c *testCluster) runUntil(end fsm.Time, afterPlan func() bool) (decisions []*record.Command) {
	c.Helper()
	for {
		decisions = append(decisions, c.plan()...)
		exits := fsmtest.NewStoppedExitCommands(c.state)
		for _, command := range exits {
			c.mustExecute(command)
		}
		if afterPlan != nil && afterPlan() || exits != nil {
			continue
		}
		if c.state.Now >= end {
			return decisions
		}
		c.state.Advance(min(c.scheduler.NextPlanTime(), end))
	}
}

// configureQueues installs the default configuration with queues added to it.
func (c *testCluster) configureQueues(queues ...*spec.Queue) {
	c.Helper()
	config := spec.DefaultConfig()
	config.Queues = append(config.Queues, queues...)
	c.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config, Version: c.state.ConfigVersion}}})
}

// addNode registers a node that has the label name=NAME.
func (c *testCluster) addNode(name string, cpu, gib int64) {
	c.Helper()
	node := &spec.Node{Name: name, Labels: map[string]string{"name": name}, Capacity: newResources(cpu, gib)}
	c.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: node}}})
}

func (c *testCluster) submitApp(queuePath string) fsm.AppID {
	return c.submitAppAs("u1", &spec.App{Queue: queuePath})
}

func (c *testCluster) submitAppAs(user string, app *spec.App) fsm.AppID {
	c.Helper()
	return fsm.AppID(c.mustExecute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: app, User: user}}}))
}

// setAsk adds or updates an ask of app. Each of its containers runs sleepTask.
func (c *testCluster) setAsk(app fsm.AppID, ask *spec.Ask) {
	c.Helper()
	if ask.Resources != nil {
		ask.Task = sleepTask
	}
	c.mustExecute(fsmtest.NewUpdateCommand(c.state.App(app), &spec.Update{Asks: []*spec.Ask{ask}}))
}

// submitAndPlan submits an app that has ask under the key "k", and plans.
func (c *testCluster) submitAndPlan(user, queuePath string, ask *spec.Ask) fsm.AppID {
	app := c.submitAppAs(user, &spec.App{Queue: queuePath})
	ask.Key = "k"
	c.setAsk(app, ask)
	c.plan()
	return app
}

var sleepTask = &spec.Task{Command: []string{"sleep"}}

func newResources(cpu, gib int64) *spec.Resources {
	return &spec.Resources{Cpu: 1000 * cpu, Memory: gib * fsmtest.GiB}
}

// newSmallAsk returns an ask for total containers of 1 cpu and 1 GiB.
func newSmallAsk(total uint64) *spec.Ask {
	return &spec.Ask{Total: total, Resources: newResources(1, 1)}
}
