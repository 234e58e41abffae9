package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// maxSearchResults limits the apps that one search returns.
const maxSearchResults = 200

// An app is the summary of an app that the list and detail pages show.
type app struct {
	usage
	ID              string         `json:"id"`
	Name            string         `json:"name"`
	User            string         `json:"user"`
	Queue           string         `json:"queue"`
	Priority        int32          `json:"priority"`
	State           string         `json:"state"`
	Message         string         `json:"message"`
	SubmittedUnixMs int64          `json:"submitted_unix_ms"`
	EndedUnixMs     int64          `json:"ended_unix_ms"`
	ElapsedMs       int64          `json:"elapsed_ms"`
	Containers      uint64         `json:"containers"`
	Pending         uint64         `json:"pending"`
	Counters        *spec.Counters `json:"counters"`
}

func toApp(info *api.AppInfo) app {
	return app{
		usage: toUsage(info.Used, info.Reserved), ID: spec.FormatApp(info.Id), Name: info.Name, User: info.User, Queue: info.Queue,
		Priority: info.Priority, State: info.State.Label(), Message: info.Message, SubmittedUnixMs: info.SubmittedUnixMs, EndedUnixMs: info.EndedUnixMs,
		ElapsedMs: info.ComputeElapsedMs(time.Now().UnixMilli()), Containers: info.Containers, Pending: info.Pending, Counters: info.Counters,
	}
}

func (c *Console) fetchApps(ctx context.Context, includeEnded bool) ([]app, time.Duration, error) {
	infos, err := client.Collect(c.client.ListApps(ctx, includeEnded))
	return mapSlice(infos, toApp), computeTTL(len(infos)), err
}

// A searchResult is the response of GET /api/apps. Total also counts the matches beyond Apps.
type searchResult struct {
	Apps  []app `json:"apps"`
	Total int   `json:"total"`
}

// handleAppSearch searches the cached list that all pages share, so that typing a query adds no
// load on the leader.
func (c *Console) handleAppSearch(r *http.Request) (searchResult, time.Duration, error) {
	apps, ttl, err := c.appListCache.get(r.Context(), r.FormValue("show") != "active")
	return searchApps(apps, r.FormValue("q")), ttl, err
}

// searchApps returns the apps that match every whitespace-separated term of query.
func searchApps(apps []app, query string) searchResult {
	terms, result := strings.Fields(query), searchResult{Apps: []app{}}
	for _, a := range apps {
		if slices.ContainsFunc(terms, func(term string) bool { return !a.matchesTerm(term) }) {
			continue
		}
		if result.Total++; result.Total <= maxSearchResults {
			result.Apps = append(result.Apps, a)
		}
	}
	return result
}

// matchesTerm reports whether a matches "user:NAME", "queue:NAME", or any other term as a
// case-insensitive substring.
func (a app) matchesTerm(term string) bool {
	if user, ok := strings.CutPrefix(term, "user:"); ok {
		return a.User == user
	}
	if queue, ok := strings.CutPrefix(term, "queue:"); ok {
		return spec.IsInQueue(a.Queue, queue)
	}
	text := strings.Join([]string{a.ID, a.Name, a.User, a.Queue, a.State}, " ")
	return strings.Contains(strings.ToLower(text), strings.ToLower(term))
}
