package drill

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// jobParallelism is low enough that either workRole node has a free core for the probe.
	jobParallelism = 8

	minTaskDuration, maxTaskDuration = 30 * time.Millisecond, 200 * time.Millisecond

	containersPerLoadApp = 1000
)

var workAsk = newRoleAsk(workRole, newCPUResources(1))

// A backgroundJob runs short real tasks, each in a new container, so that asks, grants, starts, exits
// and acknowledgments are all in flight when a fault is injected.
type backgroundJob struct {
	*trackedMaster
	isRunning bool // whether to replace each container that ends; guarded by mu
}

func (d *drill) submitBackgroundJob(ctx context.Context, random *rand.Rand) (j *backgroundJob, err error) {
	j = &backgroundJob{}
	j.trackedMaster, err = d.submitApp(ctx, "job", workQueue, func(master *loadgen.Master, update *api.MasterNews) error {
		for _, grant := range update.Grants {
			duration := minTaskDuration + time.Duration(random.Int64N(int64(maxTaskDuration-minTaskDuration)))
			if err := master.Start(grant.Id, d.journal.newTask(grant.Id, duration)); err != nil {
				return err
			}
		}
		if j.isRunning && len(update.Reports) > 0 {
			return master.RequestContainers(workAsk, len(update.Reports))
		}
		return nil
	})
	return j, err
}

// resumeTasks starts jobParallelism tasks, and waits until a quarter of that number have ended, by
// which time the tasks are at different stages.
func (j *backgroundJob) resumeTasks(ctx context.Context) error {
	targetCount := j.endedCount() + jobParallelism/4
	j.setRunning(true)
	if err := j.RequestContainers(workAsk, jobParallelism); err != nil {
		return err
	}
	return j.awaitEndedCount(ctx, targetCount)
}

// drainTasks stops replacing tasks and waits until all have ended, so that counts can be compared
// exactly.
func (j *backgroundJob) drainTasks(ctx context.Context) error {
	j.setRunning(false)
	return j.awaitEndedCount(ctx, j.RequestedCount())
}

func (j *backgroundJob) setRunning(isRunning bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.isRunning = isRunning
}

// A probe is a master that releases each container as soon as it is granted. The one that measures
// the gap has no ask until the fault has taken effect, so a grant in flight cannot shorten the gap.
type probe struct {
	*trackedMaster
	lastGrantAt time.Time // guarded by mu
}

func (d *drill) submitProbe(ctx context.Context, name, queue string) (p *probe, err error) {
	p = &probe{}
	p.trackedMaster, err = d.submitApp(ctx, name, queue, func(master *loadgen.Master, update *api.MasterNews) error {
		for _, grant := range update.Grants {
			p.lastGrantAt = time.Now()
			if err := master.Release(grant.Id); err != nil {
				return err
			}
		}
		return nil
	})
	return p, err
}

// requestGrant asks for one container, and returns the time at which the grant was received.
func (p *probe) requestGrant(ctx context.Context) (time.Time, error) {
	if err := p.RequestContainers(workAsk, 1); err != nil {
		return time.Time{}, err
	}
	err := p.awaitAllGrants(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastGrantAt, err
}

// addSimulatedLoad registers the simulated nodes, and submits apps that hold d.Containers containers
// on them.
func (d *drill) addSimulatedLoad(ctx context.Context) error {
	if d.fleet.Nodes == 0 {
		return nil
	}
	if err := d.load.AddNodes(ctx, d.fleet); err != nil {
		return err
	}
	ask := loadgen.NewLongTaskAsk(1, 1)
	ask.Require = d.fleet.Labels
	appCount := (d.Containers + containersPerLoadApp - 1) / containersPerLoadApp
	for i := range appCount {
		master, err := d.submitApp(ctx, fmt.Sprint("load-", i+1), loadQueue, nil)
		if err != nil {
			return err
		}
		if err := master.RequestContainers(ask, loadgen.SplitEvenly(d.Containers, i, appCount)); err != nil {
			return err
		}
		if err := master.awaitAllGrants(ctx); err != nil {
			return err
		}
	}
	return loadgen.WaitForCount(ctx, d.load.LaunchedCount, uint64(d.Containers), "simulated tasks have reached their nodes")
}
