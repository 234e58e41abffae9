package credentials

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

type revokeReport struct {
	Name       string `json:"name"`
	Known      bool   `json:"known"`
	AppsKilled uint64 `json:"apps_killed"`
}

// ConfigureRevokeCommand turns cmd, which has only help text, into a "revoke NAME" command, and
// returns it. The command sets request.Name and sends request.
func ConfigureRevokeCommand(cmd *cobra.Command, request *api.RevokeRequest) *cobra.Command {
	cmd.Use, cmd.Args = "revoke NAME", cmdutil.RequireNamedArgs
	cmd.RunE = cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		request.Name = args[0]
		response, err := c.Identities.Revoke(cmd.Context(), request)
		if err != nil {
			return err
		}
		var detail string
		switch {
		case response.Unknown:
			detail = " The cluster has no record of that name, so check its spelling."
		case response.AppsKilled > 0:
			detail = fmt.Sprintf(" Apps killed: %d.", response.AppsKilled)
		}
		result := revokeReport{request.Name, !response.Unknown, response.AppsKilled}
		return output.Print(cmd, result, output.Linef("Revoked every certificate of %s.%s", request.Name, detail))
	})
	return output.AddFormatFlag(cmd)
}
