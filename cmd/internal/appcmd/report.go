package appcmd

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// An appReport is the summary of an app that list, show, wait and kill print.
type appReport struct {
	ID             string           `json:"id"`
	Name           string           `json:"name"`
	User           string           `json:"user"`
	Queue          string           `json:"queue"`
	Priority       int32            `json:"priority"`
	State          string           `json:"state"`
	Message        string           `json:"message"`
	Submitted      time.Time        `json:"submitted"`
	Ended          *time.Time       `json:"ended"`
	ElapsedMs      int64            `json:"elapsed_ms"` // from submission until the app ended, or else until now
	Attempts       uint32           `json:"attempts"`
	MasterFailures uint32           `json:"master_failures"`
	MasterLosses   uint32           `json:"master_losses"`
	Containers     uint64           `json:"containers"`
	Pending        uint64           `json:"pending"`
	Used           output.Resources `json:"used"`
	Reserved       output.Resources `json:"reserved"`
	Counters       output.Counters  `json:"counters"`
	Kind           string           `json:"kind"`
	Tags           []string         `json:"tags"`
	TrackingURL    string           `json:"tracking_url"`

	PendingDependencies uint32 `json:"pending_dependencies"`
	CancelledBy         string `json:"cancelled_by"` // the app whose failure or kill cancelled this one, if any
}

func newAppReport(info *api.AppInfo) appReport {
	app := appReport{
		ID: spec.FormatApp(info.Id), Name: info.Name, User: info.User, Queue: info.Queue, Priority: info.Priority,
		State: info.State.Label(), Message: info.Message, Submitted: time.UnixMilli(info.SubmittedUnixMs).UTC(),
		ElapsedMs: info.ComputeElapsedMs(time.Now().UnixMilli()), MasterFailures: info.MasterFailures, MasterLosses: info.MasterLosses,
		Attempts: info.Attempts, Containers: info.Containers, Pending: info.Pending,
		Used: output.ToResources(info.Used), Reserved: output.ToResources(info.Reserved), Counters: output.ToCounters(info.Counters),
		Kind: info.Kind, Tags: output.EmptyIfNil(info.Tags), TrackingURL: info.Status.GetUrl(),
		PendingDependencies: info.PendingDependencies,
	}
	if info.CancelCause != nil {
		app.CancelledBy = spec.FormatApp(info.CancelCause.App)
	}
	if info.EndedUnixMs != 0 {
		app.Ended = new(time.UnixMilli(info.EndedUnixMs).UTC())
	}
	return app
}

// formatOutcome describes an ended app, as in "app-1 succeeded" or "app-1 was killed by ann".
func (r appReport) formatOutcome() string {
	if r.State == spec.AppState_APP_STATE_KILLED.Label() {
		return r.ID + " was " + r.formatState()
	}
	return r.ID + " " + r.formatState()
}

// formatState returns the state and its cause, as in "failed: ..." or "killed by ann".
func (r appReport) formatState() string {
	switch {
	case r.PendingDependencies > 0:
		return fmt.Sprintf("%s, blocked by %s", r.State, spec.FormatCount(int(r.PendingDependencies), "app"))
	case r.CancelledBy != "":
		return cmp.Or(r.Message, "cancelled because of "+r.CancelledBy) // only its owner gets the message
	case strings.HasPrefix(r.Message, r.State):
		return r.Message
	}
	return output.JoinDetail(r.State, r.Message)
}

// formatMasterAttempts returns text such as "attempt 4 (1 failed, 2 lost)".
func (r appReport) formatMasterAttempts() string {
	text := fmt.Sprint("attempt ", r.Attempts)
	if r.MasterFailures+r.MasterLosses > 0 {
		text += fmt.Sprintf(" (%d failed, %d lost)", r.MasterFailures, r.MasterLosses)
	}
	return text
}

// toTime returns the zero time for 0, which is what a leader of the first release sends.
func toTime(unixMs int64) time.Time {
	if unixMs == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMs).UTC()
}
