// Package queuecmd implements "bobbin queue", which lists the queues and validates, applies,
// exports and imports their configuration. Each subcommand has its own file.
package queuecmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// NewCommand returns the "queue" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("queue", "List and configure queues",
		newListCommand(), newCheckCommand(), newApplyCommand(), newExportCommand(), newImportCommand())
}

// CompleteQueues completes the paths of the queues that accept apps. The paths start with "root."
// only if prefix does.
func CompleteQueues(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return cmdutil.CompleteFromCluster(func(ctx context.Context, c *client.Client) (paths []cobra.Completion, _ error) {
		queues, err := listQueues(ctx, c)
		for _, queue := range queues {
			if !strings.HasPrefix(prefix, spec.Root+".") {
				queue.Path = strings.TrimPrefix(queue.Path, spec.Root+".")
			}
			if queue.Leaf && !queue.Draining {
				paths = append(paths, queue.Path)
			}
		}
		return paths, err
	})(cmd, args, prefix)
}

// listQueuePaths returns the full paths of queues and their descendants, parents first.
func listQueuePaths(parentPath string, queues []*spec.Queue) (paths []string) {
	for _, queue := range queues {
		path := parentPath + "." + queue.Name
		paths = append(append(paths, path), listQueuePaths(path, queue.Queues)...)
	}
	return paths
}
