// Package clustercmd implements "bobbin cluster": provisioning, Raft membership, replica
// verification and disaster recovery. The subcommands init, issue, restore and recover work on
// local files only, and the others need a running cluster.
package clustercmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
)

// NewCommand returns the "cluster" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("cluster", "Create, verify, back up and recover a cluster, and add or remove servers",
		newInitCommand(),
		newIssueCommand(),
		newAddCommand(),
		newRemoveCommand(),
		newRotateCommand(),
		newVerifyCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newRecoverCommand(),
	)
}
