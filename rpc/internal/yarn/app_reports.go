package yarn

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// The reports in this file are built from API responses, so they reveal no more to a caller than
// the API does.

// nativeAppType is the application type of an app that was not submitted through YARN.
const nativeAppType = "BOBBIN"

// notAvailable is YARN's placeholder for a value that is unset or hidden from the caller.
const notAvailable = "N/A"

func (c *call) toAppReport(info *api.AppInfo) *hadoop.AppReport {
	id, status := fsm.AppID(info.Id), info.Status
	attempt := info.Attempts
	if isWaitingForMaster(info) {
		attempt++
	}
	report := &hadoop.AppReport{
		Id: c.key.toAppID(id), Attempt: c.key.toAttemptID(id, max(attempt, 1)), User: info.User, Queue: info.Queue, Name: cmp.Or(info.Name, notAvailable),
		Type: cmp.Or(info.Kind, nativeAppType), Tags: info.Tags, Unmanaged: !info.Managed, Priority: &hadoop.Priority{Value: info.Priority},
		SubmittedUnixMs: info.SubmittedUnixMs, StartedUnixMs: info.SubmittedUnixMs, EndedUnixMs: info.EndedUnixMs,
		Diagnostics: &info.Message, Progress: float32(status.GetProgress()) / spec.Million,
		Url: cmp.Or(status.GetUrl(), notAvailable), OriginalUrl: cmp.Or(status.GetUrl(), notAvailable), Host: notAvailable, Port: -1,
		Usage: &hadoop.AppReport_Usage{
			Containers: int32(info.Containers), Used: toResource(info.Used.Vector()), Reserved: toResource(info.Reserved.Vector()),
			Needed: toResource(info.Used.Vector().Add(info.Reserved.Vector())),
		},
	}
	if host, port, err := net.SplitHostPort(status.GetAddress()); err == nil {
		number, _ := strconv.ParseInt(port, 10, 32)
		report.Host, report.Port = host, int32(number)
	}
	if info.State.Ended() {
		report.Progress = 1
	}
	var final hadoop.FinalStatus
	report.State, final = toAppState(info)
	report.FinalStatus = &final
	return report
}

func isWaitingForMaster(info *api.AppInfo) bool {
	return info.Managed && info.MasterContainer == 0 && !info.State.Ended()
}

// toAppState returns the YARN state and final status of an app. As in YARN, an app whose master
// unregistered is FINISHED, whatever final status it reported.
func toAppState(info *api.AppInfo) (hadoop.AppState, hadoop.FinalStatus) {
	switch reportedStatus, unregistered := hadoop.FinalStatus_value[info.Status.GetResult()]; {
	case unregistered && info.State.Ended():
		return hadoop.AppState_APP_STATE_FINISHED, hadoop.FinalStatus(reportedStatus)
	case info.State == spec.AppState_APP_STATE_SUCCEEDED:
		return hadoop.AppState_APP_STATE_FINISHED, hadoop.FinalStatus_SUCCEEDED
	case info.State == spec.AppState_APP_STATE_FAILED:
		return hadoop.AppState_APP_STATE_FAILED, hadoop.FinalStatus_FAILED
	case info.State == spec.AppState_APP_STATE_KILLED:
		return hadoop.AppState_APP_STATE_KILLED, hadoop.FinalStatus_KILLED
	case info.Status != nil, info.Kind == "" && info.State == spec.AppState_APP_STATE_RUNNING:
		return hadoop.AppState_APP_STATE_RUNNING, hadoop.FinalStatus_UNDEFINED
	}
	return hadoop.AppState_APP_STATE_ACCEPTED, hadoop.FinalStatus_UNDEFINED
}

func (c *call) getAppDetail(id *hadoop.AppID) (*api.AppDetail, error) {
	app, err := c.key.resolveAppID(id)
	if err != nil {
		return nil, err
	}
	return c.Apps.Get(c.ctx, &api.GetAppRequest{App: uint64(app)})
}

