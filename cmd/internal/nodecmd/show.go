package nodecmd

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type nodeDetailReport struct {
	nodeReport
	LiveContainers []containerReport   `json:"live_containers"`
	Reservations   []reservationReport `json:"reservations"`
}

type containerReport struct {
	ID        uint64           `json:"id"`
	App       string           `json:"app"`
	Key       string           `json:"key"`
	Resources output.Resources `json:"resources"`
	Busy      bool             `json:"busy"`
	Task      string           `json:"task"`
}

type reservationReport struct {
	App        string           `json:"app"`
	Key        string           `json:"key"`
	Resources  output.Resources `json:"resources"`
	Preempting bool             `json:"preempting"`
}

func newShowCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "show NAME",
		Short: "Describe a node: its health, capabilities, containers and reservations",
		Example: `  bobbin node show node-7
  bobbin node show node-7 -o json | jq -r .unhealthy_reason`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteArgs(CompleteNodes),
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			detail, err := c.Nodes.Get(cmd.Context(), &api.GetNodeRequest{Node: args[0]})
			if err != nil {
				return err
			}
			report := newNodeDetailReport(detail)
			return output.Print(cmd, report, report.printText)
		}),
	})
}

func newNodeDetailReport(detail *api.NodeDetail) nodeDetailReport {
	return nodeDetailReport{
		nodeReport: newNodeReport(detail.Info),
		LiveContainers: output.MapSlice(detail.Containers, func(entry *api.NodeContainer) containerReport {
			c := entry.Container
			return containerReport{c.Id, spec.FormatApp(entry.App), c.Key, output.ToResources(c.Resources), c.Busy, c.Task}
		}),
		Reservations: output.MapSlice(detail.Reservations, func(r *api.NodeReservation) reservationReport {
			return reservationReport{spec.FormatApp(r.App), r.Key, output.ToResources(r.Resources), r.Reservation.GetPreempting()}
		}),
	}
}

func (r nodeDetailReport) printText(w io.Writer) error {
	table := output.NewTable(w)
	table.AddRow("Node:", r.Name)
	table.AddRow("State:", r.formatStateAndHealth())
	table.AddRow("Connected:", formatYesNo(r.Connected))
	table.AddRow("Capabilities:", strings.Join(r.Capabilities, ", "))
	table.AddRow("Address:", r.Address)
	table.AddRow("Rack:", r.Rack)
	table.AddRow("Labels:", r.formatLabels())
	table.AddRow("Limits:", r.formatLimits())
	table.AddRow("Capacity:", r.Capacity.String())
	table.AddRow("Borrowed:", r.Borrowed.String())
	table.AddRow("Used:", r.Used.String())
	table.AddRow("Reserved:", r.Reserved.String())
	table.StartSection("CONTAINER", "APP", "ASK", "SIZE", "BUSY", "TASK")
	for _, c := range r.LiveContainers {
		table.AddRow(fmt.Sprint(c.ID), c.App, c.Key, c.Resources.String(), formatYesNo(c.Busy), c.Task)
	}
	table.StartSection("RESERVED FOR", "ASK", "SIZE", "PREEMPTING")
	for _, reservation := range r.Reservations {
		table.AddRow(reservation.App, reservation.Key, reservation.Resources.String(), formatYesNo(reservation.Preempting))
	}
	return table.Flush()
}
