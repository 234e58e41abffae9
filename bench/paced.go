package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const pacedWarmUp = time.Second

// runPaced requests containers at a fixed rate and measures the latency of each grant. The cluster
// is kept three quarters full, so that no ask waits for free resources.
func (b *benchmark) runPaced(ctx context.Context) (start, end measurement, _ error) {
	p := newPacer(b.Options, newChurnAsks())
	masters, err := b.submitApps(ctx, func(m *loadgen.Master, message *api.MasterNews) error {
		p.recordGrants(m, message)
		b.countMessage(message)
		return nil
	})
	if err != nil {
		return start, end, err
	}
	freeCores := b.fleet.Cores / 4
	countPerSize := b.Nodes * (b.fleet.Cores - freeCores) / churnAskTotalCores
	target := b.granted.Load() + uint64(countPerSize*len(p.asks))
	for i, master := range masters {
		for _, ask := range p.asks {
			if err := master.RequestContainers(ask, loadgen.SplitEvenly(countPerSize, i, len(masters))); err != nil {
				return start, end, err
			}
		}
	}
	if err := loadgen.WaitForCount(ctx, func() uint64 { return min(b.granted.Load(), b.load.LaunchedCount()) }, target, "containers are running"); err != nil {
		return start, end, err
	}
	b.load.SetMinFree(loadgen.Amounts{Millicores: int64(freeCores) * loadgen.MillicoresPerCore})
	defer b.load.SetMinFree(loadgen.Amounts{})

	p.start(masters, pacedWarmUp)
	warmUpAsks := ceilDiv(b.Rate*int(pacedWarmUp/time.Second), b.Burst)
	if err := p.sendAsksUntil(ctx, warmUpAsks); err != nil {
		return start, end, err
	}
	start = b.takeMeasurement(&b.granted)
	if err := p.sendAsksUntil(ctx, warmUpAsks+ceilDiv(b.Containers, b.Burst)); err != nil {
		return start, end, err
	}
	err = loadgen.WaitForCount(ctx, b.granted.Load, target+uint64(p.askCount*b.Burst), "containers are granted")
	latencies, _ := p.takeLatencies()
	b.result.GrantMs = new(summarizeLatencies(latencies))
	return start, b.takeMeasurement(&b.granted), err
}

// A pacer is an open-loop load generator: it sends asks on a fixed schedule, whether or not earlier
// ones have been granted. Latency is measured from an ask's due time, so a stall anywhere,
// including in this process, counts against every ask that it delays.
type pacer struct {
	rate, burst int
	asks        []*spec.Ask
	masters     []*loadgen.Master
	startTime   time.Time
	askCount    int // the number of asks sent so far

	mu        sync.Mutex
	warmUp    time.Duration             // asks that are due before this offset are not timed
	dueTimes  map[askID][]time.Duration // offsets from startTime of the pending containers, oldest first
	latencies []float64                 // in milliseconds
}

// An askID identifies an ask. Its containers are granted in the order of their requests.
type askID struct {
	app uint64
	key string
}

func newPacer(options Options, asks []*spec.Ask) *pacer {
	return &pacer{rate: options.Rate, burst: options.Burst, asks: asks, dueTimes: map[askID][]time.Duration{}}
}

// start starts the schedule. The masters must have no pending containers.
func (p *pacer) start(masters []*loadgen.Master, warmUp time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.masters, p.warmUp, p.startTime = masters, warmUp, time.Now()
}

// sendAsksUntil sends asks on schedule until askCount reaches totalAsks. It rotates through the
// masters and the container sizes.
func (p *pacer) sendAsksUntil(ctx context.Context, totalAsks int) error {
	for ; p.askCount < totalAsks; p.askCount++ {
		due := time.Duration(float64(p.askCount*p.burst) / float64(p.rate) * float64(time.Second))
		time.Sleep(due - time.Since(p.startTime))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		round, i := p.askCount/len(p.masters), p.askCount%len(p.masters)
		master, ask := p.masters[i], p.asks[(round+i)%len(p.asks)]
		id := askID{master.App, ask.Key}
		p.mu.Lock()
		for range p.burst {
			p.dueTimes[id] = append(p.dueTimes[id], due)
		}
		p.mu.Unlock()
		if err := master.RequestContainers(ask, p.burst); err != nil {
			return fmt.Errorf("requesting containers for %s: %w", spec.FormatApp(master.App), err)
		}
	}
	return nil
}

// recordGrants records the latency of each grant in message.
func (p *pacer) recordGrants(m *loadgen.Master, message *api.MasterNews) {
	if len(message.Grants) == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Since(p.startTime)
	for _, grant := range message.Grants {
		id := askID{m.App, grant.Key}
		if dueTimes := p.dueTimes[id]; len(dueTimes) > 0 { // empty for containers requested before start
			if dueTimes[0] >= p.warmUp {
				p.latencies = append(p.latencies, ToMilliseconds(now-dueTimes[0]))
			}
			p.dueTimes[id] = dueTimes[1:]
		}
	}
}

// takeLatencies returns the latencies recorded since the previous call, and the number of
// containers that are still pending.
func (p *pacer) takeLatencies() (latencies []float64, waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, dueTimes := range p.dueTimes {
		waiting += len(dueTimes)
	}
	latencies, p.latencies = p.latencies, nil
	return latencies, waiting
}
