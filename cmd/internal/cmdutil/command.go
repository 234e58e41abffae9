// Package cmdutil has the cobra helpers that the command packages share: argument validation,
// shell completion, connecting to the configured cluster, and the build version. It imports no
// command package.
package cmdutil

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// NewParentCommand returns a command that only groups subcommands.
func NewParentCommand(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: ShowHelp}
	cmd.AddCommand(subcommands...)
	return cmd
}

// ShowHelp is the RunE of a command that only groups subcommands. Without a RunE, cobra skips
// argument validation and exits 0 for an unknown subcommand.
func ShowHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// RequireNamedArgs is a cobra.PositionalArgs that requires exactly one argument for each
// placeholder in cmd.Use. Its error includes the usage line and the first line of cmd.Example.
func RequireNamedArgs(cmd *cobra.Command, args []string) error {
	var problem string
	switch names := strings.Fields(cmd.Use)[1:]; {
	case len(args) < len(names):
		problem = names[len(args)] + " is missing"
	case len(args) > len(names):
		problem = fmt.Sprintf("unexpected argument %q", args[len(names)])
	default:
		return nil
	}
	example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
	return fmt.Errorf("%s\nusage:   %s\nexample: %s", problem, cmd.UseLine(), example)
}
