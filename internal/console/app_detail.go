package console

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// containersPerListItem is how many containers the leader can scan for the idle count at the cost
// of listing one item. It converts that scan into items for computeTTL.
const containersPerListItem = 25

// An appDetail is the response of GET /api/apps/{id}.
type appDetail struct {
	app
	Waits     []waitingAsk `json:"waits"`
	Timeline  Timeline     `json:"timeline"`
	IdleCount uint64       `json:"idle_count"`
	Idle      []container  `json:"idle"`
	Incidents []incident   `json:"incidents"`
}

// A waitingAsk is an ask that has pending containers, and the reason that they are not granted.
type waitingAsk struct {
	Key       string  `json:"key"`
	Pending   uint64  `json:"pending"`
	Resources amounts `json:"resources"`
	Reason    string  `json:"reason"`
}

// An incident is a task or container that failed, was preempted or was lost.
type incident struct {
	Container  uint64 `json:"container"`
	Node       string `json:"node"`
	Task       string `json:"task"`
	Outcome    string `json:"outcome"`
	Message    string `json:"message"`
	LastOutput string `json:"last_output"`
}

func toIncident(i *api.Incident) incident {
	report := i.Report
	return incident{report.Container, i.Node, report.Task, i.Outcome().Label(), i.Cause(), toPlainText(report.Exit.GetLastOutput())}
}

// parseAppID parses the {id} segment of r's path.
func parseAppID(r *http.Request) (uint64, error) {
	id, err := spec.ParseApp(r.PathValue("id"))
	if err != nil {
		return 0, status.Error(codes.InvalidArgument, err.Error())
	}
	return id, nil
}

func (c *Console) handleAppDetail(r *http.Request) (appDetail, time.Duration, error) {
	id, err := parseAppID(r)
	if err != nil {
		return appDetail{}, 0, err
	}
	return c.appDetailCache.get(r.Context(), id)
}

func (c *Console) handleKillApp(r *http.Request) (struct{}, time.Duration, error) {
	id, err := parseAppID(r)
	if err == nil {
		_, err = c.client.Apps.Kill(r.Context(), &api.KillRequest{App: id})
		c.appDetailCache.invalidateAll()
	}
	return struct{}{}, 0, err
}

// fetchAppDetail fetches only the first page of each list, however many containers the app has.
func (c *Console) fetchAppDetail(ctx context.Context, id uint64) (result appDetail, ttl time.Duration, _ error) {
	apps := c.client.Apps
	// Live containers are listed first, so that one that ends between the two calls appears in both
	// lists instead of in neither.
	live, err := apps.ListContainers(ctx, &api.ListContainersRequest{App: id})
	if err != nil {
		return result, 0, err
	}
	ended, err := apps.ListEnded(ctx, &api.ListEndedRequest{App: id})
	if err != nil {
		return result, 0, err
	}
	detail, err := apps.Get(ctx, &api.GetAppRequest{App: id})
	if err != nil {
		return result, 0, err
	}
	result = appDetail{
		app: toApp(detail.Info), Timeline: buildTimeline(detail, live.Containers, ended.Containers),
		IdleCount: detail.Idle, Incidents: mapSlice(detail.Incidents, toIncident),
	}
	ttl = computeTTL(len(result.Timeline.Spans) + int(detail.Info.Containers/containersPerListItem))

	var idle *api.ListContainersResponse
	if detail.Idle > 0 {
		if idle, err = apps.ListContainers(ctx, &api.ListContainersRequest{App: id, Idle: true}); err != nil {
			return result, 0, err
		}
	}
	result.Idle = mapSlice(idle.GetContainers(), func(c *api.Container) container { return toContainer(id, c, detail.NowMs) })

	var why *api.WhyResponse
	if detail.Info.Pending > 0 {
		ttl += policyQueryExtraTTL
		why, err = apps.Why(ctx, &api.WhyRequest{App: id})
	}
	result.Waits = mapSlice(why.GetAsks(), func(ask *api.WaitingAsk) waitingAsk {
		return waitingAsk{ask.Key, ask.Pending, toAmounts(ask.Resources), ask.Reason}
	})
	return result, ttl, err
}
