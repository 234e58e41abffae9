package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// runFill requests containers that all fit in the cluster, and times from the first ask to the last
// grant.
func (b *benchmark) runFill(ctx context.Context) (start, end measurement, _ error) {
	target := b.granted.Load() + uint64(b.Containers)
	var lastGrantTime atomic.Pointer[time.Time]
	masters, err := b.submitApps(ctx, func(_ *loadgen.Master, message *api.MasterNews) error {
		switch granted := b.countMessage(message); {
		case granted > target:
			return errors.New("more containers were granted than were requested")
		case granted == target:
			lastGrantTime.CompareAndSwap(nil, new(time.Now()))
		}
		return nil
	})
	if err != nil {
		return start, end, err
	}
	ask := loadgen.NewLongTaskAsk(1, 1)
	start = b.takeMeasurement(&b.granted)
	for i, master := range masters {
		if err := master.RequestContainers(ask, loadgen.SplitEvenly(b.Containers, i, len(masters))); err != nil {
			return start, end, err
		}
	}
	if err := loadgen.WaitUntil(ctx, func() (bool, string) {
		return lastGrantTime.Load() != nil, fmt.Sprintf("%d of %d containers are granted", b.granted.Load()-start.count, b.Containers)
	}); err != nil {
		return start, end, err
	}
	end = b.takeMeasurement(&b.granted)
	end.time = *lastGrantTime.Load()
	return start, end, nil
}
