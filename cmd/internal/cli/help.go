package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addHelpCommand adds cobra's help command, modified to reject an unknown topic. By default it
// exits 0 for one.
func addHelpCommand(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"}) // cannot fail: it was just added
	help.Args = validateHelpTopic
}

// validateHelpTopic returns an error unless args name a command.
func validateHelpTopic(help *cobra.Command, args []string) error {
	found, remainingArgs, err := help.Root().Find(args)
	if err == nil && found.HasSubCommands() {
		return cobra.NoArgs(found, remainingArgs)
	}
	return err
}

// hideEmptyDefaults removes "(default [])" from the usage of the KEY=VALUE flags of cmd and its
// descendants.
func hideEmptyDefaults(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "stringToString" && flag.DefValue == "[]" {
			flag.DefValue = ""
		}
	})
	for _, child := range cmd.Commands() {
		hideEmptyDefaults(child)
	}
}
