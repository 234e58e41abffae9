package agent

import (
	"fmt"
	"runtime"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// detectCapacity returns the node's capacity: Options.Resources, with defaults for cpu and memory.
// Those are the machine's, within the cgroup limits of the supervisor. Its limits are the ones that
// tasks inherit, and under systemd they are not the agent's.
func (o Options) detectCapacity(supervisorPID int) (resource.Vector, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return resource.Vector{}, fmt.Errorf("cannot read this machine's memory size: %w", err)
	}
	limits := process.ClampToCgroup(supervisorPID, process.Limits{CPU: 1000 * int64(runtime.NumCPU()), Memory: int64(memory.Total)})
	return o.overrideResources(resource.Vector{CPU: limits.CPU, Memory: limits.Memory})
}

// overrideResources returns defaults with the amounts that Options.Resources lists.
func (o Options) overrideResources(defaults resource.Vector) (resource.Vector, error) {
	if o.Resources == "" {
		return defaults, nil
	}
	capacity, err := quantity.ParseVector(defaults, o.Resources)
	if err != nil {
		return resource.Vector{}, fmt.Errorf("--resources: %w", err)
	}
	return capacity, nil
}
