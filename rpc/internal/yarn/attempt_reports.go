package yarn

import (
	"slices"

	"github.com/bobbin-sched/bobbin/internal/hadoop"
)

// maxListedAttempts limits how many earlier attempts are listed, from the most recent back.
const maxListedAttempts = 1000

var attemptStates = map[hadoop.AppState]hadoop.AttemptReport_State{
	hadoop.AppState_APP_STATE_ACCEPTED: hadoop.AttemptReport_LAUNCHED,
	hadoop.AppState_APP_STATE_RUNNING:  hadoop.AttemptReport_RUNNING,
	hadoop.AppState_APP_STATE_FINISHED: hadoop.AttemptReport_FINISHED,
	hadoop.AppState_APP_STATE_FAILED:   hadoop.AttemptReport_FAILED,
	hadoop.AppState_APP_STATE_KILLED:   hadoop.AttemptReport_KILLED,
}

func (c *call) listAttempts(request *hadoop.AppRequest) (*hadoop.AttemptsResponse, error) {
	detail, err := c.getAppDetail(request.App)
	if err != nil {
		return nil, err
	}
	info, app := detail.Info, c.toAppReport(detail.Info)
	response := &hadoop.AttemptsResponse{}
	for number := max(1, app.Attempt.Number-maxListedAttempts); number < app.Attempt.Number; number++ {
		response.Reports = append(response.Reports, &hadoop.AttemptReport{
			Id: &hadoop.AttemptID{App: app.Id, Number: number}, State: hadoop.AttemptReport_FAILED, Host: notAvailable, Port: -1, Url: notAvailable,
		})
	}
	latest := &hadoop.AttemptReport{
		Id: app.Attempt, State: attemptStates[app.State], Diagnostics: app.Diagnostics,
		Host: app.Host, Port: app.Port, Url: app.Url, OriginalUrl: app.Url,
	}
	if isWaitingForMaster(info) {
		latest.State = hadoop.AttemptReport_SCHEDULED
	} else if info.MasterContainer != 0 {
		latest.Master = &hadoop.ContainerID{Attempt: app.Attempt, Number: int64(info.MasterContainer)}
	}
	response.Reports = append(response.Reports, latest)
	return response, nil
}

func (c *call) getAttemptReport(request *hadoop.AttemptRequest) (*hadoop.AttemptsResponse, error) {
	response, err := c.listAttempts(&hadoop.AppRequest{App: request.Attempt.GetApp()})
	if err != nil {
		return nil, err
	}
	response.Reports = slices.DeleteFunc(response.Reports, func(report *hadoop.AttemptReport) bool { return report.Id.Number != request.Attempt.GetNumber() })
	if len(response.Reports) == 0 {
		return nil, attemptNotFound.Errorf("%s has no attempt %d", request.Attempt.GetApp().Text(), request.Attempt.GetNumber())
	}
	return response, nil
}
