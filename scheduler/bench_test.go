package scheduler

import (
	"context"
	"fmt"
	"runtime/pprof"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// newOversubscribedCluster returns a full cluster of 5,000 nodes, on which 1,000 apps
// in 100 queues with preempt_after have 100,000 waiting asks.
func newOversubscribedCluster(b *testing.B) (*fsm.State, *Scheduler) {
	b.Helper()
	state := fsm.New()
	mustExecute := func(command *record.Command) uint64 {
		result, err := state.Execute(command)
		require.NoError(b, err)
		return result.ID
	}
	config := spec.DefaultConfig()
	for i := range 100 {
		config.Queues = append(config.Queues, &spec.Queue{Name: fmt.Sprint("q", i), PreemptAfterMs: new(int64(0))})
	}
	mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	for i := range 5000 {
		mustExecute(&record.Command{Op: &record.Command_Register{Register: &record.Register{Node: &spec.Node{Name: fmt.Sprint(i), Capacity: newResources(32, 128)}}}})
	}
	for i := range 1000 {
		id := mustExecute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: fmt.Sprint("q", i%100)}}}})
		update := &spec.Update{}
		for key := range int64(100) {
			update.Asks = append(update.Asks, &spec.Ask{Key: fmt.Sprint(key), Total: 1000, Resources: newResources(1+(key+int64(i))%3, 4), Task: sleepTask})
		}
		mustExecute(fsmtest.NewUpdateCommand(state.App(fsm.AppID(id)), update))
	}
	s := New(state)
	s.Plan(1 << 30)
	return state, s
}

func BenchmarkOversubscribedCluster(b *testing.B) {
	state, s := newOversubscribedCluster(b)
	advanceOneSecond := func() {
		state.Advance(state.Now + 1000)
		for _, command := range fsmtest.NewStoppedExitCommands(state) {
			_, _ = state.Execute(command)
		}
		s.Plan(1 << 30)
	}
	for range 60 {
		advanceOneSecond()
	}
	var replacedCount int
	replaceContainer := func() {
		replacedCount++
		node := state.Node(fsm.NodeID(1 + replacedCount%5000))
		_, _ = state.Execute(fsmtest.NewExitCommand(node, node.Slots[0], &spec.Exit{}))
		s.Plan(1 << 30)
	}
	for _, scenario := range []struct {
		name string
		run  func()
	}{
		{"review without changes", advanceOneSecond},
		{"replace one container", replaceContainer},
		{"review after a change", func() { replaceContainer(); advanceOneSecond() }},
		{"build the index", func() { New(state.Clone()).Plan(1) }},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			for b.Loop() {
				scenario.run()
			}
		})
	}
}

// BenchmarkChurn reports metrics for Plan alone, which has the label "in=plan" in a
// profile. Each iteration is 2,500 exits, so 100 iterations include five reviews.
func BenchmarkChurn(b *testing.B) {
	for _, nodeCount := range []int{5000, 50_000} {
		for _, variant := range []struct {
			name string
			churnWorkload
		}{
			{"plain", churnWorkload{nodeCount: nodeCount}},
			{"limits", churnWorkload{nodeCount: nodeCount, hasLimits: true}},
			{"preemption", churnWorkload{nodeCount: nodeCount, hasPreemption: true}},
			{"placement", churnWorkload{nodeCount: nodeCount, hasPlacement: true}},
			{"mixed", churnWorkload{nodeCount: nodeCount, isMixed: true}},
		} {
			b.Run(fmt.Sprintf("nodes=%d/%s", nodeCount, variant.name), func(b *testing.B) { runChurnBenchmark(b, variant.churnWorkload) })
		}
	}
}

func runChurnBenchmark(b *testing.B, w churnWorkload) {
	b.Helper()
	const exitsPerStep = 2500
	c := newChurnCluster(b, w)
	s := New(c.state)
	c.plan = func() ([]*record.Command, bool) { return s.Plan(planBudget) }
	c.fillCluster()
	for range 40 + w.nodeCount/500 {
		c.runStep(exitsPerStep)
	}
	var totalDuration, maxDuration time.Duration
	var decisionCount int
	c.plan = func() (decisions []*record.Command, hasMore bool) {
		start := time.Now()
		pprof.Do(b.Context(), pprof.Labels("in", "plan"), func(context.Context) { decisions, hasMore = s.Plan(planBudget) })
		elapsed := time.Since(start)
		totalDuration, maxDuration, decisionCount = totalDuration+elapsed, max(maxDuration, elapsed), decisionCount+len(decisions)
		return decisions, hasMore
	}
	grantedBefore := c.state.Root().Counters.Granted
	for b.Loop() {
		c.runStep(exitsPerStep)
	}
	grantCount := float64(c.state.Root().Counters.Granted - grantedBefore)
	b.ReportMetric(float64(totalDuration.Nanoseconds())/grantCount, "ns/grant")
	b.ReportMetric(float64(decisionCount)/grantCount, "decisions/grant")
	b.ReportMetric(grantCount/float64(b.N), "grants/op")
	b.ReportMetric(maxDuration.Seconds()*1000, "longest-ms")

	reportPlanTime := func(unit string, change func()) {
		totalDuration = 0
		change()
		b.ReportMetric(totalDuration.Seconds()*1000, unit)
	}
	c.runStep(0)
	reportPlanTime("one-exit-ms", func() { c.runStep(1) })
	reportPlanTime("join-ms", func() { c.addNode(w.nodeCount); c.runStep(0) })
}
