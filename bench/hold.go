package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// DefaultHoldRate is the default rate of the background load in Hold, in containers per second.
	DefaultHoldRate = 200
	// holdExtraCores is the extra capacity on each node for that load and for users' apps.
	holdExtraCores = 4
)

// realAgent runs users' tasks. It is too small for any simulated container.
var realAgent = localcluster.Agent{Resources: "cpu=0.9,memory=8GiB", Labels: map[string]string{"node": "real"}}

// A HoldSample reports one second of the background load in Hold.
type HoldSample struct {
	Time    time.Time `json:"time"`
	Granted int       `json:"granted"`
	GrantMs Latency   `json:"grant_ms"`
	// Waiting is the number of containers that were requested but not yet granted at Time.
	Waiting int `json:"waiting"`
}

// Hold fills a cluster and keeps it running until ctx ends, under a paced load of short tasks. It
// passes progress messages to printMessage, and calls report once per second.
func Hold(ctx context.Context, binary string, options Options, printMessage func(string), report func(HoldSample) error) error {
	if options.Workload != WorkloadFill || options.Dir == "" {
		return errors.New("--hold needs --dir, and supports only --workload fill")
	}
	fleet, err := options.buildFleet(true)
	if err != nil {
		return err
	}
	fleet.Cores += holdExtraCores
	b := &benchmark{Options: options, fleet: fleet, shared: true}
	clusterOptions := localcluster.Options{Binary: binary, Agents: []localcluster.Agent{realAgent}}
	clusterOptions.Queues, b.leafQueues = buildQueueTree(b.Queues)
	clusterOptions.Queues.Queues = append(clusterOptions.Queues.Queues, &spec.Queue{Name: spec.DefaultQueue}) // for users' apps
	return b.runWithCluster(ctx, clusterOptions, func(loadCtx context.Context) error {
		if _, _, err := b.runFill(loadCtx); err != nil {
			return err
		}
		if _, err := b.waitForMatchingCounters(loadCtx); err != nil {
			return err
		}
		printMessage(fmt.Sprintf("Holding %d containers on %s, until Ctrl-C.\n\n  export %s=%s\n",
			b.Containers, b.fleet, client.ConfigEnv, shellescape.Quote(b.cluster.ClientFile())))
		if err := b.runHoldLoad(loadCtx, printMessage, report); ctx.Err() == nil {
			return err
		}
		return nil // an interrupt is not an error
	})
}

func (b *benchmark) runHoldLoad(ctx context.Context, printMessage func(string), report func(HoldSample) error) error {
	p := newPacer(b.Options, []*spec.Ask{loadgen.NewShortTaskAsk(1, 1)})
	master, err := b.load.Submit(ctx, &spec.App{Name: WorkloadPaced, Queue: b.leafQueues[0]}, func(m *loadgen.Master, message *api.MasterNews) error {
		p.recordGrants(m, message)
		return nil
	})
	if err != nil {
		return err
	}
	p.start([]*loadgen.Master{master}, 0)

	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { b.cluster.RestartOnExit(ctx, printMessage) })
	workers.Go(func() { b.load.Fail(p.sendAsksUntil(ctx, math.MaxInt)) })
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case now := <-ticks:
			latencies, waiting := p.takeLatencies()
			if err := report(HoldSample{now, len(latencies), summarizeLatencies(latencies), waiting}); err != nil {
				b.load.Fail(err)
			}
		}
	}
}
