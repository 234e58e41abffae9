// Package yarncmd implements "bobbin yarn": env, which configures Hadoop clients for the cluster,
// and the hidden launch, which runs inside each YARN container.
package yarncmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/agent/yarn"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// NewCommand returns the "yarn" command.
func NewCommand() *cobra.Command {
	return cmdutil.NewParentCommand("yarn", "Run Spark, Flink and other YARN applications", newEnvCommand(), newLaunchCommand())
}

func newEnvCommand() *cobra.Command {
	var directory string
	var lifetime time.Duration
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "env --dir DIR",
		Short: "Write a Hadoop configuration and your token, and print shell commands that export them",
		Long: `Write DIR/conf/yarn-site.xml, which points YARN clients at the cluster, and
DIR/token, which authenticates them as you. Anyone who can read the token can act
as you until it expires. Apps that are running then are not affected.

Run it again for a new token, and whenever the cluster's servers change. Other files
in DIR/conf, such as your own core-site.xml, are not modified.`,
		Example: `  eval "$(bobbin yarn env --dir ~/.bobbin-yarn)"
  spark-submit --master yarn job.py`,
		Args: cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			if directory == "" {
				return errors.New("specify the output directory with --dir")
			}
			if lifetime < time.Second || lifetime > hadoop.MaxTokenLifetime {
				return fmt.Errorf("--lifetime is %s, but must be from 1s to %.0fh", lifetime, hadoop.MaxTokenLifetime.Hours())
			}
			request := &api.GetTokenRequest{}
			if cmd.Flags().Changed("lifetime") { // an older server rejects the field
				request.LifetimeMs = lifetime.Milliseconds()
			}
			token, err := c.Yarn.GetToken(cmd.Context(), request)
			if err != nil {
				return err
			}
			home, err := hadoop.WriteClientFiles(cmd.Context(), directory, token.Servers, &hadoop.Token{Identifier: token.Identifier, Password: token.Password})
			if err != nil {
				return err
			}
			result := struct {
				hadoop.ClientFiles
				Expires time.Time `json:"expires,omitzero"`
			}{ClientFiles: home}
			if token.ExpiresUnixMs != 0 {
				result.Expires = time.UnixMilli(token.ExpiresUnixMs)
			}
			return output.Print(cmd, result, func(w io.Writer) error {
				if !result.Expires.IsZero() && output.IsTerminal(cmd.ErrOrStderr()) {
					output.PrintNoticef(cmd, "the token expires at %s", result.Expires.Format(time.DateTime))
				}
				// YARN_CONF_DIR is overridden too: Spark prefers it, and it may point at another cluster.
				_, err := fmt.Fprintf(w, "export %s=%s\nexport YARN_CONF_DIR=%[2]s\nexport %s=%s\n",
					hadoop.ConfigEnv, shellescape.Quote(home.ConfigDir), hadoop.TokenFileEnv, shellescape.Quote(home.TokenFile))
				return err
			})
		}),
	})
	cmd.Flags().StringVar(&directory, "dir", "", "output `directory`")
	cmd.Flags().DurationVar(&lifetime, "lifetime", hadoop.DefaultTokenLifetime, fmt.Sprintf("how long the token is valid, at most %.0fh", hadoop.MaxTokenLifetime.Hours()))
	_ = cmd.MarkFlagDirname("dir") // fails only if the flag does not exist
	return cmd
}

func newLaunchCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "launch",
		Short:  "Run as the task of a YARN container (started by the agent)",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			exitCode, err := yarn.Launch(cmd.Context(), os.Stdout, os.Stderr)
			if err == nil {
				os.Exit(exitCode)
			}
			return err
		},
	}
}