// getAppReport implements getApplicationReport. For the owner of a live unmanaged app, the report
// includes the master token.
func (c *call) getAppReport(request *hadoop.AppRequest) (*hadoop.AppResponse, error) {
	detail, err := c.getAppDetail(request.App)
	if err != nil {
		return nil, err
	}
	info, report := detail.Info, c.toAppReport(detail.Info)
	switch {
	case isWaitingForMaster(info):
		explanation, err := c.Apps.Why(c.ctx, &api.WhyRequest{App: info.Id})
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(explanation.Asks, func(ask *api.WaitingAsk) bool { return ask.Key == spec.MasterKey }); i >= 0 {
			report.Diagnostics = new("the application master is waiting for a container: " + explanation.Asks[i].Reason)
		}
	case report.State == hadoop.AppState_APP_STATE_FAILED && info.Managed && info.Message != "":
		report.Diagnostics = new(explainFailure(detail))
	case !info.Managed && info.Kind != "" && !info.State.Ended() && info.User == c.Holder.Name:
		// An expired token must not be able to take over a registered master, and run new code.
		if _, isExpired := c.key.findExpiry(c.claims); !isExpired && c.lastApp == nil || info.Status == nil {
			report.MasterToken = c.key.signToken(claims{Kind: hadoop.MasterTokenKind, Holder: c.Holder, App: fsm.AppID(info.Id)}, "")
		}
	}
	return &hadoop.AppResponse{Report: report}, nil
}

// explainFailure returns the diagnostics of an app that has used all its attempts. The last output
// of the final attempt often lacks the cause, so the text includes the command that prints the full
// logs.
func explainFailure(app *api.AppDetail) string {
	var lastExit *spec.Exit
	for _, incident := range app.Incidents {
		if incident.Report.Task == spec.MasterKey {
			lastExit = incident.Report.Exit
		}
	}
	return fmt.Sprintf("%s%s\nFor the full output of all attempts: bobbin app logs --task %s %s",
		app.Info.Message, formatLastOutput(lastExit), spec.MasterKey, fsm.AppID(app.Info.Id))
}

func (c *call) listApps(request *hadoop.ListAppsRequest) (*hadoop.ListAppsResponse, error) {
	filter, err := c.newAppFilter(request)
	if err != nil {
		return nil, err
	}
	response, limit := &hadoop.ListAppsResponse{}, valueOrDefault(request.Limit, math.MaxInt64)
	for page := (&api.ListAppsRequest{Ended: true}); ; {
		listed, err := c.Apps.List(c.ctx, page)
		if err != nil {
			return nil, err
		}
		for _, info := range listed.Apps {
			if report := c.toAppReport(info); int64(len(response.Reports)) < limit && filter(report) {
				response.Reports = append(response.Reports, report)
			}
		}
		if page.Page = listed.Next; page.Page == 0 || int64(len(response.Reports)) >= limit {
			return response, nil
		}
	}
}

// maxFilterTerms limits the size of a filter, because every app is compared with every term.
const maxFilterTerms = 256

func (c *call) newAppFilter(request *hadoop.ListAppsRequest) (_ func(*hadoop.AppReport) bool, err error) {
	const ownScope = 2
	if terms := len(request.Types) + len(request.States) + len(request.Users) + len(request.Queues) + len(request.Tags); terms > maxFilterTerms {
		return nil, yarnException.Errorf("the filter has %d terms, and the limit is %d", terms, maxFilterTerms)
	}
	for i, name := range request.Queues {
		if request.Queues[i], err = c.resolveQueuePath(name); err != nil {
			return nil, err
		}
	}
	return func(report *hadoop.AppReport) bool {
		return matchesAny(request.Types, func(kind string) bool { return strings.EqualFold(kind, report.Type) }) &&
			matchesAny(request.States, func(state hadoop.AppState) bool { return state == report.State }) &&
			matchesAny(request.Users, func(user string) bool { return user == report.User }) &&
			matchesAny(request.Queues, func(path string) bool { return strings.HasPrefix(report.Queue+".", path+".") }) &&
			matchesAny(request.Tags, func(tag string) bool { return slices.Contains(report.Tags, strings.ToLower(tag)) }) &&
			request.StartedFrom <= report.StartedUnixMs && report.StartedUnixMs <= valueOrDefault(request.StartedTo, math.MaxInt64) &&
			request.EndedFrom <= report.EndedUnixMs && report.EndedUnixMs <= valueOrDefault(request.EndedTo, math.MaxInt64) &&
			(request.Scope != ownScope || report.User == c.Holder.Name) && valueOrDefault(request.Name, report.Name) == report.Name
	}, nil
}

// matchesAny reports whether any term matches. An empty list of terms matches everything.
func matchesAny[T any](terms []T, matches func(T) bool) bool {
	return len(terms) == 0 || slices.ContainsFunc(terms, matches)
}
