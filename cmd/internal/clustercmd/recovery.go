package clustercmd

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/recovery"
)

// A stateSummary describes the state that was backed up, restored or recovered.
type stateSummary struct {
	Index      uint64 `json:"index"`
	Nodes      int    `json:"nodes"`
	Apps       int    `json:"apps"`
	Containers int    `json:"containers"`
}

func newStateSummary(state *fsm.State) stateSummary {
	return stateSummary{state.Index, state.LiveNodeCount, state.Root().AppCount, state.Root().ContainerCount}
}

func (s stateSummary) String() string {
	return fmt.Sprintf("the state at index %d (nodes: %d, apps: %d, containers: %d)", s.Index, s.Nodes, s.Apps, s.Containers)
}

func newBackupCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:   "backup FILE",
		Short: "Back up a running cluster's state to a file",
		Long: `Back up the cluster's entire state, while the cluster stays available. FILE appears
only after it is complete and verified, and may overwrite an earlier backup.

Keep the backup private: it contains every user's commands, environment variables and
files, and the key that signs YARN tokens. It contains no certificate's private key,
so also keep the cluster directory.`,
		Example: "  bobbin cluster backup prod.backup",
		Args:    cmdutil.RequireNamedArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			state, err := recovery.Backup(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			result := struct {
				File string `json:"file"`
				stateSummary
			}{args[0], newStateSummary(state)}
			return output.Print(cmd, result, output.Linef("Wrote %s, with %s.", args[0], result.stateSummary))
		}),
	})
}

const suspensionNotice = "Existing certificates are suspended, because later revocations are lost. Reinstate each user's\n" +
	"with `bobbin user confirm`. `bobbin node pending` lists any agent that cannot rejoin by itself."

func registerRevocationFlags(cmd *cobra.Command, revocations *fsm.Revocations) {
	cmd.Flags().StringSliceVar(&revocations.Users, "revoke-user", nil, "revoke the user with this `name`, and kill their apps, before any server starts; repeatable")
	cmd.Flags().StringSliceVar(&revocations.Nodes, "revoke-node", nil, "revoke the node or fleet with this `name` before any server starts; repeatable")
}

func newRestoreCommand() *cobra.Command {
	var flags clusterSpecFlags
	var oldDirectoryPath string
	var revocations fsm.Revocations
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Generate the files of a new cluster that starts from a backup",
		Long: `Like "cluster init", but the new cluster starts with the state in a backup.
First stop the old cluster's servers permanently.

With --authority, the servers' names and addresses default to the last known ones. The
agents of the backup's nodes then rejoin automatically, and tasks that are known to both
their agent and the backup keep running. Every other existing certificate is suspended
until "bobbin user confirm" or "bobbin node confirm" reinstates it.`,
		Example: "  bobbin cluster restore prod.backup --dir prod-2 --authority prod",
		Args:    cmdutil.RequireNamedArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			directory, clusterSpec, err := flags.parse()
			if err != nil {
				return err
			}
			clusterSpec, err = recovery.Restore(args[0], directory, deploy.ClusterDirectory(oldDirectoryPath), clusterSpec, revocations)
			if err != nil {
				return err
			}
			result := struct {
				clusterFilesReport
				stateSummary
			}{newClusterFilesReport(directory, clusterSpec), newStateSummary(clusterSpec.Bootstrap.State)}
			return output.Print(cmd, result, func(w io.Writer) error {
				fmt.Fprintf(w, "Restored %s.\n\n", result.stateSummary)
				if oldDirectoryPath != "" {
					fmt.Fprintf(w, "%s\n\n", suspensionNotice)
				}
				return result.printNextSteps(w)
			})
		},
	}
	flags.register(cmd.Flags())
	registerRevocationFlags(cmd, &revocations)
	cmd.Flags().StringVar(&oldDirectoryPath, "authority", "", "reuse the certificate authority in this `directory` of the old cluster")
	return output.AddFormatFlag(cmd)
}

func newRecoverCommand() *cobra.Command {
	var dataDirectory string
	var revocations fsm.Revocations
	cmd := &cobra.Command{
		Use:   "recover --dir DIR",
		Short: "Recover from a permanent loss of quorum, using one surviving server",
		Long: `Make a stopped server the only member of its cluster. A copy of its data directory is
saved first. Writes that had not been replicated to this server are lost, and the
other servers can never rejoin.

Use this only if a majority of the servers' disks are lost. If those servers are only
down, start them. The command refuses if the running servers have a quorum, with or
without this one, or if one of them has applied more of the log. Afterwards, start this
server and add others with "cluster add".`,
		Example: "  bobbin cluster recover --dir /var/lib/bobbin/server",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dataDirectory == "" {
				return errors.New("specify the surviving server's data directory with --dir")
			}
			recovered, err := recovery.Recover(cmd.Context(), dataDirectory, revocations)
			if err != nil {
				return err
			}
			result := struct {
				Server          string `json:"server"`
				BackupDirectory string `json:"aside"`
				stateSummary
			}{recovered.Server.Name, recovered.BackupDirectory, newStateSummary(recovered.State)}
			return output.Print(cmd, result, output.Linef("%s is now the only server, with %s.\nA copy of its original data directory is in %s.\n\n"+suspensionNotice+"\n\n"+
				"Start it with `bobbin server`, and add others with `bobbin cluster add`.", result.Server, result.stateSummary, result.BackupDirectory))
		},
	}
	registerRevocationFlags(cmd, &revocations)
	cmd.Flags().StringVar(&dataDirectory, "dir", "", "the surviving server's data `directory`")
	return output.AddFormatFlag(cmd)
}
