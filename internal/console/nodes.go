package console

import (
	"context"
	"net/http"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A node is one element of the response of GET /api/nodes.
type node struct {
	usage
	Name       string            `json:"name"`
	Rack       string            `json:"rack"`
	Labels     map[string]string `json:"labels,omitempty"`
	State      string            `json:"state"`
	Capacity   amounts           `json:"capacity"`
	Containers uint64            `json:"containers"`

	UnhealthyReason string `json:"unhealthy_reason,omitempty"`
}

func toNode(info *api.NodeInfo) node {
	n := node{
		usage: toUsage(info.Used, info.Reserved), Name: info.Node.GetName(), Rack: info.Node.GetRack(), Labels: info.Node.GetLabels(),
		State: info.State.Label(), Capacity: toAmounts(info.Capacity), Containers: info.Containers, UnhealthyReason: info.Status.GetUnhealthyReason(),
	}
	switch {
	case info.State != spec.NodeState_NODE_STATE_READY:
	case info.DrainLeftMs != nil:
		n.State = "draining"
	case n.UnhealthyReason != "":
		n.State = "unhealthy"
	}
	return n
}

func (c *Console) fetchNodes(ctx context.Context, _ struct{}) ([]node, time.Duration, error) {
	infos, err := client.Collect(c.client.ListNodes(ctx))
	return mapSlice(infos, toNode), computeTTL(len(infos)), err
}

// A nodeDetail is the response of GET /api/nodes/{name}.
type nodeDetail struct {
	node
	Live         []container   `json:"live"`
	Reservations []reservation `json:"reservations"`
}

// A container describes a live container.
type container struct {
	ID        uint64  `json:"id"`
	App       string  `json:"app"`
	Key       string  `json:"key"`
	Node      string  `json:"node"`
	Task      string  `json:"task"`
	State     string  `json:"state"`
	Resources amounts `json:"resources"`
	// ForMs is how long the container has been running its current task, or has been idle.
	ForMs int64 `json:"for_ms"`
}

func toContainer(appID uint64, c *api.Container, nowMs int64) container {
	return container{c.Id, spec.FormatApp(appID), c.Key, c.Node, c.Task, getContainerState(c), toAmounts(c.Resources), c.ComputeElapsedMs(nowMs)}
}

func getContainerState(c *api.Container) string {
	switch {
	case c.Notice != nil || c.HasTimeLimitNotice:
		return stateUnderNotice
	case c.Busy:
		return stateRunning
	}
	return stateIdle
}

type reservation struct {
	App        string  `json:"app"`
	Key        string  `json:"key"`
	Resources  amounts `json:"resources"`
	Preempting bool    `json:"preempting"`
	ForMs      int64   `json:"for_ms"`
}

func (c *Console) handleNodeDetail(r *http.Request) (nodeDetail, time.Duration, error) {
	return c.nodeDetailCache.get(r.Context(), r.PathValue("name"))
}

func (c *Console) fetchNodeDetail(ctx context.Context, name string) (nodeDetail, time.Duration, error) {
	detail, err := c.client.Nodes.Get(ctx, &api.GetNodeRequest{Node: name})
	if err != nil {
		return nodeDetail{}, 0, err
	}
	return nodeDetail{
		node: toNode(detail.Info),
		Live: mapSlice(detail.Containers, func(c *api.NodeContainer) container { return toContainer(c.App, c.Container, detail.NowMs) }),
		Reservations: mapSlice(detail.Reservations, func(r *api.NodeReservation) reservation {
			return reservation{spec.FormatApp(r.App), r.Key, toAmounts(r.Resources), r.Reservation.GetPreempting(), r.Reservation.ComputeElapsedMs(detail.NowMs)}
		}),
	}, computeTTL(len(detail.Containers)), nil
}
