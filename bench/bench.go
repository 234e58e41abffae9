// Package bench measures a local cluster of three real servers, with default settings, under the
// load of simulated nodes and masters. A container is counted only once its master has received it,
// and a run fails unless those counts match the servers' counters.
package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	idleSampleCount      = 200
	maxConcurrentSubmits = 64
)

// A Result is what a benchmark measured.
type Result struct {
	Options
	// Simulated describes the simulated nodes and masters.
	Simulated string `json:"simulated"`

	ContainersPerSecond float64 `json:"containers_per_second"`
	// The rate is Timed containers over a measured interval of Seconds.
	Timed   uint64  `json:"timed_containers"`
	Seconds float64 `json:"seconds"`
	// CPUSeconds is the CPU time that the processes used in that interval.
	CPUSeconds CPU `json:"cpu_seconds"`
	// CPUMicroseconds is the same per timed container.
	CPUMicroseconds CPU `json:"cpu_us_per_container"`
	// GrantMs is the latency from an ask's due time to its grant. Only the paced workload sets it.
	GrantMs *Latency `json:"grant_ms,omitempty"`
	// Contention is set only by the contended workload.
	Contention *Contention `json:"contention,omitempty"`
	// Mix is set only by the mixed workload.
	Mix *Mix `json:"mix,omitempty"`

	// IdleGrantMs is the latency from an ask to its grant, before the workload starts.
	IdleGrantMs Latency `json:"idle_grant_ms"`
	// The leader's resident memory and the number of live containers after the workload.
	LeaderRSSBytes uint64 `json:"leader_rss_bytes"`
	LiveContainers uint64 `json:"live_containers"`
	// The leader's resident memory with all nodes and apps but no containers, and the increase from
	// that per live container.
	EmptyLeaderRSSBytes     uint64 `json:"empty_leader_rss_bytes"`
	LeaderBytesPerContainer int64  `json:"leader_bytes_per_container"`
	// Elections is the number of Raft elections during the run, which should be 0.
	Elections uint64 `json:"elections"`
}

// Latency summarizes a latency distribution, in milliseconds.
type Latency struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// summarizeLatencies sorts latencies in place and returns their percentiles, or zeros if there are
// none.
func summarizeLatencies(latencies []float64) Latency {
	if len(latencies) == 0 {
		return Latency{}
	}
	slices.Sort(latencies)
	return Latency{Percentile(latencies, 50), Percentile(latencies, 99), Percentile(latencies, 100)}
}

// A benchmark is the state of one call to Run or Hold.
type benchmark struct {
	Options
	fleet      loadgen.Fleet
	leafQueues []string
	shared     bool // other users may submit and kill apps
	cluster    *localcluster.Cluster
	load       *loadgen.Load
	result     Result

	// The leader and the Raft term at the start of the run.
	leader      *localcluster.Process
	initialTerm uint64

	// Totals over all masters of the grants and reports that they have received.
	granted, completed, preempted atomic.Uint64
}

// Run launches a local cluster of the bobbin executable at binary, and measures one workload on it.
func Run(ctx context.Context, binary string, options Options) (*Result, error) {
	fleet, err := options.buildFleet(options.Workload == WorkloadPaced)
	if err != nil {
		return nil, err
	}
	b := &benchmark{Options: options, fleet: fleet}
	clusterOptions := localcluster.Options{Binary: binary}
	clusterOptions.Queues, b.leafQueues = buildQueueTree(b.Queues)
	if b.Workload == WorkloadContended {
		addContendedQueues(clusterOptions.Queues)
	}
	if err := b.runWithCluster(ctx, clusterOptions, b.measure); err != nil {
		return nil, err
	}
	return &b.result, nil
}

// runWithCluster launches the cluster, adds the simulated nodes, calls workload, and stops the
// cluster.
func (b *benchmark) runWithCluster(ctx context.Context, clusterOptions localcluster.Options, workload func(context.Context) error) (err error) {
	clusterOptions.Dir = b.Dir
	cluster, err := localcluster.Launch(ctx, clusterOptions)
	if err != nil {
		return err
	}
	b.cluster = cluster
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	// This process shares the machine with the servers, so it collects garbage less often to save
	// CPU time. The servers do not inherit the setting.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	if b.shared {
		b.load, ctx = loadgen.NewSharedLoad(ctx, cluster)
	} else {
		b.load, ctx = loadgen.NewLoad(ctx, cluster)
	}
	defer b.load.Close()
	if b.leader, err = cluster.FindLeader(ctx); err != nil {
		return err
	}
	if b.initialTerm, err = b.getRaftTerm(ctx); err != nil {
		return err
	}
	if err := b.load.AddNodes(ctx, b.fleet); err != nil {
		return err
	}
	return workload(ctx)
}

