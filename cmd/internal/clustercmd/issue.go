package clustercmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/credentials"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func newIssueCommand() *cobra.Command {
	var directoryPath, outputPath, nodeName, userName, adminName string
	var groups []string
	cmd := &cobra.Command{
		Use:   "issue --dir DIR (--agent NAME | --user NAME | --admin NAME)",
		Short: "Issue a configuration file for an agent, user or administrator, with the CA key",
		Long: `Write a complete configuration file, signed by the certificate authority (CA) in the
directory that "bobbin cluster init" created. The cluster need not be running. Anyone
who has the file can act as NAME, so transfer it securely.

This cannot issue a valid certificate for a name that has been revoked. Use
"bobbin user add" or "bobbin node add" for that.`,
		Example: `  bobbin cluster issue --dir prod --agent n3
  bobbin cluster issue --dir prod --user ann --group data --out ann.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if directoryPath == "" {
				return errors.New("specify the cluster directory with --dir")
			}
			directory := deploy.ClusterDirectory(directoryPath)
			principal, path := identity.Identity{Role: identity.User, Name: userName, Groups: groups}, directory.UserFile(userName)
			switch {
			case cmd.Flags().Changed("admin"):
				principal.Role, principal.Name, path = identity.Admin, adminName, directory.UserFile(adminName)
			case cmd.Flags().Changed("agent"):
				principal.Role, principal.Name, path = identity.Agent, nodeName, directory.AgentFile(nodeName)
			}
			if outputPath != "" {
				path = outputPath
			}
			if err := directory.IssueConfigFile(principal, path); err != nil {
				return err
			}
			return credentials.PrintIssuedFile(cmd, principal, path)
		},
	}
	cmd.Flags().StringVar(&directoryPath, "dir", "", "the cluster `directory`")
	cmd.Flags().StringVar(&nodeName, "agent", "", "issue for the node with this `name`")
	cmd.Flags().StringVar(&userName, "user", "", "issue for a regular user with this `name`")
	cmd.Flags().StringVar(&adminName, "admin", "", "issue for an administrator with this `name`")
	cmd.Flags().StringSliceVar(&groups, "group", nil, "`name` of a group that the user belongs to; repeatable")
	cmd.Flags().StringVar(&outputPath, "out", "", "output `file` (default DIR/agents/NAME.yaml or DIR/users/NAME.yaml)")
	cmd.MarkFlagsOneRequired("agent", "user", "admin")
	cmd.MarkFlagsMutuallyExclusive("agent", "user", "admin")
	cmd.MarkFlagsMutuallyExclusive("agent", "group")
	return output.AddFormatFlag(cmd)
}
