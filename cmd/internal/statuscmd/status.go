// Package statuscmd implements "bobbin status". It reports each server's health even when the
// cluster has no leader.
package statuscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// leaderTimeout bounds the wait for a leader. It is short because status is mostly run when servers
// are down.
const leaderTimeout = 3 * time.Second

type statusReport struct {
	Leader  string          `json:"leader"`
	Servers []client.Health `json:"servers"`
	// clusterTotals is nil if no leader responded.
	*clusterTotals
	Error string `json:"error,omitempty"`
}

type clusterTotals struct {
	Counters       output.Counters  `json:"counters"`
	Nodes          uint64           `json:"nodes"`
	Apps           uint64           `json:"apps"`
	Containers     uint64           `json:"containers"`
	Reservations   uint64           `json:"reservations"`
	Capacity       output.Resources `json:"capacity"`
	Used           output.Resources `json:"used"`
	Reserved       output.Resources `json:"reserved"`
	NowMs          int64            `json:"now_ms"`
	ClusterVersion uint32           `json:"cluster_version"`
}

// NewCommand returns the "status" command.
func NewCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "status",
		Short: "Show server health, the leader and cluster-wide totals",
		Long: `Show server health, the leader and cluster-wide totals.

A server is healthy if it responds within one second, follows the leader, and within
another second has applied every log entry that the leader had, and its replica
has not diverged from the others. If there is no leader, the command shows each
server's own status and exits non-zero.`,
		Example: `  bobbin status
  bobbin status -o json | jq -r .leader`,
		Args: cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), leaderTimeout, fmt.Errorf("no leader responded within %s", leaderTimeout))
			defer cancel()
			info, err := c.Cluster.Status(ctx, &api.StatusRequest{})
			if errors.Is(err, client.ErrRevoked) {
				return err
			}
			result := statusReport{Leader: info.GetLeader(), Error: output.FormatError(err)}
			if err == nil {
				result.clusterTotals = &clusterTotals{
					Counters: output.ToCounters(info.Counters), Nodes: info.Nodes, Apps: info.Apps,
					Containers: info.Containers, Reservations: info.Reservations, NowMs: info.NowMs, ClusterVersion: max(info.ClusterVersion, 1),
					Capacity: output.ToResources(info.Capacity), Used: output.ToResources(info.Used), Reserved: output.ToResources(info.Reserved),
				}
			}
			result.Servers = client.MarkDiverged(client.CheckHealth(cmd.Context(), c.Servers(), result.Leader), info)
			return cmp.Or(output.Print(cmd, result, result.printText), err)
		}),
	})
}

func (r statusReport) printText(w io.Writer) error {
	table := output.NewTable(w, "SERVER", "ADDRESS", "ROLE", "TERM", "APPLIED", "VERSION", "HEALTH")
	for _, server := range r.Servers {
		var role, term, appliedIndex string
		switch {
		case server.Name == r.Leader:
			role = "leader"
		case server.Healthy:
			role = "follower"
		}
		if server.Term > 0 {
			term, appliedIndex = fmt.Sprint(server.Term), fmt.Sprint(server.AppliedIndex)
		}
		table.AddRow(server.Name, server.Address, role, term, appliedIndex, server.Version, cmp.Or(server.Problem, "healthy"))
	}
	if r.clusterTotals != nil {
		table.StartSection()
		table.AddRow("Cluster version:", fmt.Sprint(r.ClusterVersion))
		table.AddRow("Nodes:", fmt.Sprint(r.Nodes))
		table.AddRow("Capacity:", r.Capacity.String())
		table.AddRow("Used:", r.Used.String())
		table.AddRow("Reserved:", r.Reserved.String())
		table.AddRow("Apps:", fmt.Sprint(r.Apps))
		table.AddRow("Containers:", fmt.Sprintf("%d live, %d reserved", r.Containers, r.Reservations))
		table.AddRow("So far:", r.Counters.String())
	}
	return table.Flush()
}
