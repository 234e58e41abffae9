// Package credentials has the code that "bobbin user", "bobbin node" and "bobbin cluster" share to
// issue and revoke certificates. A certificate is always issued as a complete configuration file.
package credentials

import (
	"errors"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// An IssuedFile describes a new configuration file, or a server's new data directory.
type IssuedFile struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"` // set only for a server
	Path    string `json:"path"`
}

// ConfigureAddCommand turns cmd, which has only help text, into an "add NAME" command, and returns
// it. The command enrolls newIdentity(NAME) with the running cluster and writes its configuration.
func ConfigureAddCommand(cmd *cobra.Command, newIdentity func(name string) identity.Identity) *cobra.Command {
	var outputPath string
	cmd.Use, cmd.Args = "add NAME", cmdutil.RequireNamedArgs
	cmd.RunE = cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if outputPath == "" {
			return errors.New("specify the output file with --out")
		}
		principal := newIdentity(args[0])
		if err := deploy.Enroll(cmd.Context(), c, principal, outputPath); err != nil {
			return err
		}
		return PrintIssuedFile(cmd, principal, outputPath)
	})
	cmd.Flags().StringVar(&outputPath, "out", "", "output `file`, which must not exist")
	return output.AddFormatFlag(cmd)
}

// PrintIssuedFile prints the path of the configuration file issued to principal, and how to use it.
func PrintIssuedFile(cmd *cobra.Command, principal identity.Identity, path string) error {
	instructions := "To use it, pass its path in --config or " + client.ConfigEnv + "."
	if principal.Role == identity.Agent {
		instructions = "Copy it to the node, and run there:\n  " + FormatAgentCommand(strings.TrimSuffix(principal.Name, "*"), path) +
			"\nOr, with the Debian package, put it at /etc/bobbin/agent.yaml:\n  systemctl enable --now bobbin-agent"
	}
	return output.Print(cmd, IssuedFile{Name: principal.Name, Path: path}, output.Linef("Wrote %s, for %s. %s", path, principal, instructions))
}

// FormatAgentCommand returns the shell command that starts an agent. Its --dir includes nodeName,
// so that several agents can share a machine.
func FormatAgentCommand(nodeName, configPath string) string {
	return shellescape.QuoteCommand([]string{"bobbin", "agent", "--config", configPath, "--dir", "/var/lib/bobbin-agent-" + nodeName})
}
