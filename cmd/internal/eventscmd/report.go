package eventscmd

import (
	"cmp"
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

type eventReport struct {
	Seq       uint64    `json:"seq"`
	Time      time.Time `json:"time"`
	Kind      string    `json:"kind"`
	By        string    `json:"by,omitempty"`
	Server    string    `json:"server,omitempty"`
	Node      string    `json:"node,omitempty"`
	App       string    `json:"app,omitempty"`
	User      string    `json:"user,omitempty"`
	Queue     string    `json:"queue,omitempty"`
	Container uint64    `json:"container,omitempty"`
	Lost      uint64    `json:"lost,omitempty"`
	Detail    string    `json:"detail,omitempty"`
	Message   string    `json:"message"`
}

func newEventReport(event *spec.Event) eventReport {
	report := eventReport{
		Seq: event.Seq, Time: time.UnixMilli(event.UnixMs).UTC(), Kind: event.Kind.Label(), By: event.By,
		Server: event.Server, Node: event.Node, User: event.User, Queue: event.Queue,
		Container: event.Container, Lost: event.Lost, Detail: event.Detail, Message: event.Text(),
	}
	if event.App != 0 {
		report.App = spec.FormatApp(event.App)
	}
	return report
}

func formatEventTime(event *spec.Event) string {
	return time.UnixMilli(event.UnixMs).Format(time.DateTime)
}

func printEventTable(w io.Writer, events []*spec.Event) error {
	table := output.NewTable(w, "TIME", "KIND", "BY", "EVENT")
	for _, event := range events {
		table.AddRow(formatEventTime(event), event.Kind.Label(), event.By, event.Text())
	}
	return table.Flush()
}

// printEventLines prints one line per event, for --follow. The text format has fixed column widths,
// because a stream cannot be aligned to rows that have not arrived yet.
func printEventLines(cmd *cobra.Command, events []*spec.Event) (err error) {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	for _, event := range events {
		if output.IsJSON(cmd) {
			err = encoder.Encode(newEventReport(event))
		} else {
			err = output.Linef("%s  %-19s  %-8s  %s", formatEventTime(event), event.Kind.Label(), cmp.Or(event.By, "-"), event.Text())(cmd.OutOrStdout())
		}
		if err != nil {
			break
		}
	}
	return err
}
