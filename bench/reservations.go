package bench

import (
	"context"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

const reservationPollInterval = 100 * time.Millisecond

// startSamplingReservations polls the number of active reservations until stop is called.
func (b *benchmark) startSamplingReservations(ctx context.Context) (stop func() (mean, maximum uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	var sum, sampleCount, maximum uint64
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(reservationPollInterval) {
			if status, err := b.cluster.Client.Cluster.Status(ctx, &api.StatusRequest{}); err == nil {
				sum, sampleCount, maximum = sum+status.Reservations, sampleCount+1, max(maximum, status.Reservations)
			}
		}
	})
	return func() (uint64, uint64) {
		cancel()
		sampler.Wait()
		return sum / max(sampleCount, 1), maximum
	}
}
