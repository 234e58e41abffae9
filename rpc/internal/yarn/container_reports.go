package yarn

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func (c *call) listContainers(request *hadoop.AttemptRequest) (*hadoop.ContainersResponse, error) {
	detail, err := c.getAppDetail(request.Attempt.GetApp())
	if err != nil {
		return nil, err
	}
	response := &hadoop.ContainersResponse{}
	if request.Attempt.Number != int32(max(detail.Info.Attempts, 1)) {
		return response, nil // all live containers are listed under the current attempt
	}
	for page := (&api.ListContainersRequest{App: detail.Info.Id}); ; {
		reports, nextPage, err := c.listContainerPage(detail, page)
		response.Reports = append(response.Reports, reports...)
		page.Page = nextPage
		if err != nil || nextPage == 0 {
			return response, err
		}
	}
}

func (c *call) getContainerReport(request *hadoop.ContainerRequest) (*hadoop.ContainersResponse, error) {
	id := request.Container
	detail, err := c.getAppDetail(id.GetAttempt().GetApp())
	if err != nil {
		return nil, err
	}
	reports, _, err := c.listContainerPage(detail, &api.ListContainersRequest{App: detail.Info.Id, Page: uint64(id.Number - 1)})
	if err != nil {
		return nil, err
	}
	if len(reports) == 0 || reports[0].Id.Number != id.Number {
		return nil, containerNotFound.Errorf("%s is not running", id.Text())
	}
	return &hadoop.ContainersResponse{Reports: reports[:1]}, nil
}

// listContainerPage returns the reports for one page of containers. nextPage is 0 after the last
// page.
func (c *call) listContainerPage(app *api.AppDetail, page *api.ListContainersRequest) (reports []*hadoop.ContainerReport, nextPage uint64, _ error) {
	listed, err := c.Apps.ListContainers(c.ctx, page)
	if err != nil {
		return nil, 0, err
	}
	err = c.ReadCommittedState(func(state *fsm.State) error {
		for _, container := range listed.Containers {
			stored := state.NodeByName(container.Node)
			if stored == nil {
				continue // since the listing, the container has ended and its node has been removed
			}
			origin, node := parseAskKey(container.Key, max(app.Info.Attempts, 1)), toNodeID(stored.Spec)
			reports = append(reports, &hadoop.ContainerReport{
				Id:   c.key.toContainerID(fsm.AppID(page.App), origin.attempt, fsm.ContainerID(container.Id)),
				Node: node, HttpAddress: formatAddress(node), Size: toResource(container.Resources.Vector()),
				Priority: &hadoop.Priority{Value: origin.priority}, State: hadoop.ContainerState_CONTAINER_STATE_RUNNING,
				GrantedUnixMs: container.GrantedUnixMs,
			})
		}
		return nil
	})
	return reports, listed.Next, err
}
