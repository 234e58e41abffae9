package scheduler

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func TestNoticeExpirySelectsNoNewVictims(t *testing.T) {
	c := newTestCluster(t)
	c.configureQueues(&spec.Queue{Name: "urgent", PreemptAfterMs: new(int64(0))})
	c.addNode("n", 8, 8)
	c.submitAndPlan("u1", "default", newSmallAsk(8))
	planAt := func(now fsm.Time) (noticeCount, reclaimCount int) {
		c.state.Advance(now)
		for _, decision := range c.plan() {
			if decision.GetSetPreemptionNotice() != nil {
				noticeCount++
			} else if decision.GetReclaim() != nil {
				reclaimCount++
			}
		}
		return noticeCount, reclaimCount
	}
	submitUrgentApp := func() { c.setAsk(c.submitApp("urgent"), &spec.Ask{Key: "k", Total: 1, Resources: newResources(1, 1)}) }

	submitUrgentApp()
	noticeCount, _ := planAt(1500) // a late review, so that the notice expires between two reviews
	require.Equal(t, 1, noticeCount)
	planAt(16_000)
	submitUrgentApp()
	noticeCount, reclaimCount := planAt(16_500)
	require.Zero(t, noticeCount)
	require.Equal(t, 1, reclaimCount)
	noticeCount, _ = planAt(17_000)
	require.Equal(t, 1, noticeCount)
}

func TestPreemptionFetchesContainersOnlyOnComparedNodes(t *testing.T) {
	const nodeCount = 3 * extraNodesCompared
	c := newTestCluster(t)
	c.configureQueues(&spec.Queue{Name: "urgent", PreemptAfterMs: new(int64(0))})
	for i := range nodeCount {
		c.addNode(fmt.Sprint("n", i), 4, 4)
	}
	c.submitAndPlan("u1", "default", newSmallAsk(4*nodeCount))
	c.submitAndPlan("u1", "urgent", newSmallAsk(1))
	c.runUntil(1000, nil)
	require.Len(t, c.scheduler.nodes.withTerminating, 1)

	c.state.Advance(2000)
	c.submitAndPlan("u1", "urgent", newSmallAsk(1))
	for node := range c.state.Nodes() {
		wasCompared := node.ID <= fsm.NodeID(1+extraNodesCompared)
		wasFetched := c.scheduler.preemptor.victimIndex.victimsByNode[node.ID] != nil
		require.Equal(t, wasCompared, wasFetched, node.Spec.Name)
	}
}

func TestLossOfCapacityPreemptsNothingElsewhere(t *testing.T) {
	gpuNode := &spec.Node{Name: "gpu0", Labels: map[string]string{"name": "gpu0"}, Capacity: &spec.Resources{Cpu: 1000, Memory: fsmtest.GiB, Named: map[string]int64{"gpu": 4}}}
	for name, command := range map[string]*record.Command{
		"unhealthy": {Op: &record.Command_Register{Register: &record.Register{Node: gpuNode, Status: spec.NewNodeStatus("disk full", nil)}}},
		"draining":  {Op: &record.Command_Drain{Drain: &record.Drain{Node: 3, GraceMs: new(int64(600_000))}}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTwoNodeCluster(t, "queues: [{name: a, preempt_after: 1s}, {name: b, preempt_after: 1s}]")
			c.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: gpuNode}}})
			spareNode := &spec.Node{Name: "gpu1", Capacity: &spec.Resources{Cpu: 1, Memory: 1, Named: map[string]int64{"gpu": 5}}}
			c.mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: spareNode}}})
			// Without gpu0, the dominant share of a would rise from 5/9 of the cpu to 4/5 of the gpus.
			a := c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: gpuNode.Capacity})
			c.setAsk(a, &spec.Ask{Key: "small", Total: 4, Resources: newResources(1, 1)})
			c.plan()
			c.submitAndPlan("u1", "b", newSmallAsk(100))
			c.runUntil(30_000, nil)
			c.mustExecute(command)
			require.False(t, c.state.Node(3).CountsTowardCapacity())
			c.runUntil(60_000, nil)
			require.Zero(t, c.state.Root().Counters.Preempted)
		})
	}
}

// Queue b may lose 2 cpu. Its smallest containers use that up without freeing enough memory.
func TestGuaranteeBacktracksFromTheSmallestVictims(t *testing.T) {
	c := newTwoNodeCluster(t, "queues: [{name: a, guaranteed: {memory: 3GiB}, preempt_after: 0s}, {name: b, guaranteed: {cpu: 2}}]")
	onFirstNode := map[string]string{"name": "n0"}
	c.submitAndPlan("u1", "b", &spec.Ask{Total: 2, Resources: &spec.Resources{Cpu: 1000, Memory: fsmtest.GiB / 2}, Require: onFirstNode})
	large := c.submitAndPlan("u1", "b", &spec.Ask{Total: 2, Resources: &spec.Resources{Cpu: 1000, Memory: 3 * fsmtest.GiB / 2}, Require: onFirstNode})
	owed := c.submitAndPlan("u1", "a", &spec.Ask{Total: 1, Resources: newResources(1, 3), Require: onFirstNode})
	c.runUntil(30_000, nil)
	require.Equal(t, 1, c.state.App(owed).ContainerCount)
	require.Zero(t, c.state.App(large).ContainerCount)
}
