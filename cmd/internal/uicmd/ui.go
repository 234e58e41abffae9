// Package uicmd implements "bobbin ui", which serves the web console on the loopback interface.
package uicmd

import (
	"context"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/internal/console"
)

// NewCommand returns the "ui" command.
func NewCommand() *cobra.Command {
	var port uint16
	var noOpen bool
	cmd := output.AddFormatFlag(&cobra.Command{
		Use:   "ui",
		Short: "Open the web console in your browser",
		Long: `Serve the web console on this machine's loopback interface, until interrupted.
It has the permissions of your certificate, and keeps updating after a failover.

Anyone who has the link can read your apps' output and kill your apps, so keep it
private. Each run generates a new link, and opens it in your browser if standard
output is a terminal.`,
		Example: `  bobbin ui
  ssh -L 7070:127.0.0.1:7070 gateway bobbin ui --port 7070`,
		Args: cobra.NoArgs,
		RunE: cmdutil.WithClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			server, err := console.Listen(c, port)
			if err != nil {
				return fmt.Errorf("%w; choose another --port, or omit the flag to use a free port", err)
			}
			result := struct {
				URL string `json:"url"`
			}{server.URL()}
			if err := output.Print(cmd, result, output.Linef("The console is at %s\nKeep this link private. Press Ctrl-C to stop.", result.URL)); err != nil {
				return err
			}

			var browserLauncher sync.WaitGroup
			defer browserLauncher.Wait()
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			if !noOpen && !output.IsJSON(cmd) && output.IsTerminal(cmd.OutOrStdout()) {
				browserLauncher.Go(func() {
					if err := server.OpenBrowser(ctx); err != nil {
						output.PrintNoticef(cmd, "cannot start a browser, so open the link manually: %v", err)
					}
				})
			}
			return server.Serve(ctx)
		}),
	})
	cmd.Flags().Uint16Var(&port, "port", 0, "loopback `port` to listen on (default any free port)")
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "print the link without opening a browser")
	return cmd
}
