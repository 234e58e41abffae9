package console

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// maxRecentEvents limits the events that an eventLog keeps, after coalescing.
	maxRecentEvents = 50
	// coalesceWindow is how long after a node event similar ones are only counted, so that the loss
	// of a whole rack does not displace every other event.
	coalesceWindow = 30 * time.Second
	// eventRetryDelay is the delay before a failed event stream is opened again.
	eventRetryDelay = time.Second
)

// hiddenEventKinds are not shown, because a busy cluster produces them constantly.
var hiddenEventKinds = []spec.Event_Kind{spec.Event_KIND_APP_SUBMITTED, spec.Event_KIND_APP_ENDED, spec.Event_KIND_CONTAINER_WARNED}

// An eventLog keeps the cluster's recent events, which it receives on one stream for all pages.
type eventLog struct {
	mu     sync.Mutex
	recent []clusterEvent // newest first
}

type clusterEvent struct {
	Seq    uint64 `json:"seq"`
	UnixMs int64  `json:"unix_ms"`
	Kind   string `json:"kind"`
	Text   string `json:"text"`
	By     string `json:"by"`
	App    string `json:"app"`
	Node   string `json:"node"`
	// CoalescedCount is the number of later, similar events that were coalesced into this one.
	CoalescedCount int `json:"like"`
}

// run loads the events that the cluster has retained and then follows new ones, until ctx ends. It
// retries after an error without reporting it, because clusterSampler reports outages.
func (l *eventLog) run(ctx context.Context, c *client.Client) {
	filter := &api.EventFilter{Kinds: slices.DeleteFunc(spec.EventKinds(), func(kind spec.Event_Kind) bool { return slices.Contains(hiddenEventKinds, kind) })}
	for {
		if retained, latestSeq, err := c.RecentEvents(ctx, filter, spec.RetainedEvents); err == nil {
			l.addEvents(retained, true)
			_ = c.FollowEvents(ctx, filter, latestSeq, func(page *api.EventPage) error {
				l.addEvents(page.Events, false)
				return nil
			})
		}
		if wait.Sleep(ctx, eventRetryDelay) != nil {
			return
		}
	}
}

// addEvents adds events, which are oldest first. If replace is true it first clears the log.
func (l *eventLog) addEvents(events []*spec.Event, replace bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if replace {
		l.recent = nil
	}
	for _, event := range events {
		entry := clusterEvent{Seq: event.Seq, UnixMs: event.UnixMs, Kind: event.Kind.Label(), By: event.By, Node: event.Node}
		if event.App != 0 {
			entry.App = spec.FormatApp(event.App)
		}
		similarIndex := slices.IndexFunc(l.recent, func(earlier clusterEvent) bool {
			return earlier.Kind == entry.Kind && earlier.By == entry.By && entry.UnixMs-earlier.UnixMs < coalesceWindow.Milliseconds()
		})
		if similarIndex >= 0 && entry.Node != "" {
			l.recent[similarIndex].CoalescedCount++
			continue
		}
		entry.Text = event.Text()
		l.recent = slices.Insert(l.recent[:min(len(l.recent), maxRecentEvents-1)], 0, entry)
	}
}

func (l *eventLog) handleEvents(*http.Request) ([]clusterEvent, time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]clusterEvent{}, l.recent...), 0, nil
}
