// Package servercmd implements "bobbin server", which runs rpc.Serve in the foreground.
package servercmd

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/daemon"
	"github.com/bobbin-sched/bobbin/rpc"
)

// heapBallastBytes is the size of an allocation that is never accessed, and so uses no physical
// memory. The garbage collector counts it as live, which prevents back-to-back collections during a
// burst of requests while the heap is small. Go has no setting for a minimum heap size.
const heapBallastBytes = 32 << 20

// NewCommand returns the "server" command.
func NewCommand() *cobra.Command {
	options := rpc.Options{Version: cmdutil.Version()}
	cmd := &cobra.Command{
		Use:   "server --dir DIR",
		Short: "Run one of a cluster's servers",
		Long: `Run one of a cluster's servers, from the data directory that "cluster init" created.

SIGTERM or SIGINT stops it. If it is the leader, it first transfers leadership.`,
		Example: `  bobbin server --dir /var/lib/bobbin/server
  bobbin server --dir server-1 --listen 0.0.0.0:7420`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			defer runtime.KeepAlive(make([]byte, heapBallastBytes))
			return rpc.Serve(cmd.Context(), options)
		},
	}
	cmd.Flags().StringVar(&options.Dir, "dir", "", "the server's data `directory`")
	cmd.Flags().StringVar(&options.ListenAddress, "listen", "", "`address` to listen on (default: the server's advertised IP address, or all interfaces if it advertises a host name)")
	cmd.Flags().StringToStringVar(&options.Routes, "route", nil, "connect to a peer at `NAME=HOST:PORT` instead of its advertised address, for example through a tunnel")
	daemon.AddYarnFlags(cmd.Flags(), &options.EnableYarn, &options.YarnProtection)
	addWriteDelayFlag(cmd.Flags(), &options.BeforeWrite)
	// These fail only if the flag does not exist.
	_ = cmd.MarkFlagRequired("dir")
	_ = cmd.MarkFlagDirname("dir")
	return daemon.Configure(cmd, &options.Logger, &options.MetricsAddress)
}
