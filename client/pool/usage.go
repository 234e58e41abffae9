package pool

import (
	"time"

	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// Usage counts a [Pool]'s tasks and containers at one moment. It is the zero value once the last
// container has ended and no task is queued.
type Usage struct {
	// Queued is the number of tasks that have not started.
	Queued int
	// Running is the number of tasks that have started and not ended.
	Running int
	// Pending is the number of containers that are requested and not yet granted.
	Pending int
	// Containers is the number of containers that are granted and have not ended.
	Containers int
	// Held is the sum of those containers' sizes.
	Held resource.Vector
	// Idle is the number of containers that have no task and have not been released.
	Idle int
	// LongestIdle is the longest time for which any of them has been idle.
	LongestIdle time.Duration
}

func (s *poolState) computeUsage(now time.Time) Usage {
	usage := Usage{Containers: len(s.containers), Held: s.heldResources, Idle: len(s.idleContainers)}
	for _, g := range s.groupsByPriority {
		usage.Queued += g.queuedCount + len(g.retries.entries)
		if g.gang != nil {
			usage.Queued += g.gang.size
		}
		usage.Running += g.runningCount
		if !s.appEnded && g.requestedTotal > g.grantedTotal {
			usage.Pending += int(g.requestedTotal - g.grantedTotal)
		}
	}
	for _, c := range s.idleContainers {
		usage.LongestIdle = max(usage.LongestIdle, now.Sub(c.lastTransition))
	}
	return usage
}
