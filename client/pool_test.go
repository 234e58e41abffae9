package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/pool"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

var sleepTask = &spec.Task{Name: "sleep", Command: []string{"sleep", "600"}}

// A runningPool is a pool with a goroutine that calls Next, as a real master does, and forwards the
// results to events.
type runningPool struct {
	*pool.Pool
	master *client.Master
	events chan pool.Event
}

func startPool(t *testing.T, cluster fixture, options pool.Options) *runningPool {
	t.Helper()
	p := &runningPool{master: submitApp(t, cluster, cluster.Client), events: make(chan pool.Event, 1000)}
	var err error
	p.Pool, err = pool.New(newTimeoutContext(t), p.master, options)
	require.NoError(t, err)
	go func(ctx context.Context) {
		defer close(p.events)
		for events, err := p.Next(ctx); err == nil; events, err = p.Next(ctx) {
			for _, event := range events {
				p.events <- event
			}
		}
	}(newTimeoutContext(t))
	return p
}

func (p *runningPool) defineGroup(t *testing.T, ask *spec.Ask) *pool.Group {
	t.Helper()
	g, err := p.Group(ask)
	require.NoError(t, err)
	return g
}

// waitForEvents returns the next count events of the given kind, and discards events of other
// kinds.
func (p *runningPool) waitForEvents(t *testing.T, count int, kind pool.Kind) (events []pool.Event) {
	t.Helper()
	for len(events) < count {
		event, ok := <-p.events
		require.True(t, ok, "received only %d of %d events", len(events), count)
		if event.Kind == kind {
			events = append(events, event)
		}
	}
	return events
}

func (cluster fixture) testPoolKeep(t *testing.T) {
	p := startPool(t, cluster, pool.Options{})
	workers := p.defineGroup(t, &spec.Ask{Key: "workers", Resources: newCPUResources(5)})
	require.NoError(t, workers.Keep(9, sleepTask))
	p.waitForEvents(t, 4, pool.TaskStarted)

	cluster.KillLeader(t)
	require.NoError(t, workers.Keep(3, sleepTask))
	assert.Equal(t, spec.Outcome_OUTCOME_RELEASED, p.waitForEvents(t, 1, pool.ContainerEnded)[0].Outcome)
	app := getApp(t, cluster, p.master.App).Info
	assert.EqualValues(t, 3, app.Containers)
	assert.EqualValues(t, 4, app.Counters.Granted)
	assert.Zero(t, app.Pending)

	require.NoError(t, p.master.Finish(newTimeoutContext(t), nil))
	p.waitForEvents(t, 3, pool.ContainerEnded)
	assert.Zero(t, p.Usage())
	cluster.Restart(t)
}

func (cluster fixture) testPoolReuse(t *testing.T) {
	p := startPool(t, cluster, pool.Options{IdleTimeout: 50 * time.Millisecond})
	g := p.defineGroup(t, &spec.Ask{Key: "k", Resources: newCPUResources(1)})
	g.Limit(3)
	g.Warm(3)
	g.RunEach(30, func(pool.Container) *spec.Task { return &spec.Task{Command: []string{"true"}, KeepContainer: true} })
	p.waitForEvents(t, 30, pool.TaskEnded)
	require.Eventually(t, func() bool { return p.Usage().Idle == 3 }, deploytest.Timeout, 10*time.Millisecond)
	detail := getApp(t, cluster, p.master.App)
	assert.EqualValues(t, 3, detail.Info.Counters.Granted)
	assert.EqualValues(t, 3, detail.Idle)

	// The pool's and the server's idle gauges both keep counting across a failover.
	idleBeforeFailover := p.Usage().LongestIdle
	cluster.KillLeader(t)
	cluster.Restart(t)
	assert.Greater(t, p.Usage().LongestIdle, idleBeforeFailover)
	assert.Equal(t, 3, p.Usage().Idle)
	detailAfterFailover := getApp(t, cluster, p.master.App)
	assert.EqualValues(t, 3, detailAfterFailover.Idle)
	assert.GreaterOrEqual(t, detailAfterFailover.LongestIdleMs, detail.LongestIdleMs)

	g.Warm(0)
	p.waitForEvents(t, 3, pool.ContainerEnded)
	assert.Zero(t, p.Usage())
}

func (cluster fixture) testPoolPreemption(t *testing.T) {
	p := startPool(t, cluster, pool.Options{PreemptAfter: 200 * time.Millisecond})
	// Grants alternate between the nodes, so preempting only the four newest tasks would not free 8
	// cores on either node.
	low := p.defineGroup(t, &spec.Ask{Key: "low", Resources: newCPUResources(2)})
	for n := range 10 {
		require.NoError(t, low.Keep(n+1, sleepTask))
		p.waitForEvents(t, 1, pool.TaskStarted)
	}
	cluster.KillLeader(t)
	require.NoError(t, p.defineGroup(t, &spec.Ask{Key: "high", Resources: newCPUResources(8), Priority: 1}).Run(sleepTask))
	for _, event := range p.waitForEvents(t, 4, pool.TaskEnded) {
		assert.True(t, event.Interrupted())
	}
	assert.Equal(t, "high", p.waitForEvents(t, 1, pool.TaskStarted)[0].Group)
	assert.EqualValues(t, 4, getApp(t, cluster, p.master.App).Info.Counters.Released)
	cluster.Restart(t)
}

func (cluster fixture) testPoolAffinity(t *testing.T) {
	p := startPool(t, cluster, pool.Options{})
	store := p.defineGroup(t, &spec.Ask{Key: "store", Resources: newCPUResources(6), Prefer: []string{"agent-2"}, LocalityWaitMs: new(int64(100))})
	for _, node := range []string{"agent-2", "agent-1"} {
		require.NoError(t, store.Run(sleepTask))
		assert.Equal(t, node, p.waitForEvents(t, 1, pool.TaskStarted)[0].Container.Node)
	}
	waitForApp(t, cluster, p.master.App, func(app *api.AppInfo) bool { return app.Counters.Granted == 2 && app.Pending == 0 })
	assert.Len(t, getApp(t, cluster, p.master.App).Asks, 1)
}

func (cluster fixture) testPoolNotice(t *testing.T) {
	p := startPool(t, cluster, pool.Options{})
	require.NoError(t, p.defineGroup(t, &spec.Ask{Key: "k", Resources: newCPUResources(1)}).Run(sleepTask))
	node := p.waitForEvents(t, 1, pool.TaskStarted)[0].Container.Node

	_, err := cluster.Client.Nodes.Drain(newTimeoutContext(t), &api.DrainRequest{Node: node, GraceMs: time.Hour.Milliseconds()})
	require.NoError(t, err)
	notice := p.waitForEvents(t, 1, pool.Noticed)[0]
	assert.Equal(t, sleepTask, notice.Task)
	assert.WithinDuration(t, time.Now().Add(time.Hour), notice.Deadline, deploytest.Timeout)

	_, err = cluster.Client.Nodes.Drain(newTimeoutContext(t), &api.DrainRequest{Node: node, Cancel: true})
	require.NoError(t, err)
	assert.Equal(t, notice.Container, p.waitForEvents(t, 1, pool.NoticeWithdrawn)[0].Container)
}
