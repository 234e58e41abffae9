package scheduler

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestExplainPendingAsksReportsEachReason(t *testing.T) {
	const oneQueue = "queues: [{name: a}]"
	for _, test := range []struct {
		expected, queueFile string
		setUp               func(*testCluster) fsm.AppID // returns the app to explain
	}{
		{"root.a is at its maximum of 3 GiB", "queues: [{name: a, max: {memory: 3GiB}}]", func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", newSmallAsk(5))
		}},
		{"needs 1 cpu, 4 GiB, which is more than the maximum of 3 GiB in root.a", "queues: [{name: a, max: {memory: 3GiB}}]", func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(1, 4)})
		}},
		{"u1 is at the user_max of 2 cpu in root.a", "queues: [{name: a, user_max: {cpu: 2}}]", func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", newSmallAsk(5))
		}},
		{"fits none of 2 nodes: 2 lack cpu; u1 would exceed the user_share in root.a, and so goes after users with less", "queues: [{name: a, user_share: 10%}]", func(c *testCluster) fsm.AppID {
			defer c.submitAndPlan("u2", "a", newSmallAsk(9))
			app := c.submitAppAs("u1", &spec.App{Queue: "a"})
			c.setAsk(app, &spec.Ask{Key: "k", Total: 9, Resources: newResources(1, 1)})
			return app
		}},
		{"the app is queued: root.a runs its max_apps of 1", "queues: [{name: a, max_apps: 1}]", func(c *testCluster) fsm.AppID {
			c.submitApp("a")
			return c.submitAndPlan("u1", "a", newSmallAsk(1))
		}},
		{"the masters in root.a are at its max_master_share of 4 GiB", oneQueue, func(c *testCluster) fsm.AppID {
			app := &spec.App{Queue: "a", Master: &spec.Master{Resources: newResources(1, 3), Task: sleepTask}}
			c.submitAppAs("u1", app)
			return c.submitAppAs("u1", app)
		}},
		{"fits none of 2 nodes: 2 lack cpu", oneQueue, func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", newSmallAsk(9))
		}},
		{"fits none of 2 nodes, even if empty: 1 lacks memory, 1 lacks the label name=n0", oneQueue, func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(1, 5), Require: map[string]string{"name": "n0"}})
		}},
		{"is a gang of 2, and only 1 would fit, even if empty: 1 is too small beside the app's own master", oneQueue, func(c *testCluster) fsm.AppID {
			app := c.submitAppAs("u1", &spec.App{Queue: "a", Master: &spec.Master{Resources: newResources(0, 1), Task: sleepTask}})
			c.setAsk(app, &spec.Ask{Key: "k", Total: 2, Gang: true, Resources: newResources(1, 4)})
			c.plan()
			require.Zero(c, c.state.Root().ReservationCount, "a gang that can never fit must not reserve nodes")
			return app
		}},
		{"is a gang of 9, and only 8 would fit, even if empty", oneQueue, func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 9, Gang: true, Resources: newResources(1, 1)})
		}},
		{"holds n0 until containers there end; fits none of 2 nodes: 2 lack memory", oneQueue, func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", newSmallAsk(2))
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(1, 4)})
		}},
		{"waits for n1; will try the same racks in 3 s, and any node in 6 s", oneQueue, func(c *testCluster) fsm.AppID {
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 5, Resources: newResources(1, 1), Prefer: []string{"n1"}})
		}},
		{"fits none of 2 nodes: 2 lack cpu; the app is below its share, and may preempt in 30 s", "queues: [{name: a}, {name: b, preempt_after: 30s}]", func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", newSmallAsk(8))
			return c.submitAndPlan("u1", "b", newSmallAsk(1))
		}},
		{"fits none of 2 nodes: 2 lack cpu; the app is below its share, and may preempt in 1 s", "queues: [{name: a}, {name: b, preempt_after: 500ms}]", func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", newSmallAsk(8))
			defer c.runUntil(700, nil) // after preempt_after, but before the next review
			return c.submitAndPlan("u1", "b", newSmallAsk(1))
		}},
		{"root.a has only 1 cpu left under its maximum of 4 cpu; quota is held for it as containers end", "queues: [{name: a, max: {cpu: 4}}]", func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", newSmallAsk(3))
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(2, 2)})
		}},
		{"holds n0; 2 containers elsewhere are preempted in 9 s", "queues: [{name: a, max: 50%, preempt_after: 1s}]", func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", &spec.Ask{Total: 4, Resources: newResources(1, 1), Require: map[string]string{"name": "n1"}})
			defer c.runUntil(7000, nil)
			return c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(2, 2), Require: map[string]string{"name": "n0"}})
		}},
		{"holds n0; 2 containers there are preempted in 9 s", "queues: [{name: a}, {name: b, preempt_after: 1s}]", func(c *testCluster) fsm.AppID {
			c.submitAndPlan("u1", "a", newSmallAsk(8))
			defer c.runUntil(7000, nil)
			return c.submitAndPlan("u1", "b", &spec.Ask{Total: 1, Resources: newResources(2, 2)})
		}},
	} {
		t.Run(test.expected, func(t *testing.T) {
			c := newTwoNodeCluster(t, test.queueFile)
			app := test.setUp(c)
			c.plan()
			pending := New(c.state.Clone()).ExplainPendingAsks(app)
			require.Len(t, pending, 1)
			require.Equal(t, test.expected, pending[0].Reason)
		})
	}
}
