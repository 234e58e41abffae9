// Package cli assembles the bobbin command tree, and implements the commands that describe the
// binary itself: help, version and reference.
//
// Every other top-level command has a sibling package named after it, such as appcmd for
// "bobbin app". Those packages only parse arguments, call a library and print the result.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/agentcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/appcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/benchcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/clustercmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/devcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/drillcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/eventscmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/nodecmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/queuecmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/runcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/servercmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/simcmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/statuscmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/uicmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/usagecmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/usercmd"
	"github.com/bobbin-sched/bobbin/cmd/internal/yarncmd"
)

// NewRootCommand returns the "bobbin" command with all its subcommands. It does not print the
// errors that it returns.
func NewRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "bobbin",
		Short: "A cluster scheduler that loses no state when its leader fails",
		Long: `Bobbin is a cluster scheduler that loses no state when its leader fails.

Servers allocate the CPU and memory of nodes, which are machines that run an agent.
A job is submitted to a queue as an app. Its application master, such as "bobbin run",
requests containers (resource allocations on one node) and starts tasks in them.`,
		Example: `  bobbin dev                     # start a cluster on this machine
  bobbin run -n 4 -- hostname    # run a job, in a second terminal
  bobbin drill                   # test a leader failover`,
		Version:       cmdutil.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().String("config", "", "configuration `file` with the server addresses and your certificate (default $BOBBIN_CONFIG, then bobbin/client.yaml in ~/.config or the platform's equivalent)")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})

	addGroup(root, "Run and manage jobs:", runcmd.NewCommand(), appcmd.NewCommand(), yarncmd.NewCommand())
	addGroup(root, "Operate a cluster:",
		statuscmd.NewCommand(), uicmd.NewCommand(), eventscmd.NewCommand(), usagecmd.NewCommand(), queuecmd.NewCommand(), nodecmd.NewCommand(),
		usercmd.NewCommand(), clustercmd.NewCommand(), servercmd.NewCommand(), agentcmd.NewCommand())
	addGroup(root, "Develop and test:", devcmd.NewCommand(), drillcmd.NewCommand(), benchcmd.NewCommand(), simcmd.NewCommand())
	root.AddCommand(newVersionCommand(), runcmd.NewMasterCommand(), newReferenceCommand())

	addCompletionCommand(root)
	addHelpCommand(root)
	hideEmptyDefaults(root)
	return root
}

// addGroup adds commands to root, listed under title in its help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addCompletionCommand adds cobra's completion command, modified to reject an unknown shell.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // cannot fail: it was just added
	completion.RunE = cmdutil.ShowHelp
	completion.Example = "  source <(bobbin completion bash)"
}
