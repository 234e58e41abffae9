package scheduler

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// A gpuDemand holds the sums from which the typical cpu and memory per GPU of a set of
// containers is computed. They wrap instead of saturating, so that removing a container
// exactly undoes adding it.
type gpuDemand struct {
	gpuCount       int64
	cpu, memoryMiB perGPUSums
}

// perGPUSums are sums, over GPUs, of the amount of one resource that accompanies each.
type perGPUSums struct{ amounts, reciprocals int64 }

const (
	reciprocalScale = 1 << 40
	mebibyte        = 1 << 20
)

// add adds a container of the given size if sign is +1, and removes it if sign is -1. It
// ignores a container without GPUs.
func (d *gpuDemand) add(size resource.Vector, sign int64) {
	if gpuCount := size.Get(resource.GPU); gpuCount > 0 {
		d.gpuCount += sign * gpuCount
		d.cpu.add(size.CPU, gpuCount, sign)
		d.memoryMiB.add(size.Memory/mebibyte, gpuCount, sign)
	}
}

func (s *perGPUSums) add(amount, gpuCount, sign int64) {
	s.amounts += sign * amount
	s.reciprocals += sign * resource.MulDiv(gpuCount, reciprocalScale, max(1, amount/gpuCount))
}

// computeTypical returns the cpu and memory that a free GPU needs in order to be useful.
// d.gpuCount must be positive.
//
// Each is the harmonic mean, which is the common size if all containers are alike, and
// otherwise leans toward the small ones that can fill a remainder. So that a few tiny
// containers cannot dominate it, it is at least half the arithmetic mean.
func (d *gpuDemand) computeTypical() resource.Vector {
	computeMean := func(s perGPUSums) int64 {
		return max(1, resource.MulDiv(d.gpuCount, reciprocalScale, max(1, s.reciprocals)), s.amounts/d.gpuCount/2)
	}
	return resource.Vector{CPU: computeMean(d.cpu), Memory: resource.MulDiv(computeMean(d.memoryMiB), mebibyte, 1)}
}

// A gpuContainer is a live container that is counted in nodeIndex.gpuDemand.
type gpuContainer struct {
	id   fsm.ContainerID
	size resource.Vector
}

// refreshGPUDemand accounts for the containers that have started or ended on the GPU
// node n since its last refresh.
func (x *nodeIndex) refreshGPUDemand(n *node) {
	slots := n.Slots // in ID order, like n.gpuContainers
	n.gpuContainers = slices.DeleteFunc(n.gpuContainers, func(c gpuContainer) bool {
		for len(slots) > 0 && slots[0].Container < c.id {
			slots = slots[1:]
		}
		hasEnded := len(slots) == 0 || slots[0].Container != c.id
		if hasEnded {
			x.gpuDemand.add(c.size, -1)
		}
		return hasEnded
	})
	for _, slot := range slots {
		if slot.Container <= n.lastContainerID {
			continue
		}
		n.lastContainerID = slot.Container
		if c, _ := x.state.Container(x.state.App(slot.App), slot.Container); c.Size.Get(resource.GPU) > 0 {
			n.gpuContainers = append(n.gpuContainers, gpuContainer{c.ID, c.Size})
			x.gpuDemand.add(c.Size, +1)
		}
	}
}

// estimateDemandPerGPU returns the typical cpu and memory per GPU of the live containers
// and one more of the given size. If none of them has a GPU, it assumes that GPU nodes
// were built in the proportions that their containers need.
func (x *nodeIndex) estimateDemandPerGPU(size resource.Vector) resource.Vector {
	demand := x.gpuDemand
	if demand.add(size, +1); demand.gpuCount <= 0 {
		demand = gpuDemand{}
		demand.add(x.all.gpuNodeCapacity, +1)
	}
	demand.gpuCount = max(1, demand.gpuCount)
	return demand.computeTypical()
}
