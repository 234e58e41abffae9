// Package output prints the results of commands as text, JSON or HTML.
//
// Names and messages from the cluster are untrusted: Linef and Table escape control characters,
// and code that writes such text directly must call EscapeControl. Scripts depend on the JSON keys
// of the result types, and on an empty list being [] rather than null.
package output

import (
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// A Format is the value of the --output and --log-format flags. It implements pflag.Value.
type Format string

// The supported formats.
const (
	Text Format = "text"
	JSON Format = "json"
)

func (f *Format) String() string { return string(*f) }

// Type returns the placeholder shown in the flag's usage.
func (*Format) Type() string { return "text|json" }

// Set validates and stores value.
func (f *Format) Set(value string) error {
	if Format(value) != Text && Format(value) != JSON {
		return errors.New("must be text or json")
	}
	*f = Format(value)
	return nil
}

// AddFormatFlag adds the --output (-o) flag to cmd, and returns cmd.
func AddFormatFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().VarP(new(Text), "output", "o", "output format")
	// This fails only if the flag does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// IsJSON reports whether cmd was run with -o json.
func IsJSON(cmd *cobra.Command) bool {
	flag := cmd.Flag("output")
	return flag != nil && Format(flag.Value.String()) == JSON
}

// Print writes result to standard output as JSON if cmd was run with -o json. Otherwise it calls
// printText with standard output.
func Print(cmd *cobra.Command, result any, printText func(io.Writer) error) error {
	if !IsJSON(cmd) {
		return printText(cmd.OutOrStdout())
	}
	return jsonv2.MarshalEncode(newJSONEncoder(cmd.OutOrStdout()), result)
}

// Linef returns a printText function for Print that writes a formatted message and a newline, with
// control characters escaped.
func Linef(format string, args ...any) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := fmt.Fprintln(w, EscapeControl(fmt.Sprintf(format, args...)))
		return err
	}
}
