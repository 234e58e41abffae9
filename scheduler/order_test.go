package scheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A jobShape submits jobs that each occupy the whole cluster of newTwoNodeCluster, or so
// much of it that no second job can run.
type jobShape func(c *testCluster, user, queuePath string, jobCount int)

func newOneAppPerJobShape(ask *spec.Ask) jobShape {
	return func(c *testCluster, user, queuePath string, jobCount int) {
		for range jobCount {
			c.setAsk(c.submitAppAs(user, &spec.App{Queue: queuePath}), ask.CloneVT())
		}
	}
}

var (
	onNode0        = map[string]string{"name": "n0"}
	wholeNodeShape = newOneAppPerJobShape(&spec.Ask{Key: "k", Total: 1, Resources: newResources(4, 4), Require: onNode0})
	jobShapes      = map[string]jobShape{
		"one app": func(c *testCluster, user, queuePath string, jobCount int) {
			c.setAsk(c.submitAppAs(user, &spec.App{Queue: queuePath}), &spec.Ask{Key: "k", Total: uint64(jobCount), Resources: newResources(4, 4), Require: onNode0})
		},
		"one app per job": wholeNodeShape,
		"gangs":           newOneAppPerJobShape(&spec.Ask{Key: "k", Total: 2, Gang: true, Resources: newResources(4, 4)}),
	}
	// These leave a remainder, so the next job holds a reservation.
	reservingJobShapes = map[string]jobShape{
		"reservations":      newOneAppPerJobShape(&spec.Ask{Key: "k", Total: 1, Resources: newResources(3, 3), Require: onNode0}),
		"gang reservations": newOneAppPerJobShape(&spec.Ask{Key: "k", Total: 2, Gang: true, Resources: newResources(3, 3)}),
	}
)

// runJobs runs jobCount jobs of one minute each, and returns their users in order. It ends
// each app that has nothing more pending.
func (c *testCluster) runJobs(jobCount int) (users string) {
	c.Helper()
	for range jobCount {
		c.planAndCompareWithNewLeader()
		app := c.state.NodeByName("n0").Slots[0].App
		users += c.state.App(app).User
		c.state.Advance(c.state.Now + 60_000)
		c.planAndCompareWithNewLeader()
		for _, node := range slices.Collect(c.state.Nodes()) {
			for _, slot := range slices.Clone(node.Slots) {
				c.mustExecute(fsmtest.NewExitCommand(node, slot, &spec.Exit{}))
			}
		}
		if c.state.AskByKey(c.state.App(app), "k").Pending() == 0 {
			c.killApp(app)
		}
	}
	return users
}

// A turnTest has the users a, b and so on. Each submits to the corresponding queue path.
type turnTest struct {
	queueFile         string
	queuePaths        []string
	expectedJobCounts []int // out of 24
}

func (test turnTest) run(t *testing.T, shapes map[string]jobShape, tolerance float64) {
	t.Helper()
	for name, submitJobs := range shapes {
		t.Run(test.queueFile+"/"+name, func(t *testing.T) {
			c := newTwoNodeCluster(t, test.queueFile)
			for i, queuePath := range test.queuePaths {
				submitJobs(c, string(rune('a'+i)), queuePath, 24)
			}
			users := c.runJobs(24)
			for i, expected := range test.expectedJobCounts {
				require.InDelta(t, expected, strings.Count(users, string(rune('a'+i))), tolerance, users)
			}
		})
	}
}

func TestEqualQueuesAndUsersTakeTurns(t *testing.T) {
	for _, test := range []turnTest{
		{"queues: [{name: a}, {name: b}, {name: c}]", []string{"a", "b", "c"}, []int{8, 8, 8}},
		{"queues: [{name: a, guaranteed: 50%}, {name: b, guaranteed: 50%}]", []string{"a", "b"}, []int{12, 12}},
		{"queues: [{name: a, weight: 0}, {name: b, weight: 0}]", []string{"a", "b"}, []int{12, 12}},
		{"queues: [{name: p, queues: [{name: a}, {name: b}]}, {name: c}]", []string{"p.a", "p.b", "c"}, []int{6, 6, 12}},
		{"queues: [{name: q}]", []string{"q", "q", "q"}, []int{8, 8, 8}},
		{"queues: [{name: q, user_share: 25%}]", []string{"q", "q"}, []int{12, 12}},
		{"queues: [{name: q, order: fifo}]", []string{"q", "q"}, []int{24, 0}},
	} {
		test.run(t, jobShapes, 0)
		test.run(t, reservingJobShapes, 1)
	}
}

func TestTurnsFollowWeightsAndGuarantees(t *testing.T) {
	for _, queueFile := range []string{
		"queues: [{name: a}, {name: b, weight: 3}]",
		"queues: [{name: a, guaranteed: 25%}, {name: b, guaranteed: 75%}]",
		"queues: [{name: a, guaranteed: 10%}, {name: b, guaranteed: 10%, weight: 3}]",
	} {
		turnTest{queueFile, []string{"a", "b"}, []int{6, 18}}.run(t, jobShapes, 0)
	}
}

func TestNewUserGoesFirstUntilRecentUsageIsLevel(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: q}]")
	wholeNodeShape(c, "a", "q", 4)
	require.Equal(t, "aaaa", c.runJobs(4))
	c.simulateFailover() // user a has no app now, and keeps its history
	wholeNodeShape(c, "a", "q", 10)
	wholeNodeShape(c, "b", "q", 10)
	require.Equal(t, "bbbbabab", c.runJobs(8))
}

func TestRecentUsageDoesNotOverridePriorityOrReorderOneUsersApps(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: q}]")
	wholeNodeShape(c, "b", "q", 1)
	var apps []fsm.AppID
	for range 3 {
		apps = append(apps, c.submitAppAs("a", &spec.App{Queue: "q", Priority: 1}))
		c.setAsk(apps[len(apps)-1], &spec.Ask{Key: "k", Total: 1, Resources: newResources(4, 4), Require: onNode0})
	}
	for _, app := range apps {
		c.runJobs(1)
		require.True(t, c.state.App(app).Done())
	}
}

// The first move adds the running job of user a to its recent usage. The second leaves no
// changed app in that queue.
func TestAppThatMovesThroughQueueUpdatesItsOrder(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: q}, {name: other}]")
	c.submitAndPlan("a", "q", &spec.Ask{Total: 1, Resources: newResources(4, 4)})
	movedApp := c.submitAppAs("a", &spec.App{Queue: "other"})
	c.submitAndPlan("c", "other", &spec.Ask{Total: 1, Resources: newResources(4, 4)})
	c.submitAndPlan("a", "q", &spec.Ask{Total: 1, Resources: newResources(4, 4)})
	expectedApp := c.submitAndPlan("b", "q", &spec.Ask{Total: 1, Resources: newResources(4, 4)})
	c.state.Advance(60_000)
	for _, queuePath := range []string{"q", "other"} {
		c.mustExecute(&record.Command{Op: &record.Command_Move{Move: &record.Move{App: uint64(movedApp), Queue: queuePath}}})
	}
	c.addNode("n2", 4, 4)
	c.planAndCompareWithNewLeader()
	require.Equal(t, 1, c.state.App(expectedApp).ContainerCount)
}
