package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	urgentQueue, scavengerQueue = "urgent", "scavenger"

	// One node in every servicePoolStride is in the service pool, which runs long tasks.
	servicePoolStride  = 20
	preferredNodeCount = 3

	// The apps' queues have a preemption timeout, so that starvation is tracked, but one that
	// rarely expires.
	appQueuePreemptAfterMs = 30_000

	// minContendedDuration covers one whole preemption cycle, which waits for the scheduler's
	// periodic reviews and the default grace period.
	minContendedDuration = 20 * time.Second
)

var (
	servicePoolLabels = map[string]string{"pool": "service"}
	batchPoolLabels   = map[string]string{"pool": "batch"}
	batchSSDLabels    = map[string]string{"pool": "batch", "disk": "ssd"}
)

func isInServicePool(nodeIndex int) bool { return nodeIndex%servicePoolStride == 0 }

func getContendedNodeLabels(nodeIndex int) map[string]string {
	switch {
	case isInServicePool(nodeIndex):
		return servicePoolLabels
	case nodeIndex%2 == 1:
		return batchSSDLabels
	}
	return batchPoolLabels
}

// Contention counts the locality, label, reservation and preemption activity in the timed interval.
type Contention struct {
	// The placement of containers whose ask prefers nodes.
	NodeLocal uint64 `json:"node_local"`
	RackLocal uint64 `json:"rack_local"`
	OffRack   uint64 `json:"elsewhere"`
	// Labeled counts the grants that were checked against their ask's required labels.
	Labeled uint64 `json:"labelled"`
	// The mean and maximum number of active reservations, sampled ten times a second. The cluster
	// has no cumulative counter of reservations.
	MeanReservations uint64 `json:"mean_reservations"`
	MaxReservations  uint64 `json:"most_reservations"`
	Preempted        uint64 `json:"preempted"`
}

// addContendedQueues adds the queues and preemption timeouts of the contended workload to config.
func addContendedQueues(config *spec.Config) {
	for _, queue := range config.Queues {
		queue.PreemptAfterMs = new(int64(appQueuePreemptAfterMs))
	}
	config.Queues = append(config.Queues,
		&spec.Queue{Name: urgentQueue, Guaranteed: &spec.Quota{Fraction: new(int64(spec.Million / 10))}, PreemptAfterMs: new(int64(0))},
		&spec.Queue{Name: scavengerQueue, Weight: new(int64(0))})
}

// A contendedWorkload is the state of runContended.
type contendedWorkload struct {
	*benchmark
	asks    []*spec.Ask // without preferred nodes, which differ by app
	stopped atomic.Bool // stops the urgent app from requesting more containers

	nodeLocal, rackLocal, offRack, labeled atomic.Uint64
}

// runContended is like runChurn, but every ask requires labels and the two smallest prefer nodes.
// In addition, an urgent app repeatedly preempts the long tasks that fill the service pool. The
// larger asks hold reservations, as they do in runChurn.
func (b *benchmark) runContended(ctx context.Context) (start, end measurement, err error) {
	w := &contendedWorkload{benchmark: b, asks: newChurnAsks()}
	for _, ask := range w.asks {
		ask.Require = batchPoolLabels
	}
	w.asks[2].Require = batchSSDLabels
	defer b.load.SetMinFree(loadgen.Amounts{})
	defer w.stopped.Store(true)
	if err := w.fillServicePool(ctx); err != nil {
		return start, end, err
	}
	if err := w.startChurn(ctx, w.buildAsks, w.handleMessage); err != nil {
		return start, end, err
	}
	if err := w.startUrgentApp(ctx); err != nil {
		return start, end, err
	}

	counts := &Contention{}
	stopSampling := b.startSamplingReservations(ctx)
	for _, counter := range []*atomic.Uint64{&w.nodeLocal, &w.rackLocal, &w.offRack, &w.labeled} {
		counter.Store(0)
	}
	preempted := b.preempted.Load()
	start, end, err = b.measureChurn(ctx, minContendedDuration)
	counts.NodeLocal, counts.RackLocal, counts.OffRack = w.nodeLocal.Load(), w.rackLocal.Load(), w.offRack.Load()
	counts.Labeled, counts.Preempted = w.labeled.Load(), b.preempted.Load()-preempted
	counts.MeanReservations, counts.MaxReservations = stopSampling()
	b.result.Contention = counts
	if err == nil && counts.Preempted == 0 {
		err = errors.New("nothing was preempted while the workload was timed; raise --containers")
	}
	return start, end, err
}

