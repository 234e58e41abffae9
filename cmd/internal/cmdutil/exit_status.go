package cmdutil

import (
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

// ReportsAppOutcome is the annotation of a command whose exit status 1 means only that an app did not
// succeed. Every other command exits 1 for any error.
const ReportsAppOutcome = "reports-app-outcome"

// GetExitStatus returns the exit status of cmd for an error with the given code.
func GetExitStatus(cmd *cobra.Command, code output.ErrorCode) int {
	switch _, reportsOutcome := cmd.Annotations[ReportsAppOutcome]; {
	case !reportsOutcome, code == output.CodeAppFailed, code == output.CodeAppKilled:
		return 1
	case code == output.CodeTimeout:
		return 124 // as timeout(1)
	}
	return 2
}
