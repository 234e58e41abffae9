package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestAPIRequiresSameOriginAndSecret(t *testing.T) {
	handler := (&Console{secret: "right"}).newHandler(t.Context())
	const consoleOrigin = "http://127.0.0.1:7070"
	for _, test := range []struct {
		method, url, origin, secret string
		expectedStatus              int
	}{
		{"GET", consoleOrigin + "/", "", "", http.StatusOK},
		{"GET", consoleOrigin + "/api/cluster", consoleOrigin, "right", http.StatusOK},
		{"GET", "http://localhost:9/api/cluster", "", "right", http.StatusOK},
		{"GET", consoleOrigin + "/api/cluster", "", "", http.StatusUnauthorized},
		{"GET", consoleOrigin + "/api/cluster?secret=right", "", "wrong", http.StatusUnauthorized},
		{"POST", consoleOrigin + "/api/apps/app-1/kill", consoleOrigin, "", http.StatusUnauthorized},
		{"GET", consoleOrigin + "/api/apps/app-1/kill", consoleOrigin, "right", http.StatusMethodNotAllowed},
		{"POST", consoleOrigin + "/api/apps/app-1/kill", "http://127.0.0.1:7071", "right", http.StatusForbidden},
		{"POST", consoleOrigin + "/api/apps/app-1/kill", "null", "right", http.StatusForbidden},
		{"GET", "http://localhost.example:7070/api/cluster", "", "right", http.StatusForbidden},
		{"GET", consoleOrigin + "/api/apps/nonsense", "", "right", http.StatusBadRequest},
	} {
		request, response := httptest.NewRequest(test.method, test.url, nil), httptest.NewRecorder()
		request.Header.Set("Origin", test.origin)
		request.Header.Set("Authorization", "Bearer "+test.secret)
		handler.ServeHTTP(response, request)
		assert.Equal(t, test.expectedStatus, response.Code, test)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
		assert.Equal(t, "no-referrer", response.Header().Get("Referrer-Policy"))
		assert.Empty(t, response.Header().Get("Set-Cookie"))
		assert.NotContains(t, response.Body.String(), "right")
	}
}

func TestCacheSharesOneFetchUntilTTLExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetchCount atomic.Int64
		var c cache[string, int64]
		c.init(t.Context(), func(ctx context.Context, _ string) (int64, time.Duration, error) {
			time.Sleep(time.Second)
			return fetchCount.Add(1), 5 * time.Second, ctx.Err()
		})
		assertValue := func(expected int64) {
			actual, _, err := c.get(t.Context(), "key")
			if assert.NoError(t, err) {
				assert.Equal(t, expected, actual)
			}
		}
		canceledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := c.get(canceledCtx, "key")
		require.ErrorIs(t, err, context.Canceled, "a canceled request fails, but its fetch continues")

		var requests sync.WaitGroup
		for range 20 {
			requests.Go(func() { assertValue(1) })
		}
		requests.Wait()
		time.Sleep(4 * time.Second)
		assertValue(1)
		time.Sleep(time.Second)
		assertValue(2)
		c.invalidateAll()
		assertValue(3)
	})
}

func TestLogTailIsSharedUntilIdleTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var openStreams atomic.Int64
		var tailer logTailer
		taskOutput := make(chan string)
		tailer.init(t.Context(), func(ctx context.Context, _ *api.LogsRequest, handle func(*api.LogsResponse) error) (err error) {
			defer openStreams.Add(-1)
			for openStreams.Add(1); err == nil; {
				select {
				case text := <-taskOutput:
					err = handle(&api.LogsResponse{Output: []*api.Output{{Data: []byte(text)}}})
				case <-ctx.Done():
					err = errors.New("canceled")
				}
			}
			return err
		})
		readAfter := func(previous excerpt) excerpt {
			synctest.Wait()
			request := httptest.NewRequest("GET", fmt.Sprintf("/?tail=%s&next=%d", previous.Tail, previous.Next), nil)
			request.SetPathValue("id", "app-1")
			response, _, err := tailer.handleLogs(request)
			require.NoError(t, err)
			return response
		}
		first := readAfter(excerpt{})
		taskOutput <- "\x1b[31mred\x1b[0m\r\n10%\r100%\n\xff"
		second := readAfter(first)
		assert.Equal(t, []string{"red", "100%", "\uFFFD"}, mapSlice(second.Lines, func(l logLine) string { return l.Text }))
		assert.Empty(t, readAfter(second).Lines)
		taskOutput <- strings.Repeat("x\n", 2*maxTailLines)
		assert.Len(t, readAfter(second).Lines, maxTailLines)
		assert.EqualValues(t, 1, openStreams.Load())

		time.Sleep(tailIdleTimeout + time.Second)
		assert.Zero(t, openStreams.Load())
		assert.NotEqual(t, first.Tail, readAfter(second).Tail)
	})
}

func TestSearchAppsMatchesEveryTermAndLimitsResults(t *testing.T) {
	apps := []app{
		{ID: "app-3", Name: "Nightly ETL", User: "anna", Queue: "root.prod.etl", State: "running"},
		{ID: "app-2", Name: "etl", User: "ann", Queue: "root.production", State: "failed"},
	}
	for query, expected := range map[string]string{
		"": "app-3 app-2", "etl": "app-3 app-2", " nightly  RUN ": "app-3", "user:ann": "app-2", "queue:prod": "app-3", "queue:root failed": "app-2", "none": "",
	} {
		assert.Equal(t, expected, strings.Join(mapSlice(searchApps(apps, query).Apps, func(a app) string { return a.ID }), " "), query)
	}
	result := searchApps(make([]app, 3*maxSearchResults), "")
	assert.Len(t, result.Apps, maxSearchResults)
	assert.Equal(t, 3*maxSearchResults, result.Total)
}

func TestCoalescedNodeEventsDoNotDisplaceElections(t *testing.T) {
	var log eventLog
	elected := &spec.Event{Kind: spec.Event_KIND_LEADER_ELECTED}
	log.addEvents([]*spec.Event{elected, elected}, true)
	for i := range 1000 {
		log.addEvents([]*spec.Event{{Kind: spec.Event_KIND_NODE_LOST, Node: fmt.Sprint(i), UnixMs: int64(i)}}, false)
	}
	require.Len(t, log.recent, 3)
	assert.Equal(t, 999, log.recent[0].CoalescedCount)
}

func TestReportTruncationKeepsEarliestSpansAndRows(t *testing.T) {
	report := Report{Tables: []Table{{Title: "Empty"}, {Title: "Long", Rows: make([][]string, maxTableRows+1)}}}
	for i := range maxReportSpans + 2 {
		report.Timeline.Spans = append(report.Timeline.Spans, Span{Start: float64(maxReportSpans + 1 - i)})
	}
	report = report.truncateToLimits()
	require.Len(t, report.Timeline.Spans, maxReportSpans)
	assert.Zero(t, report.Timeline.Spans[0].Start)
	assert.EqualValues(t, 2, report.Timeline.Omitted)
	require.Len(t, report.Tables, 1)
	assert.Equal(t, "Long (the first 2000 of 2001)", report.Tables[0].Title)
}
