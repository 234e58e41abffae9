// Package devcmd implements "bobbin dev", which runs a local development cluster with package
// localcluster.
package devcmd

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/daemon"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

const maxAgentCount = 100

// NewCommand returns the "dev" command.
func NewCommand() *cobra.Command {
	var options localcluster.Options
	var agentOptions localcluster.Agent
	var agentCount int
	var queueFilePath string
	var logFlags *daemon.LogFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local development cluster on this machine",
		Long: `Run three servers and --agents agents on free loopback ports, until Ctrl-C.

Tasks run as the invoking user. Each process has its PID in DIR/NAME/pid and its
log in DIR/NAME/bobbin.log. It is restarted 2 s after it exits, so you can kill any
of them to test a failure. DIR/client.yaml, an administrator's configuration file,
exists while the cluster can run jobs. Reusing a directory resumes its cluster.

Without --dir, the cluster is stored in bobbin/dev in your configuration directory.
Other commands then find it automatically, unless that directory already contains
another cluster's configuration file.`,
		Example: `  bobbin dev
  bobbin dev --dir /tmp/trial --agents 4 --agent-resources cpu=8,memory=32GiB,gpu=1
  bobbin dev --queues queues.yaml
  bobbin dev --yarn`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if agentCount < 0 || agentCount > maxAgentCount {
				return fmt.Errorf("--agents must be from 0 to %d", maxAgentCount)
			}
			options.Agents = slices.Repeat([]localcluster.Agent{agentOptions}, agentCount)
			options.Flags = logFlags.ToArgs()
			if queueFilePath != "" {
				if options.Queues, err = queuefile.Load(queueFilePath); err != nil {
					return err
				}
			}
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			var stdoutMu sync.Mutex
			return localcluster.RunDev(cmd.Context(), options, func(message string) {
				stdoutMu.Lock()
				defer stdoutMu.Unlock()
				fmt.Fprintln(cmd.OutOrStdout(), output.EscapeControl(message))
			})
		},
	}
	cmd.Flags().StringVar(&options.Dir, "dir", "", "`directory` for the cluster's data and logs")
	cmd.Flags().IntVar(&agentCount, "agents", 2, "number of agents to run")
	cmd.Flags().StringVar(&agentOptions.Resources, "agent-resources", localcluster.DefaultAgentResources, "`list` of the resources that each agent advertises")
	cmd.Flags().StringVar(&queueFilePath, "queues", "", "queue `file` to apply")
	cmd.Flags().BoolVar(&options.Metrics, "metrics", true, "serve each process's metrics and health checks on a free loopback port")
	cmd.Flags().BoolVar(&options.Yarn, "yarn", false, "also serve the YARN protocol, for Spark and Flink")
	logFlags = daemon.AddLogFlags(cmd)
	cmd.AddCommand(newSweepCommand())
	return cmd
}

// newSweepCommand returns the hidden command that package localcluster starts to clean up after a
// local cluster has exited.
func newSweepCommand() *cobra.Command {
	var removeDirectory bool
	cmd := &cobra.Command{
		Use:    "sweep DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			binaryPath, err := os.Executable()
			if err != nil {
				return err
			}
			return localcluster.RunCleanup(deploy.ClusterDirectory(args[0]), cmd.InOrStdin(), binaryPath, removeDirectory)
		},
	}
	cmd.Flags().BoolVar(&removeDirectory, "remove", false, "also remove the directory")
	return cmd
}
