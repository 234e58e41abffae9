package cmdutil

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
)

// completionTimeout bounds how long shell completion blocks the prompt on a call to the cluster.
const completionTimeout = 2 * time.Second

// CompleteArgs returns a function that completes positional argument i with completers[i].
func CompleteArgs(completers ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(completers) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completers[len(args)](cmd, args, prefix)
	}
}

// CompleteFileArg returns a function that completes the first positional argument with the files
// that have one of extensions.
func CompleteFileArg(extensions ...string) cobra.CompletionFunc {
	return CompleteArgs(cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt))
}

// CompleteValues returns a function that completes with a fixed list of values.
func CompleteValues(values ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
}

// CompleteFromCluster returns a function that completes with the candidates that list fetches from
// the cluster, in the same order.
func CompleteFromCluster(list func(context.Context, *client.Client) ([]cobra.Completion, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (candidates []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		// An unreachable cluster yields no candidates rather than an error.
		_ = WithClient(func(_ *cobra.Command, c *client.Client, _ []string) (err error) {
			candidates, err = list(ctx, c)
			return err
		})(cmd, args)
		candidates = slices.DeleteFunc(candidates, func(candidate cobra.Completion) bool { return !strings.HasPrefix(candidate, prefix) })
		return candidates, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// RegisterFlagCompletion sets the completion function of a flag that cmd already has.
func RegisterFlagCompletion(cmd *cobra.Command, flagName string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flagName, complete) // fails only if the flag does not exist
}
