// Package usercmd implements "bobbin user", which enrolls, lists and revokes users through a
// running cluster.
package usercmd

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/credentials"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// NewCommand returns the "user" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("user", "Add, list and revoke users",
		newAddCommand(), newListCommand(), newRevokeCommand(), newPendingCommand(), newConfirmCommand())
}

func newAddCommand() *cobra.Command {
	var groups []string
	var isAdmin bool
	cmd := credentials.ConfigureAddCommand(&cobra.Command{
		Short: "Enroll a user, and write their client configuration file",
		Long: `Write a complete client configuration file. Its private key is generated locally and
is never sent to the cluster. Anyone who has the file can act as NAME, so transfer it
securely.

Adding an existing name issues a second certificate for it. To change a user's groups
or role, revoke the name first.`,
		Example: `  bobbin user add ann --out ann.yaml --group data
  bobbin user add olga --out olga.yaml --admin`,
	}, func(name string) identity.Identity {
		if isAdmin {
			return identity.Identity{Role: identity.Admin, Name: name, Groups: groups}
		}
		return identity.Identity{Role: identity.User, Name: name, Groups: groups}
	})
	cmd.Flags().StringSliceVar(&groups, "group", nil, "`name` of a group that the user belongs to; repeatable")
	cmd.Flags().BoolVar(&isAdmin, "admin", false, "make the user an administrator")
	return cmd
}

func newRevokeCommand() *cobra.Command {
	var request api.RevokeRequest
	cmd := credentials.ConfigureRevokeCommand(&cobra.Command{
		Short: "Revoke a user's certificates, and kill their apps",
		Long: `Revoke every certificate issued to NAME so far, terminate the user's open calls, and
kill their apps. "bobbin user add" can issue a new certificate for the name.

With --keep-apps, an app whose application master runs on the cluster continues, and
that master can still start tasks. Do not use it if the user's key may have been stolen.`,
		Example: `  bobbin user revoke ann
  bobbin user revoke ann --keep-apps`,
	}, &request)
	cmd.Flags().BoolVar(&request.KeepApps, "keep-apps", false, "do not kill the user's apps")
	return cmd
}

func newPendingCommand() *cobra.Command {
	return credentials.ConfigurePendingCommand(&cobra.Command{
		Short: "List the suspended certificates that users have presented since a restore",
		Long: `List the suspended certificates that users have presented to the current leader.
The list may include revoked and stolen ones, so confirm only a key that its user gave you.`,
		Example: "  bobbin user pending",
	}, false)
}

func newConfirmCommand() *cobra.Command {
	return credentials.ConfigureConfirmCommand(&cobra.Command{
		Short: "Reinstate a user's certificate after a restore",
		Long: `A restore or recovery suspends every earlier certificate, because it may have been
revoked since the state was saved. This reinstates one certificate, and no other of
the same name. KEY is in the error that its user gets from any command.`,
		Example: "  bobbin user confirm ann 3f2a9c0e5b7d1468",
	}, false)
}

type userReport struct {
	Name      string   `json:"name"`
	Admin     bool     `json:"admin"`
	Groups    []string `json:"groups"`
	Revoked   bool     `json:"revoked"`
	Suspended bool     `json:"suspended"`
	AppCount  uint64   `json:"apps"`
}

func newListCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the users who have been added or revoked",
		Long: `List the users named in "user add", "user confirm" and "user revoke". The cluster has no
record of the certificates issued by "cluster init" and "cluster issue", but it can
revoke them. After a restore, a user is "suspended" until confirmed or added again.`,
		Example: "  bobbin user list",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			infos, err := client.Collect(c.ListUsers(cmd.Context()))
			if err != nil {
				return err
			}
			users := output.MapSlice(infos, func(info *api.UserInfo) userReport {
				return userReport{info.Name, info.Admin, output.EmptyIfNil(info.Groups), info.Revoked, info.Suspended, info.Apps}
			})
			return output.Print(cmd, users, func(w io.Writer) error { return printUsers(w, users) })
		}),
	})
}

func printUsers(w io.Writer, users []userReport) error {
	table := output.NewTable(w, "USER", "ROLE", "GROUPS", "APPS")
	for _, user := range users {
		role := "user"
		switch {
		case user.Revoked:
			role = "revoked"
		case user.Suspended:
			role = "suspended"
		case user.Admin:
			role = "admin"
		}
		table.AddRow(user.Name, role, strings.Join(user.Groups, ","), fmt.Sprint(user.AppCount))
	}
	return table.Flush()
}
