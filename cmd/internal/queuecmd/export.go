package queuecmd

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

func newExportCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "export",
		Short:   "Print the active configuration as a queue file",
		Example: "  bobbin queue export > queues.yaml",
		Args:    cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			current, err := c.Queues.GetConfig(cmd.Context(), &api.GetConfigRequest{})
			if err != nil {
				return err
			}
			text, err := queuefile.Format(current.Config)
			if err != nil {
				return err
			}
			result := struct {
				Version  uint64 `json:"version"`
				FileText string `json:"file"`
			}{current.Version, string(text)}
			return output.Print(cmd, result, func(w io.Writer) error {
				_, err := w.Write(text)
				return err
			})
		}),
	})
}
