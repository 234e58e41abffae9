package clustercmd

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

type memberReport struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Joining bool   `json:"joining"` // not a voter yet
}

type membershipReport struct {
	NewServerDirectory string         `json:"dir,omitempty"`
	Servers            []memberReport `json:"servers"`
	Unrecorded         []string       `json:"unrecorded,omitempty"` // as in api.Rotation
}

func newAddCommand() *cobra.Command {
	var waitForVoter bool
	cmd := &cobra.Command{
		Use:   "add NAME=HOST:PORT",
		Short: "Add a server to a running cluster",
		Long: `Add a server, and write its data directory into the cluster directory, which contains
the certificate authority. Move the data directory to the server's machine, and start
the server there.

It joins as a non-voter, so quorum is not affected, and becomes a voter once it has
caught up. A server name can never be reused.`,
		Example: "  bobbin cluster add s4=10.0.0.4:7400 --dir prod",
		Args:    cmdutil.RequireNamedArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			server, err := deploy.ParseServer(args[0])
			if err != nil {
				return err
			}
			directory, err := findClusterDirectory(cmd)
			if err != nil {
				return err
			}
			if err := directory.AddServer(cmd.Context(), c, server); err != nil {
				return err
			}
			message := fmt.Sprintf("Move %s to %s, and run `bobbin server --dir DIR` there.", directory.Dir(server.Name), server.Address)
			if waitForVoter {
				output.PrintNoticef(cmd, "%s Waiting for it to catch up.", message)
				if err := deploy.WaitUntilVoter(cmd.Context(), c, server.Name); err != nil {
					return err
				}
				message = server.Name + " has caught up."
			}
			return printMembership(cmd, c, membershipReport{NewServerDirectory: directory.Dir(server.Name)}, message)
		}),
	}
	cmd.Flags().BoolVar(&waitForVoter, "wait", false, "wait until the server has started and become a voter")
	return addDirectoryFlag(cmd)
}

func newRemoveCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "remove NAME",
		Short: "Permanently remove a server from a running cluster",
		Long: `Remove a server, whether it is up or down. If it is running, it exits. It can never
rejoin, and its keys can no longer issue certificates. Those that it has issued stay valid.

The removal is rejected if the remaining servers would have no quorum.`,
		Example: "  bobbin cluster remove s2",
		Args:    cmdutil.RequireNamedArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if _, err := c.Cluster.RemoveServer(cmd.Context(), &api.RemoveServerRequest{Name: args[0]}); err != nil {
				return err
			}
			saveMembers(cmd, c)
			// The removal has succeeded even if this fails, as it does with a leader of the first release.
			rotation, _ := c.Authorities.GetRotation(cmd.Context(), &api.GetRotationRequest{})
			return printMembership(cmd, c, membershipReport{Unrecorded: rotation.GetUnrecorded()}, "Removed "+args[0]+". Its directory can be deleted.")
		}),
	})
}

// saveMembers writes the current servers to the caller's configuration file, where a restore looks for
// removals. The client would do so too, but perhaps not before the command exits. Errors are ignored,
// because the file may be read-only.
func saveMembers(cmd *cobra.Command, c *client.Client) {
	configPath, _, configErr := client.FindConfig(cmdutil.ConfigFlag(cmd))
	if servers, err := deploy.ListMembers(cmd.Context(), c); err == nil && configErr == nil {
		_ = identity.SaveServers(configPath, servers)
	}
}

// printMembership adds the current servers to result and prints it. The text format starts with
// message, and ends with a warning if the server count is even.
func printMembership(cmd *cobra.Command, c *client.Client, result membershipReport, message string) error {
	members, err := c.ListMembers(cmd.Context())
	if err != nil {
		return err
	}
	for _, member := range members {
		result.Servers = append(result.Servers, memberReport{member.Name, member.Address, member.Joining})
	}
	return output.Print(cmd, result, func(w io.Writer) error {
		fmt.Fprintf(w, "%s\n\n", output.EscapeControl(message))
		if len(result.Unrecorded) > 0 {
			fmt.Fprintf(w, "These have not connected since the upgrade from the first release, so the removed server's keys\n"+
				"could still sign for them until they connect, are added again or are revoked: %s\n\n", output.EscapeControl(strings.Join(result.Unrecorded, ", ")))
		}
		table := output.NewTable(w, "SERVER", "ADDRESS", "VOTE")
		for _, member := range result.Servers {
			vote := "yes"
			if member.Joining {
				vote = "once it has caught up"
			}
			table.AddRow(member.Name, member.Address, vote)
		}
		if err := table.Flush(); err != nil || len(members)%2 == 1 {
			return err
		}
		_, err := fmt.Fprintf(w, "\n%d servers tolerate no more failures than %d do. Add or remove one more server.\n", len(members), len(members)-1)
		return err
	})
}
