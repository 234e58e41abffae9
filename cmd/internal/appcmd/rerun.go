package appcmd

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/client/job"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

func newRerunCommand() *cobra.Command {
	return withAppArg(&cobra.Command{
		Use:   "rerun APP",
		Short: "Submit the tasks of a job that did not succeed as a new job",
		Long: `Submit the failed and cancelled tasks of an ended job as a detached job, and print its app ID.

The tasks keep their indexes, inputs, command, environment, files and options. A gang is
rerun whole. --after and --after-any do not carry over. Only the job's owner can rerun it.`,
		Example: `  bobbin app wait $(bobbin app rerun app-17)`,
	}, func(cmd *cobra.Command, c *client.Client, appID uint64) error {
		rerun, err := job.BuildRerun(cmd.Context(), c, appID)
		if err != nil {
			return err
		}
		rerunID, err := job.Detach(cmd.Context(), c, rerun)
		if err != nil {
			return err
		}
		result := struct {
			App string `json:"app"`
		}{spec.FormatApp(rerunID)}
		return output.Print(cmd, result, output.Linef("%s", result.App))
	})
}
