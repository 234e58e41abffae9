package yarn

import (
	"cmp"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// toNodeReport converts info to a YARN report. A draining node is DECOMMISSIONING while it has
// containers, and DECOMMISSIONED afterward.
func toNodeReport(info *api.NodeInfo) *hadoop.NodeReport {
	id := toNodeID(info.Node)
	report := &hadoop.NodeReport{
		Id: id, HttpAddress: formatAddress(id), Rack: toRackPath(info.Node), Containers: int32(info.Containers),
		Used: toResource(info.Used.Vector()), Capacity: toResource(info.Capacity.Vector()),
		State: hadoop.NodeState_NODE_STATE_RUNNING, Health: cmp.Or(info.Status.GetUnhealthyReason(), info.Node.Name+" is "+info.State.Label()), HealthUnixMs: time.Now().UnixMilli(),
	}
	if partition := info.Node.Labels[partitionLabel]; partition != "" {
		report.Labels = []string{partition}
	}
	switch {
	case info.State == spec.NodeState_NODE_STATE_LOST:
		report.State = hadoop.NodeState_NODE_STATE_LOST
	case info.DrainLeftMs != nil && info.Containers > 0:
		report.State = hadoop.NodeState_NODE_STATE_DECOMMISSIONING
	case info.DrainLeftMs != nil:
		report.State = hadoop.NodeState_NODE_STATE_DECOMMISSIONED
	case info.State == spec.NodeState_NODE_STATE_SILENT, info.Status.GetUnhealthyReason() != "":
		report.State = hadoop.NodeState_NODE_STATE_UNHEALTHY
	}
	return report
}

func (c *call) listNodes(request *hadoop.NodesRequest) (*hadoop.NodesResponse, error) {
	response, states := &hadoop.NodesResponse{}, slices.Compact(slices.Sorted(slices.Values(request.States)))
	for page := (&api.ListNodesRequest{}); ; {
		listed, err := c.Nodes.List(c.ctx, page)
		if err != nil {
			return nil, err
		}
		for _, info := range listed.Nodes {
			report := toNodeReport(info)
			if _, matches := slices.BinarySearch(states, report.State); isYarnNode(info.Node) && (matches || len(states) == 0) {
				response.Reports = append(response.Reports, report)
			}
		}
		if page.Page = listed.Next; page.Page == "" {
			return response, nil
		}
	}
}

func (c *call) getClusterMetrics(*hadoop.Empty) (*hadoop.MetricsResponse, error) {
	nodes, err := c.listNodes(&hadoop.NodesRequest{})
	counts := map[hadoop.NodeState]int32{}
	for _, report := range nodes.GetReports() {
		counts[report.State]++
	}
	metrics := &hadoop.MetricsResponse_Metrics{
		Active: counts[hadoop.NodeState_NODE_STATE_RUNNING], Unhealthy: counts[hadoop.NodeState_NODE_STATE_UNHEALTHY], Lost: counts[hadoop.NodeState_NODE_STATE_LOST],
		Decommissioning: counts[hadoop.NodeState_NODE_STATE_DECOMMISSIONING], Decommissioned: counts[hadoop.NodeState_NODE_STATE_DECOMMISSIONED],
	}
	metrics.Nodes = metrics.Active + metrics.Unhealthy + metrics.Decommissioning
	return &hadoop.MetricsResponse{Metrics: metrics}, err
}
