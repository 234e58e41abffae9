package bench

import (
	"context"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

// CPU is the CPU time of each group of processes. The kernel's resolution is 10 ms.
type CPU struct {
	Leader    float64 `json:"leader"`
	Followers float64 `json:"followers"`
	Load      float64 `json:"load"` // the simulated nodes and masters
}

// since returns the CPU seconds used since earlier, multiplied by scale and rounded to two
// decimals.
func (c CPU) since(earlier CPU, scale float64) CPU {
	delta := func(current, previous float64) float64 { return math.Round(100*scale*(current-previous)) / 100 }
	return CPU{delta(c.Leader, earlier.Leader), delta(c.Followers, earlier.Followers), delta(c.Load, earlier.Load)}
}

// A measurement is a snapshot of the counters at the start or end of the timed interval.
type measurement struct {
	cpu   CPU
	count uint64
	time  time.Time
}

func (b *benchmark) takeMeasurement(counter *atomic.Uint64) measurement {
	cpu := CPU{Leader: b.readCPUSeconds(b.leader.Pid), Load: b.readCPUSeconds(os.Getpid())}
	for _, name := range b.cluster.Servers {
		if name != b.leader.Name {
			cpu.Followers += b.readCPUSeconds(b.cluster.Process(name).Pid)
		}
	}
	return measurement{cpu, counter.Load(), time.Now()}
}

// readCPUSeconds returns the CPU time of the process pid. If that has exited it fails the load,
// because a result with fewer than three servers is invalid.
func (b *benchmark) readCPUSeconds(pid int) float64 {
	times, err := (&process.Process{Pid: int32(pid)}).Times()
	if err != nil {
		b.load.Fail(fmt.Errorf("reading a server's CPU time: %w", err))
		return 0
	}
	return times.User + times.System
}

func (b *benchmark) readLeaderRSS(ctx context.Context) (uint64, error) {
	leader, err := b.cluster.FindLeader(ctx)
	if err != nil {
		return 0, err
	}
	memory, err := (&process.Process{Pid: int32(leader.Pid)}).MemoryInfoWithContext(ctx)
	if err != nil {
		return 0, fmt.Errorf("reading the leader's memory: %w", err)
	}
	return memory.RSS, nil
}

// getRaftTerm waits until all servers agree on a leader, and returns the Raft term.
func (b *benchmark) getRaftTerm(ctx context.Context) (uint64, error) {
	if err := b.cluster.WaitUntilReady(ctx); err != nil {
		return 0, err
	}
	info, err := b.cluster.Client.Servers()[0].Cluster.Describe(ctx, &api.DescribeRequest{})
	return info.GetTerm(), err
}
