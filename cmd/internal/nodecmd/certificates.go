package nodecmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/credentials"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func newAddCommand() *cobra.Command {
	return credentials.ConfigureAddCommand(&cobra.Command{
		Short: "Enroll a node, and write its agent's configuration file",
		Long: `Write an agent's configuration file. Its private key is generated locally and is
never sent to the cluster. A NAME that ends in * is a wildcard: it covers every node
whose name has that prefix.

The certificate is valid for one year, and a running agent renews it automatically.`,
		Example: `  bobbin node add n7 --out n7.yaml
  bobbin node add 'web-*' --out web.yaml`,
	}, func(name string) identity.Identity {
		return identity.Identity{Role: identity.Agent, Name: name}
	})
}

func newRevokeCommand() *cobra.Command {
	cmd := credentials.ConfigureRevokeCommand(&cobra.Command{
		Short: "Revoke a node's certificates",
		Long: `Revoke every certificate issued to NAME so far. The node and its containers are
immediately marked lost, and its agent stops its tasks and exits. If you still trust
the node, drain it first. "bobbin node add" can issue a new certificate for the name.`,
		Example: `  bobbin node revoke n7
  bobbin node revoke 'web-*'`,
	}, &api.RevokeRequest{Node: true})
	cmd.ValidArgsFunction = cmdutil.CompleteArgs(CompleteNodes)
	return cmd
}

func newPendingCommand() *cobra.Command {
	return credentials.ConfigurePendingCommand(&cobra.Command{
		Short: "List the agents that wait for confirmation after a restore",
		Long: `After a restore or recovery, an agent rejoins automatically only if its node was live
in the restored state and it has the same data directory. List the certificates of the
other agents that have tried to join.`,
		Example: "  bobbin node pending",
	}, true)
}

func newConfirmCommand() *cobra.Command {
	return credentials.ConfigureConfirmCommand(&cobra.Command{
		Short: "Reinstate a node's certificate after a restore",
		Long: `Let an agent that "bobbin node pending" lists join the cluster. Before you use --all,
run "bobbin node revoke" for every listed node that must stay out.`,
		Example: `  bobbin node confirm n7 3f2a9c0e5b7d1468
  bobbin node confirm --all`,
	}, true)
}
