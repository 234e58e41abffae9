package queuecmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

func newCheckCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:               "check FILE",
		Short:             "Validate a queue file, without connecting to a cluster",
		Example:           "  bobbin queue check queues.yaml",
		Args:              cmdutil.RequireNamedArgs,
		ValidArgsFunction: cmdutil.CompleteFileArg("yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := queuefile.Load(args[0])
			if err != nil {
				return err
			}
			result := struct {
				File      string   `json:"file"`
				Valid     bool     `json:"valid"`
				Queues    []string `json:"queues"`
				RuleCount int      `json:"rules"`
			}{args[0], true, listQueuePaths(spec.Root, config.Queues), len(config.Rules)}
			return output.Print(cmd, result, output.Linef("%s is valid: %s, %s",
				result.File, spec.FormatCount(len(result.Queues), "queue"), spec.FormatCount(result.RuleCount, "rule")))
		},
	})
}
