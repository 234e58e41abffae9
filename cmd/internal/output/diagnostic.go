package output

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// An ErrorCode classifies a command's error for scripts. docs/scripting.md lists the values, which
// must not change.
type ErrorCode string

// The codes that commands set themselves. The rest come from a gRPC status.
const (
	CodeUsage       ErrorCode = "usage"
	CodeNotFound    ErrorCode = "not_found"
	CodeUnavailable ErrorCode = "unavailable"
	CodeAppFailed   ErrorCode = "app_failed"
	CodeAppKilled   ErrorCode = "app_killed"
	CodeTimeout     ErrorCode = "timeout"
	CodeInterrupted ErrorCode = "interrupted"
	CodeOther       ErrorCode = "error"
)

// A CodedError is an error with an ErrorCode.
type CodedError struct {
	Code ErrorCode
	Err  error
}

func (e *CodedError) Error() string { return e.Err.Error() }
func (e *CodedError) Unwrap() error { return e.Err }

// WithCode returns err with the given code, or nil if err is nil.
func WithCode(code ErrorCode, err error) error {
	if err == nil {
		return nil
	}
	return &CodedError{code, err}
}

// A diagnostic is one line of standard error with -o json. It has either Error and Code, or Notice.
type diagnostic struct {
	Error  string    `json:"error,omitempty"`
	Code   ErrorCode `json:"code,omitempty"`
	Notice string    `json:"notice,omitempty"`
}

func (d diagnostic) print(w io.Writer, isJSON bool) {
	if !isJSON {
		fmt.Fprintln(w, "bobbin:", EscapeControl(d.Error+d.Notice))
		return
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(d) // there is nowhere to report a failure to write to standard error
}

// PrintError writes the error that a command exits with to w.
func PrintError(w io.Writer, isJSON bool, code ErrorCode, err error) {
	diagnostic{Error: err.Error(), Code: code}.print(w, isJSON)
}

// PrintNoticef writes a warning or a progress message to standard error, as JSON if cmd was run with
// -o json.
func PrintNoticef(cmd *cobra.Command, format string, args ...any) {
	diagnostic{Notice: fmt.Sprintf(format, args...)}.print(cmd.ErrOrStderr(), IsJSON(cmd))
}
