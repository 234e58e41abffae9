package metrics

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/monitor"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/scheduler"
)

const (
	// maxSampledQueues bounds the number of series. The deepest queues are omitted, but are still
	// included in their ancestors' values.
	maxSampledQueues = 1000
	// readBarrierTimeout is short so that a leader which cannot commit still reports its other metrics
	// before the scrape times out.
	readBarrierTimeout = 2 * time.Second
)

// newQueueGauge adds the labels that identify a queue. The path alone is ambiguous: a draining queue
// can have the same path as a new one, but then exactly one of them is a leaf.
func newQueueGauge(name, help string, labels ...string) monitor.Metric {
	return monitor.NewGauge(name, help, append(labels, "queue", "leaf")...)
}

var (
	clusterCapacity = monitor.NewGauge("bobbin_cluster_capacity", "The resources of nodes that are not lost, draining or unhealthy.", "resource")
	omittedQueues   = monitor.NewGauge("bobbin_cluster_omitted_queues", "Queues that have no series, because the cluster has too many queues.")

	queueUsed       = newQueueGauge("bobbin_queue_used", "Resources allocated to live containers.", "resource")
	queueReserved   = newQueueGauge("bobbin_queue_reserved", "Resources held by reservations.", "resource")
	queuePending    = newQueueGauge("bobbin_queue_pending", "Resources requested but not yet granted.", "resource")
	queueShare      = newQueueGauge("bobbin_queue_share", "The queue's current share of resources.", "resource")
	queueGuaranteed = newQueueGauge("bobbin_queue_guaranteed", "Resources that the queue is guaranteed.", "resource")
	queueMax        = newQueueGauge("bobbin_queue_max", "The queue's maximum, if it has one.", "resource")

	queueApps              = newQueueGauge("bobbin_queue_apps", "Apps by state: queued or running.", "state")
	queueContainers        = newQueueGauge("bobbin_queue_containers", "Live containers.")
	queueIdleContainers    = newQueueGauge("bobbin_queue_idle_containers", "Live containers that run no task.")
	queueNoticedContainers = newQueueGauge("bobbin_queue_noticed_containers", "Containers that have a preemption notice, including from a node drain.")
	queuePendingContainers = newQueueGauge("bobbin_queue_pending_containers", "Containers requested but not yet granted.")
	queueReservations      = newQueueGauge("bobbin_queue_reservations", "The number of reservations.")

	longestWait        = newQueueGauge("bobbin_queue_longest_wait_seconds", "The longest time that an app has been queued, or that a pending ask has waited without a grant.")
	longestStarvation  = newQueueGauge("bobbin_queue_longest_starvation_seconds", "The longest time that an app that is allowed to preempt has been below its share.")
	longestReservation = newQueueGauge("bobbin_queue_longest_reservation_seconds", "The age of the oldest reservation.")
	longestIdle        = newQueueGauge("bobbin_queue_longest_idle_seconds", "The longest time that a container has been idle.")

	queueGranted = monitor.NewCounter("bobbin_queue_containers_granted_total", "Containers granted.", "queue", "leaf")
	queueEnded   = monitor.NewCounter("bobbin_queue_containers_ended_total", "Containers ended, by outcome: finished, failed, released, preempted, lost or time_limit.", "outcome", "queue", "leaf")
)

// SampleCluster adds the metrics of the replicated state to samples. Only the leader reports them, so
// that sums over servers count nothing twice. It reads the policy cache's clone, and so blocks no
// commit.
func SampleCluster(samples monitor.Samples, leaders *leader.Manager) {
	ctx, cancel := context.WithTimeout(context.Background(), readBarrierTimeout)
	defer cancel()
	l, err := leaders.RequireLeader()
	if err != nil || l.Proposer.AwaitReadBarrier(ctx) != nil { // a scrape is subject to no caller's limits
		return
	}
	_, _ = l.PolicyCache.Query(0, func(state *fsm.State, policy *scheduler.Scheduler) (struct{}, error) {
		sampleState(samples, state, policy.DescribeQueues(), time.Now().UnixMilli())
		return struct{}{}, nil
	})
}

