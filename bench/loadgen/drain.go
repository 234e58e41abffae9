package loadgen

import (
	"context"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

const (
	// launchesPerDrain is about how many tasks a node receives, on average, in the time
	// for which a stalled node runs one.
	launchesPerDrain = 4
	// maxLaunchPause is how long the whole fleet may receive nothing before it is stalled.
	maxLaunchPause    = time.Second
	drainPollInterval = 10 * time.Millisecond
)

// StartDrainingStalledNodes makes a node that receives no tasks end its oldest ones anyway,
// until stop is called. SetMinFree alone would never free a node that a gang has reserved.
// The pace follows that of the launches, so the scheduler still determines the rate.
func (l *Load) StartDrainingStalledNodes() (stop func()) {
	ctx, cancel := context.WithCancel(l.ctx)
	var drainer sync.WaitGroup
	drainer.Go(func() {
		launchedAtDrain, lastLaunched, lastLaunchTime := l.LaunchedCount(), uint64(0), time.Now()
		for ; ctx.Err() == nil; time.Sleep(drainPollInterval) {
			if launched := l.LaunchedCount(); launched != lastLaunched {
				lastLaunched, lastLaunchTime = launched, time.Now()
			}
			if lastLaunched-launchedAtDrain >= uint64(launchesPerDrain*len(l.churnNodes)) || time.Since(lastLaunchTime) >= maxLaunchPause {
				launchedAtDrain, lastLaunchTime = lastLaunched, time.Now()
				for _, n := range l.churnNodes {
					n.drainIfStalled()
				}
			}
		}
	})
	return func() { cancel(); drainer.Wait() }
}

// drainIfStalled ends as many tasks as an average node has received since the previous
// call, if n has received none.
func (n *simulatedNode) drainIfStalled() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.hasLaunched {
		for range min(launchesPerDrain, len(n.tasks)) {
			n.endTaskLocked(0, spec.Exit_CAUSE_EXITED)
		}
	}
	n.hasLaunched = false
}
