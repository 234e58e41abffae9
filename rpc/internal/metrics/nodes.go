package metrics

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/monitor"
)

// maxSampledReasons bounds the series of unhealthyNodes. Further reasons are counted as "other".
const maxSampledReasons = 50

var (
	clusterNodes   = monitor.NewGauge("bobbin_cluster_nodes", "Nodes by state: ready, unhealthy, draining, silent or lost.", "state")
	unhealthyNodes = monitor.NewGauge("bobbin_cluster_unhealthy_nodes", "Unhealthy nodes that are not lost, by the reason that their agents report.", "reason")
)

func sampleNodes(samples monitor.Samples, state *fsm.State) {
	countsByState := map[string]int{"ready": 0, "unhealthy": 0, "draining": 0, "silent": 0, "lost": 0}
	countsByReason := map[string]int{"other": 0} // so that the metric always has a series
	for node := range state.Nodes() {
		countsByState[getStateLabel(node)]++
		if reason := node.UnhealthyReason; reason != "" && node.State != spec.NodeState_NODE_STATE_LOST {
			if countsByReason[reason] == 0 && len(countsByReason) > maxSampledReasons {
				reason = "other"
			}
			countsByReason[reason]++
		}
	}
	for label, count := range countsByState {
		samples.Add(clusterNodes, float64(count), label)
	}
	for reason, count := range countsByReason {
		samples.Add(unhealthyNodes, float64(count), reason)
	}
}

func getStateLabel(node *fsm.Node) string {
	switch {
	case node.State != spec.NodeState_NODE_STATE_READY:
	case node.Draining():
		return "draining"
	case !node.Healthy():
		return "unhealthy"
	}
	return node.State.Label()
}
