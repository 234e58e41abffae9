package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// newChurnAsks returns one ask for each container size. An app requests the same number of each.
func newChurnAsks() []*spec.Ask {
	return []*spec.Ask{loadgen.NewLongTaskAsk(1, 1), loadgen.NewLongTaskAsk(1, 4), loadgen.NewLongTaskAsk(2, 8), loadgen.NewLongTaskAsk(4, 16)}
}

const (
	// These describe newChurnAsks.
	churnAskCount      = 4
	churnAskTotalCores = 1 + 1 + 2 + 4
	largestAskCores    = 4

	// minChurnDuration prevents a short run from timing only a single batch.
	minChurnDuration = time.Second
	// maxWarmUpContainers caps the warm-up, at two containers for each node of the largest cluster.
	maxWarmUpContainers = 2 * spec.MaxNodes
)

// runChurn keeps the cluster full while containers continuously end and are replaced. The apps
// request 1.5 times the cluster's capacity. A node ends tasks whenever the largest ask would not
// fit on it, so the scheduler alone determines the rate. It times the completions that masters
// receive.
func (b *benchmark) runChurn(ctx context.Context) (start, end measurement, _ error) {
	asks := newChurnAsks()
	defer b.load.SetMinFree(loadgen.Amounts{})
	err := b.startChurn(ctx, func(*loadgen.Master) []*spec.Ask { return asks }, func(m *loadgen.Master, message *api.MasterNews) error {
		return b.replaceEndedContainers(m, message, asks)
	})
	if err != nil {
		return start, end, err
	}
	return b.measureChurn(ctx, minChurnDuration)
}

// startChurn submits the apps with equal counts of the asks that buildAsks returns. It returns once
// the cluster is full and has warmed up.
func (b *benchmark) startChurn(ctx context.Context, buildAsks func(*loadgen.Master) []*spec.Ask, handle loadgen.MessageHandler) error {
	countPerAsk := ceilDiv(3*b.Nodes*b.fleet.Cores, 2*churnAskTotalCores*b.Apps)
	if err := b.fillCluster(ctx, handle, func(master *loadgen.Master) error {
		for _, ask := range buildAsks(master) {
			if err := master.RequestContainers(ask, countPerAsk); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return b.warmUp(ctx)
}

// fillCluster submits the apps, calls startApp for each, and returns once the cluster is full.
func (b *benchmark) fillCluster(ctx context.Context, handle loadgen.MessageHandler, startApp func(*loadgen.Master) error) error {
	masters, err := b.submitApps(ctx, handle)
	if err != nil {
		return err
	}
	for _, master := range masters {
		if err := startApp(master); err != nil {
			return err
		}
	}
	return loadgen.WaitUntil(ctx, func() (bool, string) {
		status, err := b.cluster.Client.Cluster.Status(ctx, &api.StatusRequest{})
		if err != nil {
			return false, err.Error()
		}
		// The scheduler can be far ahead of the nodes, which can end only the tasks that they have
		// received.
		freeCPU, undelivered := status.Capacity.GetCpu()-status.Used.GetCpu(), int64(status.Counters.GetGranted()-b.load.LaunchedCount())
		return freeCPU < int64(b.Nodes)*largestAskCores*loadgen.MillicoresPerCore && undelivered < int64(b.Nodes),
			fmt.Sprintf("%d cores are still free, and %d tasks have not reached their nodes", freeCPU/loadgen.MillicoresPerCore, undelivered)
	})
}

// warmUp makes the nodes start ending tasks, and returns once as many containers have ended as the
// cluster holds.
func (b *benchmark) warmUp(ctx context.Context) error {
	status, err := b.cluster.Client.Cluster.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return err
	}
	warmUpTarget := b.completed.Load() + min(status.Containers, maxWarmUpContainers)
	b.load.SetMinFree(loadgen.Amounts{Millicores: largestAskCores * loadgen.MillicoresPerCore, GPUs: largestAskGPUs})
	return loadgen.WaitForCount(ctx, b.completed.Load, warmUpTarget, "warm-up containers have ended")
}

// measureChurn waits until b.Containers containers have ended and minDuration has passed.
func (b *benchmark) measureChurn(ctx context.Context, minDuration time.Duration) (start, end measurement, _ error) {
	start = b.takeMeasurement(&b.completed)
	err := loadgen.WaitUntil(ctx, func() (bool, string) {
		ended := b.completed.Load() - start.count
		return ended >= uint64(b.Containers) && time.Since(start.time) >= minDuration, fmt.Sprintf("%d of %d containers have ended", ended, b.Containers)
	})
	return start, b.takeMeasurement(&b.completed), err
}

// replaceEndedContainers counts message, and requests a replacement for each container that has
// ended.
func (b *benchmark) replaceEndedContainers(master *loadgen.Master, message *api.MasterNews, asks []*spec.Ask) error {
	b.countMessage(message)
	var ended [churnAskCount]int
	for _, report := range message.Reports {
		if report.Outcome == spec.Outcome_OUTCOME_RUNNING {
			continue // a preemption notice
		}
		i := slices.IndexFunc(asks, func(ask *spec.Ask) bool { return ask.Task.Name == report.Task })
		if i < 0 || report.Outcome != spec.Outcome_OUTCOME_FINISHED && report.Outcome != spec.Outcome_OUTCOME_PREEMPTED {
			return fmt.Errorf("container %d should have finished, but is %s: %s", report.Container, report.Outcome.Label(), report.Message)
		}
		ended[i]++
	}
	for i, n := range ended {
		if n > 0 {
			if err := master.RequestContainers(asks[i], n); err != nil {
				return err
			}
		}
	}
	return nil
}
