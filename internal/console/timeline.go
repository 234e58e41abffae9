package console

import (
	"cmp"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A Timeline shows containers and reservations over time. All times are in milliseconds.
type Timeline struct {
	Spans       []Span       `json:"spans"`
	Annotations []Annotation `json:"marks,omitempty"`
	// End is the time up to which unfinished spans are drawn.
	End float64 `json:"end"`
	// Epoch is the Unix time in milliseconds that corresponds to time 0. If it is 0, times are
	// shown as durations.
	Epoch int64 `json:"epoch,omitempty"`
	// Omitted is the number of containers that are not in Spans.
	Omitted uint64 `json:"omitted,omitempty"`
}

// A Span is the lifetime of one container or reservation. End is nil until it has ended.
type Span struct {
	Container uint64   `json:"container,omitempty"`
	App       string   `json:"app"`
	Key       string   `json:"key"`
	Node      string   `json:"node"`
	Start     float64  `json:"start"`
	End       *float64 `json:"end,omitempty"`
	// State is one of the constants below, or the Label of a spec.Outcome.
	State string `json:"state"`
	// IdleSince is when the last task of an idle container ended.
	IdleSince *float64 `json:"idle_since,omitempty"`
}

// StateReserved is the Span.State of a reservation.
const StateReserved = "reserved"

// The states of a live container.
const (
	stateRunning     = "running"
	stateIdle        = "idle"
	stateUnderNotice = "under notice" // it has a preemption notice
)

// Annotation labels a Timeline with a cluster-wide event, such as a fault, from At to Until.
type Annotation struct {
	At    float64 `json:"at"`
	Until float64 `json:"until"`
	Text  string  `json:"text"`
}

// buildTimeline returns an app's Timeline. A container that is in both live and ended counts as
// ended. Time 0 is the app's submission.
func buildTimeline(detail *api.AppDetail, live []*api.Container, ended []*api.EndedContainer) Timeline {
	app := spec.FormatApp(detail.Info.Id)
	nowUnixMs := time.Now().UnixMilli()
	t := Timeline{Spans: []Span{}, Epoch: detail.Info.SubmittedUnixMs, End: float64(detail.Info.ComputeElapsedMs(nowUnixMs))}
	toOffset := func(unixMs, clusterMs int64) float64 {
		// A leader of the first release sends only clusterMs.
		return float64(cmp.Or(unixMs, nowUnixMs-detail.NowMs+clusterMs) - t.Epoch)
	}
	isEnded := map[uint64]bool{}
	for _, c := range ended {
		isEnded[c.Id] = true
		t.Spans = append(t.Spans, Span{
			Container: c.Id, App: app, Key: c.Key, Node: c.Node, State: c.Outcome.Label(),
			Start: toOffset(c.GrantedUnixMs, c.GrantedMs), End: new(toOffset(c.EndedUnixMs, c.EndedMs)),
		})
	}
	for _, c := range live {
		span := Span{Container: c.Id, App: app, Key: c.Key, Node: c.Node, Start: toOffset(c.GrantedUnixMs, c.GrantedMs), State: getContainerState(c)}
		if span.State == stateIdle {
			span.IdleSince = new(toOffset(c.SinceUnixMs, c.SinceMs))
		}
		if !isEnded[c.Id] {
			t.Spans = append(t.Spans, span)
		}
	}
	t.Omitted = detail.Info.Counters.GetGranted() - uint64(len(t.Spans))
	for _, ask := range detail.Asks {
		for _, r := range ask.Reservations {
			t.Spans = append(t.Spans, Span{App: app, Key: ask.Key, Node: r.Node, Start: toOffset(r.SinceUnixMs, r.SinceMs), State: StateReserved})
		}
	}
	// The containers of an ended app can outlive it.
	for _, c := range live {
		t.End = max(t.End, toOffset(c.SinceUnixMs, c.SinceMs)+float64(c.ComputeElapsedMs(detail.NowMs)))
	}
	for _, span := range t.Spans {
		t.End = max(t.End, *cmp.Or(span.End, &span.Start))
	}
	return t
}
