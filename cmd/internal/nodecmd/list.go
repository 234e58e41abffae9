package nodecmd

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type nodeReport struct {
	Name             string            `json:"name"`
	State            string            `json:"state"`
	Connected        bool              `json:"connected"`
	Draining         bool              `json:"draining"`
	DrainRemainingMs *int64            `json:"drain_left_ms,omitempty"` // nil unless Draining
	Rack             string            `json:"rack"`
	Labels           map[string]string `json:"labels"`
	Containers       uint64            `json:"containers"`
	Capacity         output.Resources  `json:"capacity"`
	Borrowed         output.Resources  `json:"borrowed"`
	Used             output.Resources  `json:"used"`
	Reserved         output.Resources  `json:"reserved"`
	EnforcesLimits   bool              `json:"enforces_limits"`
	Healthy          bool              `json:"healthy"`
	UnhealthyReason  string            `json:"unhealthy_reason"`
	Address          string            `json:"address"`
	Capabilities     []string          `json:"capabilities"`
}

func newListCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List nodes, with their state, capacity and usage",
		Long: `List nodes, with their state, capacity and usage.

STATE is ready, silent (unresponsive: it keeps its containers and gets no new ones)
or lost. In any state a node may also be draining, or drained once it is empty, and
unhealthy, with its agent's reason: it then gets no new containers until it recovers.
CONNECTED shows whether its agent is connected to the leader right now. STATE changes
only after a delay, so that an agent restart or a failover does not affect it.
BORROWED is the part of its capacity that came from resource offers.
LIMITS shows whether its agent limits tasks to the resources of their containers.`,
		Example: `  bobbin node list
  bobbin node list -o json | jq -r '.[] | select(.state != "ready") | .name'`,
		Args: cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := listNodes(cmd.Context(), c)
			if err != nil {
				return err
			}
			return output.Print(cmd, nodes, func(w io.Writer) error { return printNodes(w, nodes) })
		}),
	})
}

func listNodes(ctx context.Context, c *client.Client) ([]nodeReport, error) {
	infos, err := client.Collect(c.ListNodes(ctx))
	return output.MapSlice(infos, newNodeReport), err
}

func newNodeReport(info *api.NodeInfo) nodeReport {
	node := nodeReport{
		Name: info.Node.Name, State: info.State.Label(), Rack: info.Node.Rack, Labels: map[string]string{},
		Connected: info.Connected, Containers: info.Containers, EnforcesLimits: info.Node.EnforcesLimits,
		Draining: info.DrainLeftMs != nil, DrainRemainingMs: info.DrainLeftMs,
		Capacity: output.ToResources(info.Capacity), Borrowed: output.ToResources(info.Borrowed),
		Used: output.ToResources(info.Used), Reserved: output.ToResources(info.Reserved),
		UnhealthyReason: info.Status.GetUnhealthyReason(), Capabilities: append([]string{}, info.Status.GetCapabilities()...),
		Address: info.Status.GetNetwork().GetAddress(),
	}
	node.Healthy = node.UnhealthyReason == ""
	maps.Copy(node.Labels, info.Node.Labels)
	return node
}

// formatState returns the node's state, followed by its drain status if it is draining.
func (r nodeReport) formatState() string {
	switch {
	case !r.Draining:
		return r.State
	case r.Containers == 0:
		return r.State + ", drained"
	}
	return fmt.Sprintf("%s, draining (%s left)", r.State, output.FormatDuration(*r.DrainRemainingMs))
}

// formatStateAndHealth is formatState, followed by the reason if the node is unhealthy.
func (r nodeReport) formatStateAndHealth() string {
	if r.Healthy {
		return r.formatState()
	}
	// An unhealthy node is not ready for containers, whatever its heartbeats say.
	return strings.TrimPrefix(r.formatState()+", unhealthy: "+r.UnhealthyReason, "ready, ")
}

func (r nodeReport) formatLimits() string {
	if r.EnforcesLimits {
		return "enforced"
	}
	return "not enforced"
}

func (r nodeReport) formatLabels() string {
	labels := output.MapSlice(slices.Sorted(maps.Keys(r.Labels)), func(name string) string { return name + "=" + r.Labels[name] })
	return strings.Join(labels, ",")
}

func formatYesNo(value bool) string {
	if value {
		return "yes"
	}
	return "no"
}

func printNodes(w io.Writer, nodes []nodeReport) error {
	table := output.NewTable(w, "NODE", "STATE", "CONNECTED", "CONTAINERS", "CAPACITY", "BORROWED", "USED", "RESERVED", "LIMITS", "RACK", "LABELS")
	for _, node := range nodes {
		table.AddRow(node.Name, node.formatStateAndHealth(), formatYesNo(node.Connected), fmt.Sprint(node.Containers), node.Capacity.String(),
			node.Borrowed.String(), node.Used.String(), node.Reserved.String(), node.formatLimits(), node.Rack, node.formatLabels())
	}
	return table.Flush()
}