// measure runs the selected workload and fills in b.result.
func (b *benchmark) measure(ctx context.Context) (err error) {
	result := &b.result
	result.Options, result.Simulated = b.Options, b.fleet.String()+"; the masters share one more"
	if result.IdleGrantMs, err = b.measureIdleGrantLatency(ctx); err != nil {
		return err
	}

	// Each workload returns the measurements at the start and end of its timed interval.
	workloads := map[string]func(context.Context) (start, end measurement, _ error){
		WorkloadFill: b.runFill, WorkloadChurn: b.runChurn, WorkloadContended: b.runContended, WorkloadMixed: b.runMixed, WorkloadPaced: b.runPaced,
	}
	start, end, err := workloads[b.Workload](ctx)
	if err != nil {
		return err
	}
	result.Timed, result.Seconds = end.count-start.count, end.time.Sub(start.time).Seconds()
	result.ContainersPerSecond = float64(int64(float64(result.Timed) / result.Seconds))
	result.CPUSeconds = end.cpu.since(start.cpu, 1)
	result.CPUMicroseconds = end.cpu.since(start.cpu, 1e6/float64(max(result.Timed, 1)))

	if result.LiveContainers, err = b.waitForMatchingCounters(ctx); err != nil {
		return fmt.Errorf("the servers' container counters do not match the masters': %w", err)
	}
	if result.LeaderRSSBytes, err = b.readLeaderRSS(ctx); err != nil {
		return err
	}
	result.LeaderBytesPerContainer = (int64(result.LeaderRSSBytes) - int64(result.EmptyLeaderRSSBytes)) / int64(max(result.LiveContainers, 1))
	finalTerm, err := b.getRaftTerm(ctx)
	result.Elections = finalTerm - b.initialTerm
	return err
}

// countMessage adds the grants and reports in message to the totals, and returns the new total of
// grants.
func (b *benchmark) countMessage(message *api.MasterNews) (granted uint64) {
	for _, report := range message.Reports {
		switch report.Outcome {
		case spec.Outcome_OUTCOME_FINISHED:
			b.completed.Add(1)
		case spec.Outcome_OUTCOME_PREEMPTED:
			b.preempted.Add(1)
		}
	}
	return b.granted.Add(uint64(len(message.Grants)))
}

// submitApps submits the apps round-robin to the leaf queues. The cluster then has everything but
// containers, so it also records EmptyLeaderRSSBytes.
func (b *benchmark) submitApps(ctx context.Context, handle loadgen.MessageHandler) (masters []*loadgen.Master, err error) {
	masters = make([]*loadgen.Master, b.Apps)
	group, submitCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentSubmits)
	for i := range masters {
		group.Go(func() (err error) {
			masters[i], err = b.load.Submit(submitCtx, &spec.App{Name: "bench-" + strconv.Itoa(i+1), Queue: b.leafQueues[i%len(b.leafQueues)]}, handle)
			return err
		})
	}
	if err = group.Wait(); err == nil {
		b.result.EmptyLeaderRSSBytes, err = b.readLeaderRSS(ctx)
	}
	return masters, err
}

// measureIdleGrantLatency times sequential asks for one container. Each task exits as soon as it
// reaches its node, and its completion is acknowledged before the next ask.
func (b *benchmark) measureIdleGrantLatency(ctx context.Context) (Latency, error) {
	var grantTime atomic.Pointer[time.Time]
	master, err := b.load.Submit(ctx, &spec.App{Name: "idle", Queue: b.leafQueues[0]}, func(_ *loadgen.Master, message *api.MasterNews) error {
		if len(message.Grants) > 0 {
			grantTime.Store(new(time.Now()))
		}
		b.countMessage(message)
		return nil
	})
	if err != nil {
		return Latency{}, err
	}
	ask := loadgen.NewShortTaskAsk(1, 1)
	latencies := make([]float64, idleSampleCount)
	for i := range latencies {
		askTime := time.Now()
		if err := master.RequestContainers(ask, 1); err != nil {
			return Latency{}, err
		}
		if err := loadgen.WaitForCount(ctx, b.completed.Load, uint64(i+1), "idle containers have completed"); err != nil {
			return Latency{}, err
		}
		latencies[i] = ToMilliseconds(grantTime.Load().Sub(askTime))
		if err := errors.Join(master.Acknowledge(nil), master.Flush(ctx)); err != nil {
			return Latency{}, err
		}
	}
	return summarizeLatencies(latencies), nil
}

// waitForMatchingCounters waits until the servers' counters equal the totals that the masters
// received, and every task has reached its node. It returns the number of live containers.
func (b *benchmark) waitForMatchingCounters(ctx context.Context) (live uint64, err error) {
	err = loadgen.WaitUntil(ctx, func() (bool, string) {
		received := &spec.Counters{Granted: b.granted.Load(), Completed: b.completed.Load(), Preempted: b.preempted.Load()}
		launched := b.load.LaunchedCount()
		status, err := b.cluster.Client.Cluster.Status(ctx, &api.StatusRequest{})
		if err != nil {
			return false, err.Error()
		}
		live = status.Containers
		// A container can be preempted before its launch reaches the node.
		allLaunched := launched <= received.Granted && launched >= received.Granted-received.Preempted
		return status.Counters.EqualVT(received) && allLaunched,
			fmt.Sprintf("the servers counted {%v}, the masters received {%v}, and the nodes launched %d tasks", status.Counters, received, launched)
	})
	return live, err
}
