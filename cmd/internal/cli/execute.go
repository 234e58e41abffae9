package cli

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/cmdutil"
	"github.com/bobbin-sched/bobbin/cmd/internal/daemon"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Execute runs the command that args specify, prints its error, and returns the exit status.
func Execute(ctx context.Context, args []string) int {
	root, hasStarted := NewRootCommand(), false
	root.SetArgs(args)
	addRunHook(root, func() { hasStarted = true })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code, isJSON := classifyError(ctx, err), output.IsJSON(cmd)
	if !hasStarted {
		// Parsing stops at the first invalid flag, which may precede -o.
		code, isJSON = output.CodeUsage, isJSON || requestsJSON(args)
	}
	statusErr, hasStatus := errors.AsType[*cmdutil.StatusError](err)
	if isSilent := hasStatus && statusErr.IsSilent; !isSilent && !errors.Is(err, daemon.ErrAlreadyLogged) {
		output.PrintError(root.ErrOrStderr(), isJSON, code, err)
	}
	if hasStatus {
		return statusErr.Status
	}
	return cmdutil.GetExitStatus(cmd, code)
}

// addRunHook makes cmd and its descendants call hook once their arguments have been validated.
func addRunHook(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		addRunHook(child, hook)
	}
}

// requestsJSON reports whether args, which could not be parsed, have a form of "-o json" before "--".
func requestsJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return regexp.MustCompile(`\x00(-[a-z]*o[\x00=]?|--output[\x00=])json\x00`).MatchString("\x00" + strings.Join(args, "\x00") + "\x00")
}

var errorCodesByStatus = map[codes.Code]output.ErrorCode{
	codes.InvalidArgument:    "invalid_argument",
	codes.OutOfRange:         "invalid_argument",
	codes.NotFound:           output.CodeNotFound,
	codes.AlreadyExists:      "conflict",
	codes.Aborted:            "conflict",
	codes.FailedPrecondition: "failed_precondition",
	codes.ResourceExhausted:  "limit_exceeded",
	codes.PermissionDenied:   "permission_denied",
	codes.Unauthenticated:    "unauthenticated",
	codes.Unavailable:        output.CodeUnavailable,
	codes.Unimplemented:      "unimplemented",
}

// classifyError returns the code of the most specific cause in err.
func classifyError(ctx context.Context, err error) output.ErrorCode {
	if ctx.Err() != nil {
		return output.CodeInterrupted
	}
	if ended, hasEnded := errors.AsType[*client.EndedError](err); hasEnded && ended.State == spec.AppState_APP_STATE_KILLED {
		return output.CodeAppKilled
	}
	fallback := output.CodeOther
	if coded, hasCode := errors.AsType[*output.CodedError](err); hasCode {
		fallback = coded.Code
	}
	return cmp.Or(errorCodesByStatus[status.Code(err)], fallback)
}
