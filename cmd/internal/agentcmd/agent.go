// Package agentcmd implements "bobbin agent", which runs a node's agent in the foreground, and its
// subcommands stop-tasks and supervise.
package agentcmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/agent"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/daemon"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
)

// NewCommand returns the "agent" command.
func NewCommand() *cobra.Command {
	options := agent.DefaultOptions()
	cmd := &cobra.Command{
		Use:   "agent --config FILE --dir DIR",
		Short: "Run the node agent, which executes tasks on this machine",
		Long: `Run the node agent, which executes tasks on this machine. The node's name comes
from the certificate in --config.

Tasks keep running if the agent is stopped, killed or upgraded, and the next agent
process recovers them from --dir. When run as root, the agent runs each task under
its submitter's OS account.`,
		Example: `  bobbin agent --config node-1.yaml --dir /var/lib/bobbin-agent
  bobbin agent --config node-1.yaml --dir /var/lib/bobbin-agent --resources memory=56GiB,gpu=2 --rack r1 --label disk=ssd`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Config = cmdutil.ConfigFlag(cmd)
			options.Version = cmdutil.Version()
			return agent.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Dir, "dir", "", "`directory` for tasks, their output and the agent's state")
	flags.StringVar(&options.Name, "name", "", "the node's name, if the certificate has a wildcard name (default the host name)")
	flags.StringVar(&options.Resources, "resources", "", "capacity to advertise, as a `list` such as cpu=4,memory=8GiB,gpu=1 (default all CPU and memory that the cgroup's limits allow)")
	flags.StringVar(&options.Address, "address", "", "IP address or `host` name at which the members of a gang reach this node (default: the local address from which it reaches the servers)")
	flags.StringVar(&options.Rack, "rack", "", "the node's rack")
	flags.StringToStringVar(&options.Labels, "label", nil, "a node label that jobs can require, as `name=value`; repeatable")
	flags.BoolVar(&options.Dev, "dev", false, "run tasks as the invoking user, and stop them when the agent stops")
	flags.Uint32Var(&options.MinUID, "min-uid", options.MinUID, "minimum user `id` of a submitter's OS account that tasks may run as")
	flags.StringVar(&options.FallbackUser, "fallback-user", options.FallbackUser, "OS `account` for submitters who have none on this node; if empty, their tasks fail")
	flags.BoolVar(&options.PrivateGroups, "private-groups", options.PrivateGroups, "give each submitter who shares --fallback-user a separate group ID; disable this in a user namespace")
	flags.DurationVar(&options.StopGrace, "stop-grace", options.StopGrace, "grace period between SIGTERM and SIGKILL")
	flags.Int64Var(&options.MaxProcesses, "max-processes", options.MaxProcesses, "maximum number of processes and threads per task")
	flags.Var((*byteSize)(&options.MaxOutput), "max-output", "maximum disk space for task output; one app may use half of it")
	flags.Var((*byteSize)(&options.MaxCache), "max-cache", "maximum disk space for cached files")
	flags.Var((*byteSize)(&options.MaxFinished), "max-finished", "maximum disk space for the directories of finished tasks")
	flags.Var((*byteSize)(&options.MaxUnpacked), "max-unpacked", "maximum extracted size of one task's archives")
	flags.Var((*byteSize)(&options.MinFreeDisk), "min-free-disk", "free disk space below which the node is unhealthy; 0 means 128MiB, or 5% of a smaller disk")
	flags.StringVar(&options.HealthScript.Path, "health-script", "", "`program` that exits with 0 if the node is healthy, and otherwise prints the reason")
	flags.DurationVar(&options.HealthScript.Interval, "health-script-interval", 0, "time between runs of the health script (default 10s)")
	flags.DurationVar(&options.HealthScript.Timeout, "health-script-timeout", 0, "run time after which the health script is killed and counts as failed (default 30s)")
	daemon.AddYarnFlags(flags, &options.Yarn.Enabled, &options.Yarn.Protection)
	flags.StringVar(&options.Yarn.Address, "yarn-address", "", "`HOST:PORT` at which YARN application masters reach this agent (default: the local address from which it reaches the servers, and a free port)")
	flags.Func("yarn-env", "an environment variable for YARN containers, as `NAME=VALUE`; repeatable", options.Yarn.SetVariable)
	cmd.AddCommand(newStopTasksCommand(), newSuperviseCommand())
	return daemon.Configure(cmd, &options.Log, &options.Metrics)
}

func newStopTasksCommand() *cobra.Command {
	var directory string
	cmd := &cobra.Command{
		Use:   "stop-tasks --dir DIR",
		Short: "Stop the tasks that a stopped agent left running",
		Long: `Stop every task in an agent's directory, and their supervisor process.
The agent must not be running. The cluster reports the tasks as lost.`,
		Example: "  bobbin agent stop-tasks --dir /var/lib/bobbin-agent",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			stoppedCount, err := agent.StopTasks(directory)
			if err != nil {
				return err
			}
			return output.Print(cmd, map[string]int{"stopped": stoppedCount}, output.Linef("Tasks stopped: %d", stoppedCount))
		},
	}
	cmd.Flags().StringVar(&directory, "dir", "", "the agent's `directory`")
	_ = cmd.MarkFlagRequired("dir") // fails only if the flag does not exist
	return output.AddFormatFlag(cmd)
}

// newSuperviseCommand returns the hidden command that the agent and the bobbin-supervisor systemd
// unit execute. Its name and flag must stay compatible across releases.
func newSuperviseCommand() *cobra.Command {
	var directory string
	cmd := &cobra.Command{
		Use:    "supervise --dir DIR",
		Short:  "Run the supervisor, the parent process of an agent's tasks (started by the agent)",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return supervisor.Serve(cmd.Context(), directory) },
	}
	cmd.Flags().StringVar(&directory, "dir", "", "the agent's `directory`")
	return cmd
}

// A byteSize is a flag value with the syntax of a memory quantity, such as 10GiB. It implements
// pflag.Value.
type byteSize int64

func (s *byteSize) String() string { return resource.Format(resource.Memory, int64(*s)) }
func (*byteSize) Type() string     { return "size" }

func (s *byteSize) Set(text string) error {
	size, err := quantity.Parse(resource.Memory, text)
	*s = byteSize(size)
	return err
}
