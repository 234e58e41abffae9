// Package daemon has the logging, metrics and YARN flags that "bobbin server" and "bobbin agent"
// share. With --log-format=json, everything that a running daemon writes to standard error is
// JSON, including gRPC's errors and the error that it exits with.
package daemon

import (
	"errors"
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/grpclog"

	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
)

// ErrAlreadyLogged is returned in place of an error that is already in the daemon's log, so that
// main does not print it again as plain text.
var ErrAlreadyLogged = errors.New("the error has already been logged")

// Configure adds the logging and metrics flags to cmd, and returns cmd. It wraps cmd.RunE, which
// must already be set, so that *logger and *metricsAddress are set before it runs.
func Configure(cmd *cobra.Command, logger *hclog.Logger, metricsAddress *string) *cobra.Command {
	cmd.Flags().StringVar(metricsAddress, "metrics-listen", "", "`address` on which to serve /metrics, /livez and /readyz, over plain HTTP with no authentication (default none)")
	logFlags, run := AddLogFlags(cmd), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		*logger = hclog.New(&hclog.LoggerOptions{
			Name: cmd.Name(), Output: cmd.ErrOrStderr(), Level: hclog.Level(logFlags.level), JSONFormat: logFlags.format == output.JSON,
			IndependentLevels: true, // the audit log is written regardless of --log-level
		})
		if logFlags.format != output.JSON {
			return run(cmd, args)
		}
		grpcErrorWriter := (*logger).Named("grpc").StandardWriter(&hclog.StandardLoggerOptions{ForceLevel: hclog.Error})
		grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, grpcErrorWriter))
		if err := run(cmd, args); err != nil {
			(*logger).Error("stopping", "error", err)
			return ErrAlreadyLogged
		}
		return nil
	}
	return cmd
}

// AddYarnFlags adds --yarn and --yarn-protection to flags.
func AddYarnFlags(flags *pflag.FlagSet, enabled *bool, protection *ipc.Protection) {
	flags.BoolVar(enabled, "yarn", false, `also serve the YARN protocol (default: enabled if "cluster init" was run with --yarn)`)
	flags.Var(protection, "yarn-protection", "minimum hadoop.rpc.protection level to accept: privacy, integrity or authentication")
}
