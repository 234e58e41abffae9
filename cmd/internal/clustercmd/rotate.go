package clustercmd

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type rotationReport struct {
	InProgress     bool     `json:"in_progress"`
	PendingServers []string `json:"pending_servers"`
	Pending        []string `json:"pending"`
	Rotated        []string `json:"rotated"`
}

func newRotateCommand() *cobra.Command {
	return cmdutil.NewParentCommand("rotate", "Replace the certificate authority, with no outage",
		newRotateStartCommand(), newRotateStatusCommand(), newRotateFinishCommand())
}

func newRotateStartCommand() *cobra.Command {
	return addDirectoryFlag(&cobra.Command{
		Use:   "start",
		Short: "Create a new certificate authority, and move the servers to it",
		Long: `Create a new certificate authority in the cluster directory, and give every server new
keys from it. Nothing restarts, and every existing certificate stays valid.

Agents then replace their certificates by themselves, and a user's configuration file is
updated by the next command that uses it. If this command fails, run it again.`,
		Example: "  bobbin cluster rotate start --dir prod",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			directory, err := findClusterDirectory(cmd)
			if err != nil {
				return err
			}
			rotation, err := directory.StartRotation(cmd.Context(), c)
			if err != nil {
				return err
			}
			return printRotation(cmd, rotation, fmt.Sprintf("The new certificate authority is in %s; back it up.\nThe old one is accepted until `bobbin cluster rotate finish`.", output.EscapeControl(directory.AuthorityFile())))
		}),
	})
}

func newRotateStatusCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "status",
		Short:   "List who still depends on the old certificate authority",
		Example: "  bobbin cluster rotate status",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			rotation, err := c.Authorities.GetRotation(cmd.Context(), &api.GetRotationRequest{})
			switch {
			case err != nil:
				return err
			case !rotation.InProgress:
				return printRotation(cmd, rotation, "No rotation is in progress.")
			case len(rotation.Pending)+len(rotation.PendingServers) == 0:
				return printRotation(cmd, rotation, "Nobody depends on the old authority. Run `bobbin cluster rotate finish`.")
			}
			return printRotation(cmd, rotation, "A rotation is in progress.")
		}),
	})
}

func newRotateFinishCommand() *cobra.Command {
	var force bool
	cmd := addDirectoryFlag(&cobra.Command{
		Use:   "finish",
		Short: "Retire the old certificate authority",
		Long: `Make the cluster reject the old certificate authority's certificates, except those of
running masters. This is refused while a server, user or node still depends on it.`,
		Example: "  bobbin cluster rotate finish --dir prod",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			directory, err := findClusterDirectory(cmd)
			if err != nil {
				return err
			}
			rotation, err := directory.FinishRotation(cmd.Context(), c, force)
			if err != nil {
				return err
			}
			message := "The old certificate authority is retired."
			if len(rotation.Pending) > 0 {
				message += " Those still on it need `bobbin user add` or `bobbin node add`."
			}
			return printRotation(cmd, rotation, message)
		}),
	})
	cmd.Flags().BoolVar(&force, "force", false, "lock out the users and nodes that still depend on the old authority; such a node stops its tasks")
	return cmd
}

// addDirectoryFlag adds the flag that findClusterDirectory reads, and the output format flag.
func addDirectoryFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("dir", "", "the cluster `directory` (default: the directory of your configuration file)")
	return output.AddFormatFlag(cmd)
}

func findClusterDirectory(cmd *cobra.Command) (deploy.ClusterDirectory, error) {
	configPath, _, err := client.FindConfig(cmdutil.ConfigFlag(cmd))
	return deploy.ClusterDirectory(cmp.Or(cmd.Flag("dir").Value.String(), filepath.Dir(configPath))), err
}

func printRotation(cmd *cobra.Command, rotation *api.Rotation, message string) error {
	report := rotationReport{
		rotation.InProgress, append([]string{}, rotation.PendingServers...), append([]string{}, rotation.Pending...), append([]string{}, rotation.Rotated...),
	}
	return output.Print(cmd, report, func(w io.Writer) error {
		printNames := func(heading string, names []string) {
			if len(names) > 0 {
				fmt.Fprintf(w, "\n%s (%d): %s\n", heading, len(names), output.EscapeControl(strings.Join(names, ", ")))
			}
		}
		_, err := fmt.Fprintln(w, message)
		printNames("Servers that are down or on the old authority", report.PendingServers)
		printNames("On the old authority", report.Pending)
		printNames("On the new authority", report.Rotated)
		return err
	})
}
