package waterfill

import (
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/scheduler/internal/quota"
)

// A Demand is the input and the result of Fill for one queue or app.
type Demand struct {
	Resources resource.Vector // what the queue or app uses and requests
	MaxShare  int64           // the largest amount in Resources: the share that satisfies the demand
	Guarantee int64           // the share that is filled before weights apply
	Weight    int64
	Share     int64 // the result, which Fill only raises
}

// NewDemand returns a demand for resources, with no guarantee and a share of 0.
func NewDemand(resources resource.Vector, weight int64) Demand {
	d := Demand{Resources: resources, Weight: weight}
	for _, amount := range resources.All() {
		d.MaxShare = max(d.MaxShare, amount)
	}
	return d
}

// ResourcesAt returns the resources in a share of the given size. They are in the
// proportions of d.Resources, because a container is granted all its resources together.
func (d *Demand) ResourcesAt(share int64) resource.Vector {
	if share >= d.MaxShare {
		return d.Resources
	}
	return d.Resources.Scale(share, d.MaxShare)
}

// FindMaxShareWithin returns the largest share whose resources exceed none of limits.
func (d *Demand) FindMaxShareWithin(limits quota.Limits) int64 {
	share := d.MaxShare
	for _, limit := range limits {
		if amount := d.Resources.Get(limit.Resource); amount > limit.Amount {
			share = min(share, resource.MulDiv(d.MaxShare, limit.Amount, amount))
		}
	}
	return share
}

// CapAt scales the demand down, if necessary, so that share satisfies it.
func (d *Demand) CapAt(share int64) {
	d.Resources, d.MaxShare = d.ResourcesAt(share), min(d.MaxShare, share)
}