// getPreferredNodes returns the indexes of the batch nodes that app prefers, as if they stored its
// data. They are a deterministic function of app.
func (w *contendedWorkload) getPreferredNodes(app uint64) (nodes [preferredNodeCount]int) {
	var random rand.PCG
	random.Seed(app, app)
	for i := range nodes {
		for isInServicePool(nodes[i]) {
			nodes[i] = int(random.Uint64() % uint64(w.Nodes))
		}
	}
	return nodes
}

func prefersNodes(ask *spec.Ask) bool { return ask.Resources.Cpu == loadgen.MillicoresPerCore }

func (w *contendedWorkload) buildAsks(m *loadgen.Master) (asks []*spec.Ask) {
	for _, ask := range w.asks {
		if ask = ask.CloneVT(); prefersNodes(ask) {
			for _, nodeIndex := range w.getPreferredNodes(m.App) {
				ask.Prefer = append(ask.Prefer, loadgen.NodeName(nodeIndex))
			}
		}
		asks = append(asks, ask)
	}
	return asks
}

func (w *contendedWorkload) handleMessage(m *loadgen.Master, message *api.MasterNews) error {
	preferred := w.getPreferredNodes(m.App)
	for _, grant := range message.Grants {
		ask := w.asks[slices.IndexFunc(w.asks, func(ask *spec.Ask) bool { return ask.Key == grant.Key })]
		nodeIndex, err := w.checkLabels(ask, grant)
		isInSameRack := func(other int) bool { return loadgen.RackIndex(other) == loadgen.RackIndex(nodeIndex) }
		switch {
		case err != nil:
			return err
		case !prefersNodes(ask):
		case slices.Contains(preferred[:], nodeIndex):
			w.nodeLocal.Add(1)
		case slices.ContainsFunc(preferred[:], isInSameRack):
			w.rackLocal.Add(1)
		default:
			w.offRack.Add(1)
		}
	}
	return w.replaceEndedContainers(m, message, w.asks)
}

func (w *contendedWorkload) checkLabels(ask *spec.Ask, grant *api.Container) (nodeIndex int, err error) {
	if nodeIndex, err = loadgen.ParseNodeName(grant.Node); err != nil {
		return 0, err
	}
	for name, value := range ask.Require {
		if getContendedNodeLabels(nodeIndex)[name] != value {
			return 0, fmt.Errorf("container %d is on %s, which lacks the label %s=%s", grant.Id, grant.Node, name, value)
		}
	}
	w.labeled.Add(1)
	return nodeIndex, nil
}

func (w *contendedWorkload) serviceNodeCount() int {
	return ceilDiv(w.Nodes, servicePoolStride)
}

// fillServicePool submits an app with no share, which takes the whole service pool and releases
// containers only when they are preempted.
func (w *contendedWorkload) fillServicePool(ctx context.Context) error {
	const cores = 2
	ask := loadgen.NewLongTaskAsk(cores, 4*cores)
	ask.Require = servicePoolLabels
	master, err := w.load.Submit(ctx, &spec.App{Name: scavengerQueue, Queue: scavengerQueue}, func(m *loadgen.Master, message *api.MasterNews) error {
		return w.replaceEndedContainers(m, message, []*spec.Ask{ask})
	})
	if err != nil {
		return err
	}
	poolCapacity := w.serviceNodeCount() * (w.fleet.Cores / cores)
	target := w.granted.Load() + uint64(poolCapacity)
	if err := master.RequestContainers(ask, 2*poolCapacity); err != nil {
		return err
	}
	return loadgen.WaitForCount(ctx, w.granted.Load, target, "containers are granted while filling the service pool")
}

// startUrgentApp submits an app that requests one short task for each node of the service pool, and
// repeats the request whenever all of them have ended.
func (w *contendedWorkload) startUrgentApp(ctx context.Context) error {
	ask := loadgen.NewShortTaskAsk(largestAskCores, 4*largestAskCores)
	ask.Require = servicePoolLabels
	ended := 0
	master, err := w.load.Submit(ctx, &spec.App{Name: urgentQueue, Queue: urgentQueue}, func(m *loadgen.Master, message *api.MasterNews) error {
		w.countMessage(message)
		if ended += len(message.Reports); ended < w.serviceNodeCount() || w.stopped.Load() {
			return nil
		}
		ended = 0
		return m.RequestContainers(ask, w.serviceNodeCount())
	})
	if err != nil {
		return err
	}
	return master.RequestContainers(ask, w.serviceNodeCount())
}
