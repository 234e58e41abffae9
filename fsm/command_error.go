package fsm

import "fmt"

// A CommandError is the reason that a command was rejected. The state is unchanged.
type CommandError struct {
	Kind ErrorKind
	Err  error
}

func (e *CommandError) Error() string { return e.Err.Error() }
func (e *CommandError) Unwrap() error { return e.Err }

// An ErrorKind classifies a CommandError by what the caller can do about it.
type ErrorKind int

// The kinds of CommandError.
const (
	InvalidArgument    ErrorKind = iota // the command is malformed, regardless of the state
	NotFound                            // it refers to an object that does not exist
	FailedPrecondition                  // the current state does not allow it
	Superseded                          // it conflicts with a later session or configuration version
	LimitExceeded                       // a limit has been reached
	PermissionDenied                    // the caller is not authorized
)

func rejectf(kind ErrorKind, format string, args ...any) error {
	return &CommandError{kind, fmt.Errorf(format, args...)}
}
