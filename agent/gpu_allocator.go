package agent

import (
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/agent/internal/taskenv"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
)

const (
	gpuResource = "gpu"
	// maxGPUs is the number of device indexes that are assumed if the agent's environment lists no
	// devices.
	maxGPUs = 1024
)

// A gpuAllocator assigns each GPU to at most one task at a time. The scheduler ensures that tasks
// do not request more than the node's capacity.
type gpuAllocator struct {
	devices []string
	owners  map[string]client.TaskID // by device
}

// newGPUAllocator returns an allocator of the devices in the agent's own CUDA_VISIBLE_DEVICES, or
// of the indexes from 0 if that is empty.
func newGPUAllocator() *gpuAllocator {
	g := &gpuAllocator{owners: map[string]client.TaskID{}}
	g.devices = strings.FieldsFunc(os.Getenv(taskenv.GPUEnv), func(r rune) bool { return r == ',' || r == ' ' })
	if len(g.devices) == 0 {
		for i := range maxGPUs {
			g.devices = append(g.devices, strconv.Itoa(i))
		}
	}
	return g
}

// assign allocates the first count free devices to taskSpec, and hides all others from the task.
func (g *gpuAllocator) assign(taskSpec *supervisor.TaskSpec, count int64) error {
	for _, device := range g.devices {
		if int64(len(taskSpec.GPUs)) == count {
			break
		}
		if _, assigned := g.owners[device]; !assigned {
			taskSpec.GPUs = append(taskSpec.GPUs, device)
		}
	}
	if int64(len(taskSpec.GPUs)) < count {
		return fmt.Errorf("the task needs %d gpu but only %d are free; the node's gpu capacity exceeds the devices in the agent's %s", count, len(taskSpec.GPUs), taskenv.GPUEnv)
	}
	g.markAssigned(taskSpec.ID, taskSpec.GPUs)
	taskSpec.Command.Env = append(taskSpec.Command.Env, taskenv.GPUEnv+"="+strings.Join(taskSpec.GPUs, ","))
	return nil
}

func (g *gpuAllocator) markAssigned(id client.TaskID, devices []string) {
	for _, device := range devices {
		g.owners[device] = id
	}
}

func (g *gpuAllocator) release(id client.TaskID) {
	maps.DeleteFunc(g.owners, func(_ string, owner client.TaskID) bool { return owner == id })
}
