package scheduler

import (
	"cmp"

	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/nodeindex"
)

const (
	// gpuScale is one GPU in the fixed point of stranded GPUs.
	gpuScale = 1 << 20
	// strandingStep is the resolution at which nodes are compared, so that a rounding
	// error does not break a tie.
	strandingStep = gpuScale / 256
	// minEmptyNodeStranding is the least that a container is considered to strand on an
	// empty node, since that can no longer run a container that needs all its GPUs.
	minEmptyNodeStranding = gpuScale / 4
	// maxDeviceCountsCompared bounds a search of nodes that have very many GPUs each.
	maxDeviceCountsCompared = 17
)

// A packer chooses the node for one container among nodes that have the same device.
// It minimizes the growth in stranded GPUs, which are free GPUs that lack the cpu or
// memory to be used. Then it takes the best fit, which keeps whole nodes free.
type packer struct {
	ask          *ask
	device       string
	demandPerGPU resource.Vector // only if device is gpu

	best          *node
	bestStranding int64
}

// packContainer returns the node for a container of the ask, given leastAllocated, the
// result of findBestNode. It stays within that node's class and locality level.
func (s *Scheduler) packContainer(a *ask, leastAllocated *node) *node {
	p := packer{ask: a, device: leastAllocated.device}
	switch {
	case leastAllocated.class == gpuNode:
		p.demandPerGPU = s.nodes.estimateDemandPerGPU(a.size)
	case leastAllocated.class == plainNode || a.size.Get(p.device) == 0:
		return leastAllocated
	}
	p.keepIfBetter(leastAllocated)
	switch a.locality.distanceTo(leastAllocated) {
	case nodeLocal:
		for _, n := range a.locality.nodes {
			if n.Score > 0 && p.acceptsNode(n) {
				p.keepIfBetter(n)
			}
		}
	case rackLocal:
		for _, rack := range a.locality.racks {
			p.searchGroup(&rack.groups[leastAllocated.class])
		}
	case anyNode:
		p.searchGroup(&a.pool.groups[leastAllocated.class])
	}
	return p.best
}

func (p *packer) acceptsNode(n *node) bool {
	return n.device == p.device && p.ask.size.FitsIn(n.Free) && p.ask.allowsNode(n)
}

// searchGroup compares at most three nodes for each number of free GPUs: the best fit,
// the best fit that would be left with no stranded GPU, and failing that the node with
// the most free cpu. That packs as well as comparing all of them.
func (p *packer) searchGroup(g *nodeGroup) {
	size := newSortKey(p.ask.size, p.device)
	minimum := size
	for range maxDeviceCountsCompared {
		n := g.findBestFit(minimum, p.acceptsNode)
		if n == nil {
			return
		}
		if p.keepIfBetter(n); n.class != gpuNode {
			return
		}
		freeGPUs := n.countFreeDevices()
		ample := newSortKey(p.demandPerGPU.Times(freeGPUs-size.Devices).Add(resource.Vector{CPU: size.CPU, Memory: size.Memory}), "")
		if minimum.Devices, ample.Devices = freeGPUs, freeGPUs; n.Free.CPU < ample.CPU || n.Free.Memory < ample.Memory {
			if n = g.findByFree(ample, freeGPUs, nodeindex.Ascending, p.acceptsNode); n == nil {
				n = g.findByFree(minimum, freeGPUs, nodeindex.Descending, p.acceptsNode)
			}
			p.keepIfBetter(n)
		}
		minimum.Devices++
	}
}

func (p *packer) keepIfBetter(n *node) {
	stranding := p.computeStranding(n)
	if p.best == nil || cmp.Or(
		cmp.Compare(stranding, p.bestStranding), cmp.Compare(n.countFreeDevices(), p.best.countFreeDevices()),
		cmp.Compare(n.Free.CPU, p.best.Free.CPU), cmp.Compare(n.Free.Memory, p.best.Free.Memory), cmp.Compare(n.ID, p.best.ID),
	) < 0 {
		p.best, p.bestStranding = n, stranding
	}
}

// computeStranding returns how many more GPUs would be stranded on n after the grant, in
// units of strandingStep. It is negative if the container would use stranded GPUs.
func (p *packer) computeStranding(n *node) int64 {
	if n.class != gpuNode {
		return 0
	}
	before, size := newSortKey(n.Free, p.device), newSortKey(p.ask.size, p.device)
	after := nodeindex.Key{Devices: before.Devices - size.Devices, CPU: before.CPU - size.CPU, Memory: before.Memory - size.Memory}
	growth := p.countStrandedGPUs(after) - p.countStrandedGPUs(before)
	if n.isEmpty() {
		growth = max(growth, minEmptyNodeStranding)
	}
	return (growth + strandingStep/2) &^ (strandingStep - 1) / strandingStep
}

// countStrandedGPUs returns how many of the GPUs in free lack demandPerGPU, in fixed point.
func (p *packer) countStrandedGPUs(free nodeindex.Key) int64 {
	usable := min(resource.MulDiv(free.CPU, gpuScale, p.demandPerGPU.CPU), resource.MulDiv(free.Memory, gpuScale, p.demandPerGPU.Memory))
	return max(0, resource.MulDiv(free.Devices, gpuScale, 1)-usable)
}
