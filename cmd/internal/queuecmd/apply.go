package queuecmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

type applyReport struct {
	Applied bool `json:"applied"`
	DryRun  bool `json:"dry_run"`
	// Version is the version of the active configuration when the command ends.
	Version  uint64                `json:"version"`
	Changes  []queuefile.Change    `json:"changes"`
	Draining []drainingQueueReport `json:"draining"`
}

type drainingQueueReport struct {
	Queue    string `json:"queue"`
	AppCount uint64 `json:"apps"`
}

func newApplyCommand() *cobra.Command {
	var dryRun bool
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "apply FILE",
		Short: "Replace the cluster's queues, placement rules and settings with those in a file",
		Long: `Replace the whole configuration atomically, and print the changes. A queue that the
file omits is drained: it accepts no new apps, and is removed when its last app ends.`,
		Example: `  bobbin queue apply --dry-run queues.yaml
  bobbin queue apply queues.yaml`,
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteFileArg("yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := queuefile.Load(args[0])
			if err != nil {
				return err
			}
			return cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
				result, err := applyConfig(cmd.Context(), c, config, dryRun)
				if err != nil {
					return err
				}
				return output.Print(cmd, result, result.printText)
			})(cmd, args)
		},
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the changes without applying them")
	return cmd
}

// applyConfig compares config with the active configuration and, unless dryRun is true, applies it.
// The write is conditional on the version that was compared.
func applyConfig(ctx context.Context, c *client.Client, config *spec.Config, dryRun bool) (applyReport, error) {
	current, err := c.Queues.GetConfig(ctx, &api.GetConfigRequest{})
	if err != nil {
		return applyReport{}, err
	}
	queues, err := listQueues(ctx, c)
	if err != nil {
		return applyReport{}, err
	}
	result := applyReport{
		DryRun: dryRun, Version: current.Version,
		Changes: output.EmptyIfNil(queuefile.Diff(current.Config, config)), Draining: findQueuesToDrain(config, queues),
	}
	if dryRun || len(result.Changes) == 0 {
		return result, nil
	}
	applied, err := c.Queues.Apply(ctx, &api.VersionedConfig{Config: config, Version: current.Version})
	if status.Code(err) == codes.Aborted {
		err = errors.New("the queue configuration was modified concurrently, so nothing was applied; compare again with --dry-run")
	}
	result.Applied, result.Version = err == nil, applied.GetVersion()
	return result, err
}

// findQueuesToDrain returns the current leaf queues that have apps and are not leaves in newConfig.
func findQueuesToDrain(newConfig *spec.Config, currentQueues []queueReport) []drainingQueueReport {
	isNewLeaf := map[string]bool{}
	for _, path := range listQueuePaths(spec.Root, newConfig.Queues) {
		parentPath, _, _ := strings.CutLast(path, ".")
		isNewLeaf[path], isNewLeaf[parentPath] = true, false
	}
	draining := []drainingQueueReport{}
	for _, queue := range currentQueues {
		if appCount := queue.RunningApps + queue.QueuedApps; queue.Leaf && appCount > 0 && !isNewLeaf[queue.Path] {
			draining = append(draining, drainingQueueReport{queue.Path, appCount})
		}
	}
	return draining
}

func (r applyReport) printText(w io.Writer) error {
	lines := output.MapSlice(r.Changes, queuefile.Change.String)
	for _, draining := range r.Draining {
		lines = append(lines, fmt.Sprintf("%s drains: it keeps its %s and takes no more", draining.Queue, spec.FormatCount(draining.AppCount, "app")))
	}
	switch changeCount := spec.FormatCount(len(r.Changes), "change"); {
	case len(r.Changes) == 0:
		lines = append(lines, fmt.Sprintf("No changes: the file matches version %d.", r.Version))
	case r.Applied:
		lines = append(lines, fmt.Sprintf("Applied %s as version %d.", changeCount, r.Version))
	default:
		lines = append(lines, fmt.Sprintf("Dry run: %s not applied.", changeCount))
	}
	return output.Linef("%s", strings.Join(lines, "\n"))(w)
}
