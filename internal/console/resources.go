package console

import (
	"maps"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// amounts maps resource names to quantities, in the units of spec.Resources.
type amounts map[string]int64

func toAmounts(r *spec.Resources) amounts { return maps.Collect(r.Vector().All()) }

// usage is the resources allocated and reserved in a cluster, a queue, a node or an app.
type usage struct {
	Used     amounts `json:"used"`
	Reserved amounts `json:"reserved"`
}

func toUsage(used, reserved *spec.Resources) usage {
	return usage{toAmounts(used), toAmounts(reserved)}
}