func sampleState(samples monitor.Samples, state *fsm.State, queues []scheduler.QueueView, nowUnixMs int64) {
	resources := listSampledResources(state)
	samples.AddResources(clusterCapacity, resources.selectAmounts(state.Capacity))
	sampleNodes(samples, state)

	slices.SortStableFunc(queues, func(a, b scheduler.QueueView) int {
		return cmp.Compare(strings.Count(a.Path, "."), strings.Count(b.Path, "."))
	})
	sampledQueues, statsByQueue := queues[:min(len(queues), maxSampledQueues)], computeQueueStats(state, nowUnixMs)
	samples.Add(omittedQueues, float64(len(queues)-len(sampledQueues)))
	for _, queue := range sampledQueues {
		sampleQueue(samples, queue, statsByQueue[queue.ID], resources)
	}
}

func sampleQueue(samples monitor.Samples, queue scheduler.QueueView, stats *queueStats, resources resourceNames) {
	path, leaf := queue.Path, strconv.FormatBool(queue.Leaf)
	for metric, amounts := range map[monitor.Metric]resource.Vector{
		queueUsed: queue.Used, queueReserved: queue.Reserved, queuePending: queue.Pending, queueShare: queue.Share, queueGuaranteed: queue.Guaranteed,
	} {
		samples.AddResources(metric, resources.selectAmounts(amounts), path, leaf)
	}
	maps.DeleteFunc(queue.Max, func(name string, _ int64) bool { return !slices.Contains(resources, name) })
	samples.AddResources(queueMax, maps.All(queue.Max), path, leaf)

	counters := queue.Counters
	for metric, value := range map[monitor.Metric]float64{
		queueContainers:        float64(queue.ContainerCount),
		queueReservations:      float64(queue.ReservationCount),
		queueGranted:           float64(counters.Granted),
		queueIdleContainers:    float64(stats.idleCount),
		queueNoticedContainers: float64(stats.noticedCount),
		queuePendingContainers: stats.pendingCount,
		longestWait:            toSeconds(stats.maxWaitMs),
		longestStarvation:      toSeconds(stats.maxStarvationMs),
		longestReservation:     toSeconds(stats.maxReservationMs),
		longestIdle:            toSeconds(stats.maxIdleMs),
	} {
		samples.Add(metric, value, path, leaf)
	}
	samples.Add(queueApps, float64(queue.QueuedAppCount), "queued", path, leaf)
	samples.Add(queueApps, float64(queue.RunningAppCount), "running", path, leaf)
	for outcome, count := range map[string]uint64{
		"finished": counters.Completed - counters.Failed, "failed": counters.Failed,
		"released": counters.Released, "preempted": counters.Preempted, "lost": counters.Lost, "time_limit": counters.Expired,
	} {
		samples.Add(queueEnded, float64(count), outcome, path, leaf)
	}
}

func toSeconds(milliseconds int64) float64 {
	return (time.Duration(milliseconds) * time.Millisecond).Seconds()
}

// resourceNames lists the resources that have series.
type resourceNames []string

// listSampledResources returns only resources that some node has. An ask can name any resource, which
// would let users create unlimited series.
func listSampledResources(state *fsm.State) resourceNames {
	names := resourceNames{resource.CPU, resource.Memory}
	for name := range state.Capacity.All() {
		if !slices.Contains(names, name) && len(names) < 2+spec.MaxNamedResources {
			names = append(names, name)
		}
	}
	return names
}

// selectAmounts yields vector's amount for each name, including zeros, so that series do not
// disappear between scrapes.
func (names resourceNames) selectAmounts(vector resource.Vector) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, name := range names {
			if !yield(name, vector.Get(name)) {
				return
			}
		}
	}
}
