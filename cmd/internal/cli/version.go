package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

func newVersionCommand() *cobra.Command {
	return output.AddFormatFlag(&cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  bobbin version -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{cmdutil.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return output.Print(cmd, result, func(w io.Writer) error {
				_, err := fmt.Fprintln(w, "bobbin", result.Version, result.Go, result.Platform)
				return err
			})
		},
	})
}
