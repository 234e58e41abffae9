package appcmd

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type whyReport struct {
	ID         string             `json:"id"`
	State      string             `json:"state"`
	Asks       []pendingAskReport `json:"asks"`
	WaitingFor []dependencyReport `json:"waiting_for"`
}

type pendingAskReport struct {
	Key       string           `json:"key"`
	Pending   uint64           `json:"pending"`
	Resources output.Resources `json:"resources"`
	Reason    string           `json:"reason"`
	// Each is omitted if it is unknown.
	EstimatedStart time.Time `json:"estimated_start,omitzero"`
	LatestStart    time.Time `json:"latest_start,omitzero"`
}

func newWhyCommand() *cobra.Command {
	return withAppArg(&cobra.Command{
		Use:     "why APP",
		Short:   "Explain why an app's resource requests (asks) are pending",
		Example: "  bobbin app why app-17",
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		response, err := c.Apps.Why(cmd.Context(), &api.WhyRequest{App: appID})
		if err != nil {
			return err
		}
		asks := output.MapSlice(response.Asks, func(ask *api.WaitingAsk) pendingAskReport {
			return pendingAskReport{
				ask.Key, ask.Pending, output.ToResources(ask.Resources), ask.Reason,
				toTime(ask.EstimatedStartUnixMs), toTime(ask.LatestStartUnixMs),
			}
		})
		if listedCount := uint64(len(asks)); listedCount < response.Waiting {
			output.PrintNoticef(cmd, "showing the first %d of %d pending asks", listedCount, response.Waiting)
		}
		result := whyReport{spec.FormatApp(appID), response.State.Label(), asks, output.MapSlice(response.Dependencies, newDependencyReport)}
		return output.Print(cmd, result, result.printText)
	})
}

func (r whyReport) printText(w io.Writer) error {
	if len(r.Asks)+len(r.WaitingFor) == 0 {
		return output.Linef("%s (%s) has no pending asks", r.ID, r.State)(w)
	}
	table := output.NewTable(w, "ASK", "PENDING", "EACH", "WHY")
	for _, ask := range r.Asks {
		table.AddRow(ask.Key, fmt.Sprint(ask.Pending), ask.Resources.String(), ask.Reason)
	}
	addDependencySection(table, r.WaitingFor)
	return table.Flush()
}
