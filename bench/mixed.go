package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// One node in every gpuNodeStride has gpusPerNode GPUs.
	gpuNodeStride, gpusPerNode = 4, 8
	largestAskGPUs             = 2
)

// timeLimits are far longer than any task runs, as users' limits usually are.
var timeLimits = []time.Duration{10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 4 * time.Hour, 12 * time.Hour, 24 * time.Hour}

// An askShape describes one ask of each app in the mixed workload.
type askShape struct {
	cores, memoryGiB, gpus int
	gangSizes              []int // of which each app takes one; nil unless it is a gang
	// weight is its share of the demand, in containers.
	weight int
}

// askShapes is in the order in which an app's asks are served. With these weights, the
// demand for GPUs is 1.5 times their capacity whenever the demand for cpu is.
var askShapes = []askShape{
	{cores: 4, memoryGiB: 16, gpus: largestAskGPUs, gangSizes: []int{2, 4}, weight: 4},
	{cores: 2, memoryGiB: 8, gpus: 1, weight: 7},
	{cores: 2, memoryGiB: 8, gangSizes: []int{4, 8, 16}, weight: 32},
	{cores: 1, memoryGiB: 1, weight: 18},
	{cores: 1, memoryGiB: 4, weight: 18},
	{cores: 2, memoryGiB: 8, weight: 18},
	{cores: largestAskCores, memoryGiB: 16, weight: 18},
}

func countNodeGPUs(nodeIndex int) int {
	if nodeIndex%gpuNodeStride == 0 {
		return gpusPerNode
	}
	return 0
}

// Mix counts the gang, GPU and reservation activity in the timed interval.
type Mix struct {
	Granted uint64 `json:"granted"`
	// InGangs and WithGPUs are parts of Granted, and overlap.
	InGangs  uint64 `json:"in_gangs"`
	WithGPUs uint64 `json:"with_gpus"`
	// The mean and maximum number of active reservations, as in Contention.
	MeanReservations uint64 `json:"mean_reservations"`
	MaxReservations  uint64 `json:"most_reservations"`
}

// A mixedWorkload is the state of runMixed.
type mixedWorkload struct {
	*benchmark
	apps sync.Map // from *loadgen.Master to *mixedApp

	inGangs, withGPUs atomic.Uint64
}

// A mixedApp is the asks of one app, in the order of askShapes.
type mixedApp struct {
	mu   sync.Mutex
	asks []mixedAsk
}

type mixedAsk struct {
	*spec.Ask
	gangSize         int
	unrequestedCount int // containers that the app needs and has yet to request
	pendingCount     int
}

// runMixed is like runChurn, but every ask has a time limit, some are gangs, and some need
// the GPUs that only some nodes have.
func (b *benchmark) runMixed(ctx context.Context) (start, end measurement, err error) {
	w := &mixedWorkload{benchmark: b}
	defer b.load.SetMinFree(loadgen.Amounts{})
	if err := b.fillCluster(ctx, w.handleMessage, w.startApp); err != nil {
		return start, end, err
	}
	defer b.load.StartDrainingStalledNodes()()
	if err := b.warmUp(ctx); err != nil {
		return start, end, err
	}
	stopSampling := b.startSamplingReservations(ctx)
	granted, inGangs, withGPUs := b.granted.Load(), w.inGangs.Load(), w.withGPUs.Load()
	start, end, err = b.measureChurn(ctx, minChurnDuration)
	mix := &Mix{InGangs: w.inGangs.Load() - inGangs, WithGPUs: w.withGPUs.Load() - withGPUs, Granted: b.granted.Load() - granted}
	mix.MeanReservations, mix.MaxReservations = stopSampling()
	b.result.Mix = mix
	// Stalled nodes end tasks by themselves, so completions that were not replaced do not count.
	end.count = min(end.count, start.count+mix.Granted)
	return start, end, err
}

// startApp makes the first requests of an app.
func (w *mixedWorkload) startApp(m *loadgen.Master) error {
	totalCores := 0
	for _, shape := range askShapes {
		totalCores += shape.weight * shape.cores
	}
	app := &mixedApp{}
	for i, shape := range askShapes {
		ask := mixedAsk{Ask: loadgen.NewLongTaskAsk(shape.cores, shape.memoryGiB)}
		ask.Key = fmt.Sprint(i)
		ask.Task.Name, ask.TimeLimitMs = ask.Key, timeLimits[(int(m.App)+i)%len(timeLimits)].Milliseconds()
		if shape.gpus > 0 {
			ask.Resources.Named = map[string]int64{resource.GPU: int64(shape.gpus)}
		}
		if ask.Gang = shape.gangSizes != nil; ask.Gang {
			ask.gangSize = shape.gangSizes[int(m.App)%len(shape.gangSizes)]
		}
		ask.unrequestedCount = max(ask.gangSize, ceilDiv(3*w.Nodes*w.fleet.Cores*shape.weight, 2*totalCores*w.Apps))
		app.asks = append(app.asks, ask)
	}
	app.mu.Lock()
	defer app.mu.Unlock()
	w.apps.Store(m, app)
	return app.requestContainersLocked(m)
}

// handleMessage counts message, and requests a replacement for each container that has ended.
func (w *mixedWorkload) handleMessage(m *loadgen.Master, message *api.MasterNews) error {
	w.countMessage(message)
	stored, isStarted := w.apps.Load(m)
	if !isStarted {
		return nil
	}
	app := stored.(*mixedApp)
	app.mu.Lock()
	defer app.mu.Unlock()
	findAsk := func(key string) *mixedAsk {
		return &app.asks[slices.IndexFunc(app.asks, func(ask mixedAsk) bool { return ask.Key == key })]
	}
	for _, grant := range message.Grants {
		ask := findAsk(grant.Key)
		if ask.pendingCount--; ask.Gang {
			w.inGangs.Add(1)
		}
		if ask.Resources.Named != nil {
			w.withGPUs.Add(1)
		}
	}
	for _, report := range message.Reports {
		if report.Outcome != spec.Outcome_OUTCOME_FINISHED {
			return fmt.Errorf("container %d should have finished, but is %s: %s", report.Container, report.Outcome.Label(), report.Message)
		}
		findAsk(report.Task).unrequestedCount++
	}
	return app.requestContainersLocked(m)
}

// requestContainersLocked requests the containers that the app needs. It requests a gang
// only after the previous one is granted, since the two would otherwise merge.
func (app *mixedApp) requestContainersLocked(m *loadgen.Master) error {
	for i := range app.asks {
		ask := &app.asks[i]
		count := ask.unrequestedCount
		if ask.Gang {
			if ask.pendingCount > 0 || count < ask.gangSize {
				continue
			}
			count = ask.gangSize
		}
		if count > 0 {
			ask.unrequestedCount, ask.pendingCount = ask.unrequestedCount-count, ask.pendingCount+count
			if err := m.RequestContainers(ask.Ask, count); err != nil {
				return err
			}
		}
	}
	return nil
}
