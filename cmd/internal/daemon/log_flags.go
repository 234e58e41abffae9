package daemon

import (
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
)

// LogFlags holds the values of --log-format and --log-level.
type LogFlags struct {
	format output.Format
	level  logLevel
}

// AddLogFlags adds --log-format and --log-level to cmd.
func AddLogFlags(cmd *cobra.Command) *LogFlags {
	flags := &LogFlags{output.Text, logLevel(hclog.Info)}
	cmd.Flags().Var(&flags.format, "log-format", "log format; json writes one object per line")
	cmd.Flags().Var(&flags.level, "log-level", "minimum level to log: debug, info, warn or error")
	cmdutil.RegisterFlagCompletion(cmd, "log-format", cmdutil.CompleteValues("text", "json"))
	cmdutil.RegisterFlagCompletion(cmd, "log-level", cmdutil.CompleteValues("debug", "info", "warn", "error"))
	return flags
}

// ToArgs returns the command-line arguments that give a child process the same settings.
func (f *LogFlags) ToArgs() []string {
	return []string{"--log-format=" + f.format.String(), "--log-level=" + f.level.String()}
}

// A logLevel is the value of --log-level. It implements pflag.Value.
type logLevel hclog.Level

func (l *logLevel) String() string { return hclog.Level(*l).String() }
func (*logLevel) Type() string     { return "level" }

func (l *logLevel) Set(text string) error {
	level := hclog.LevelFromString(text)
	if level < hclog.Debug || level > hclog.Error {
		return errors.New("must be debug, info, warn or error")
	}
	*l = logLevel(level)
	return nil
}
