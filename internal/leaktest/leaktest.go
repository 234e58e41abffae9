// Package leaktest fails tests that leak goroutines. It reads the runtime's goroutineleak profile,
// which lists the goroutines that are blocked on a channel or sync primitive that no runnable
// goroutine can reach. A goroutine that waits on a timer, a socket or a reachable channel is not
// in the profile, so the check has no false positives.
package leaktest

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

const modulePrefix = "github.com/bobbin-sched/bobbin/"

// Check registers a cleanup that fails the test if a leaked goroutine has a stack frame in this
// module, unless its stack contains one of allowedFunctions. Each of those is matched as a
// substring of the qualified function names, such as "raftnode.awaitFuture" or "bobbin/raftnode.".
//
// Cleanups run in reverse order, so call Check before starting the code under test. The profile
// covers the whole process: a leak also fails the tests that call Check and finish later.
func Check(tb testing.TB, allowedFunctions ...string) {
	tb.Helper()
	initialCount := runtime.NumGoroutine()
	tb.Cleanup(func() {
		waitForGoroutineCount(initialCount)
		var profile strings.Builder
		// WriteTo runs a garbage collection to find the leaks. With debug=1 it writes a header line,
		// then one paragraph for each distinct stack.
		if err := pprof.Lookup("goroutineleak").WriteTo(&profile, 1); err != nil {
			tb.Errorf("writing the goroutineleak profile: %v", err)
		}
		_, stacks, _ := strings.Cut(profile.String(), "\n")
		for stack := range strings.SplitSeq(stacks, "\n\n") {
			functions := parseFunctionNames(stack)
			isOnStack := func(name string) bool { return strings.Contains(functions, name) }
			if isOnStack(modulePrefix) && !slices.ContainsFunc(allowedFunctions, isOnStack) {
				tb.Errorf("leaked goroutines:\n%s", stack)
			}
		}
	})
}

// waitForGoroutineCount lets goroutines that briefly outlive the code under test exit. While they
// run they keep its channels reachable, which hides leaks from the profile.
func waitForGoroutineCount(maxCount int) {
	// A timeout is not a failure, because the remaining goroutines may be allowed ones.
	_ = wait.Poll(context.Background(), 10*time.Millisecond, 3*time.Second, func(context.Context) error {
		if runtime.NumGoroutine() > maxCount {
			return errors.New("goroutines are still running")
		}
		return nil
	})
}

// parseFunctionNames returns the function names in stack, one per line. Each frame has the form
// "# ADDRESS FUNCTION+OFFSET FILE:LINE".
func parseFunctionNames(stack string) string {
	var names strings.Builder
	for line := range strings.Lines(stack) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "#" {
			names.WriteString(fields[2] + "\n")
		}
	}
	return names.String()
}
