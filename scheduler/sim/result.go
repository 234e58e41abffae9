package sim

import (
	"encoding/json/jsontext"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
)

// A Result is the record of a simulation. Its lists are in time order.
type Result struct {
	About        string          `json:"about"`
	Until        Seconds         `json:"until"`
	Passed       bool            `json:"passed"`
	Log          *LogSummary     `json:"log,omitempty"`
	Statistics   Statistics      `json:"statistics"`
	Checks       []CheckResult   `json:"checks"`
	Apps         []*App          `json:"apps"`
	Containers   []Container     `json:"containers"`
	Reservations []Reservation   `json:"reservations"`
	Timeline     []TimelineEntry `json:"timeline"`
}

// Seconds is a time that is stored in milliseconds and displayed in seconds.
type Seconds fsm.Time

func (s Seconds) String() string { return (time.Duration(s) * time.Millisecond).String() }

// MarshalJSONTo encodes s as a number of seconds, such as 1.5.
func (s Seconds) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return encoder.WriteToken(jsontext.Float(float64(s) / 1000))
}

// A Reservation records resources reserved for an ask. End is nil if it has not ended.
type Reservation struct {
	Filter
	Start Seconds  `json:"start"`
	End   *Seconds `json:"end"`
}

// A Container records one grant. End is nil if Outcome is Running.
type Container struct {
	Filter
	Start   Seconds  `json:"start"`
	End     *Seconds `json:"end"`
	Outcome Metric   `json:"outcome"`
}

// An App summarizes one app's results.
type App struct {
	Name      string   `json:"app"`
	Queue     string   `json:"queue"`
	User      string   `json:"user"`
	State     string   `json:"state"`
	Submitted Seconds  `json:"submitted"`
	End       *Seconds `json:"end"`
	// FirstWait is how long the app waited for its first container, or nil if it got none.
	FirstWait *Seconds `json:"first_wait"`
	// Wait is the total time during which the app had a pending container.
	Wait      Seconds      `json:"wait"`
	Granted   int64        `json:"granted"`
	Completed int64        `json:"completed"`
	Preempted int64        `json:"preempted"`
	Lost      int64        `json:"lost"`
	Expired   int64        `json:"expired"`
	Waiting   []PendingAsk `json:"waiting"`
	// Refusal is the reason that the app's submission or one of its asks was rejected, if any.
	Refusal string `json:"refusal,omitempty"`
}

// A PendingAsk is an ask that was still pending at the end, with the scheduler's reason.
type PendingAsk struct {
	Key     string `json:"key"`
	Pending int64  `json:"pending"`
	Reason  string `json:"reason"`
}
