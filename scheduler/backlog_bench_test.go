package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/fsmtest"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A backlogCluster has nodes of 32 cpu and one leaf queue, in which a backlog of asks waits
// behind reservations or quota holds.
type backlogCluster struct {
	churnCluster
	scheduler   *Scheduler
	longestPlan time.Duration
}

func newBacklogCluster(tb testing.TB, nodeCount int, leaf *spec.Queue) *backlogCluster {
	tb.Helper()
	c := &backlogCluster{TB: tb, state: fsm.New()}
	c.scheduler, leaf.Name = New(c.state), "q"
	config := &spec.Config{Settings: spec.DefaultConfig().Settings, Queues: []*spec.Queue{leaf}}
	c.mustExecute(&record.Command{Op: &record.Command_Configure{Configure: &record.Configure{Config: config}}})
	for i := range nodeCount {
		c.addNode(i)
	}
	return c
}

// A backlogJob describes apps that have one ask each. The time limits of successive apps
// are 1 s apart, from timeLimit upward.
type backlogJob struct {
	appCount  int
	total     uint64
	cpu       int64
	isGang    bool
	timeLimit time.Duration
}

// submitJobs submits the apps of job, as 1,000 users in turn, and plans.
func (c *backlogCluster) submitJobs(job backlogJob) {
	for i := range job.appCount {
		id := c.mustExecute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "q"}, User: fmt.Sprint("u", i%1000)}}})
		ask := &spec.Ask{
			Key: "k", Total: job.total, Gang: job.isGang, Resources: newResources(job.cpu, 1), Task: sleepTask,
			TimeLimitMs: job.timeLimit.Milliseconds() + 1000*int64(i),
		}
		c.mustExecute(fsmtest.NewUpdateCommand(c.state.App(fsm.AppID(id)), &spec.Update{Asks: []*spec.Ask{ask}}))
	}
	c.planUntilIdle()
}

func (c *backlogCluster) planUntilIdle() {
	c.state.Advance(c.state.Now + 1)
	for hasMore := true; hasMore; {
		start := time.Now()
		_, hasMore = c.scheduler.Plan(planBudget)
		c.longestPlan = max(c.longestPlan, time.Since(start))
	}
}

// BenchmarkBacklog reports the time to plan after one container exits, and the time to
// submit and plan the backlog, with the longest call to Plan.
func BenchmarkBacklog(b *testing.B) {
	const nodeCount, day = 5000, 24 * time.Hour
	newCPUQuota := func(cpu int64) *spec.Quota { return &spec.Quota{Amounts: map[string]int64{"cpu": 1000 * cpu}} }
	partialFill := backlogJob{appCount: nodeCount, total: 1, cpu: 24, timeLimit: 2 * time.Hour}
	longJobs := backlogJob{appCount: 10_000, total: 1, cpu: 2, timeLimit: day}
	shortJobs := backlogJob{appCount: 1000, total: 1, cpu: 1, timeLimit: 10 * time.Minute}
	for _, scenario := range []struct {
		name    string
		leaf    *spec.Queue
		fill    backlogJob
		backlog []backlogJob
	}{
		{"reservations", &spec.Queue{}, partialFill, []backlogJob{{appCount: nodeCount, total: 1, cpu: 32, timeLimit: 4 * time.Hour}, longJobs, shortJobs}},
		{"gangs", &spec.Queue{}, partialFill, []backlogJob{
			{appCount: 2000, total: 8, cpu: 32, isGang: true, timeLimit: 4 * time.Hour},
			{appCount: 2000, total: 8, cpu: 4, isGang: true, timeLimit: day},
			shortJobs,
		}},
		{"unreserved gangs", &spec.Queue{}, partialFill, []backlogJob{{appCount: 2000, total: 7, cpu: 32, isGang: true, timeLimit: 4 * time.Hour}}},
		{"large gang", &spec.Queue{}, partialFill, []backlogJob{{appCount: 5, total: 1000, cpu: 32, isGang: true, timeLimit: 4 * time.Hour}, longJobs, shortJobs}},
		{"max", &spec.Queue{Max: newCPUQuota(51_000)}, backlogJob{appCount: 1000, total: 50, cpu: 1, timeLimit: 2 * time.Hour}, []backlogJob{
			{appCount: 1, total: 100, cpu: 32, isGang: true, timeLimit: 4 * time.Hour}, longJobs, shortJobs,
		}},
		{"user_max", &spec.Queue{UserMax: newCPUQuota(54)}, backlogJob{appCount: 1000, total: 50, cpu: 1, timeLimit: 2 * time.Hour}, []backlogJob{
			{appCount: 1000, total: 1, cpu: 32, timeLimit: 4 * time.Hour}, longJobs, shortJobs,
		}},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			c := newBacklogCluster(b, nodeCount, scenario.leaf)
			c.submitJobs(scenario.fill)
			start := time.Now()
			for _, job := range scenario.backlog {
				c.submitJobs(job)
			}
			backlogDuration := time.Since(start)
			for i := 0; b.Loop(); i++ {
				if node := c.state.Node(fsm.NodeID(1 + i%nodeCount)); len(node.Slots) > 0 {
					c.mustExecute(fsmtest.NewExitCommand(node, node.Slots[0], &spec.Exit{}))
				}
				c.planUntilIdle()
			}
			b.ReportMetric(backlogDuration.Seconds()*1000, "backlog-ms")
			b.ReportMetric(c.longestPlan.Seconds()*1000, "longest-ms")
			b.ReportMetric(float64(c.state.Root().Counters.Granted), "grants")
		})
	}
}
