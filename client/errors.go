package client

import (
	"cmp"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

var (
	// ErrClosed is returned by a [Client] or [Master] that has been closed.
	ErrClosed = errors.New("the client is closed")
	// ErrRevoked matches, with [errors.Is], the error of every call made after the client's
	// certificate has been revoked.
	ErrRevoked = errors.New("the certificate has been revoked")
)

// An Error reports that a server rejected a call, or that no leader could be reached.
// [status.Code] returns its gRPC code.
type Error struct{ status *status.Status }

// Error returns the status message, without gRPC's "rpc error: code = ..." prefix.
func (e *Error) Error() string { return e.status.Message() }

// GRPCStatus returns the underlying status. It makes [status.Code] and [status.FromError] work on e.
func (e *Error) GRPCStatus() *status.Status { return e.status }

// A revokedError matches ErrRevoked but keeps the server's message.
type revokedError struct{ error }

func (r revokedError) Unwrap() []error { return []error{r.error, ErrRevoked} }

// toClientError converts a gRPC status error to an *Error, which it wraps in a revokedError if the
// code is Unauthenticated. It returns any other error unchanged.
func toClientError(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		if s.Code() == codes.Unauthenticated {
			return revokedError{&Error{s}}
		}
		return &Error{s}
	}
	return err
}

// An EndedError reports that a [Master]'s app has ended.
type EndedError struct {
	// State is the app's final state.
	State spec.AppState
	// Message is the reason that the app ended. It may be empty.
	Message string
}

// Error describes the app's final state and the reason for it.
func (e *EndedError) Error() string {
	if e.State == spec.AppState_APP_STATE_KILLED {
		return "the app was " + cmp.Or(e.Message, "killed") // Message is "killed by NAME"
	}
	text := "the app has " + e.State.Label()
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}
