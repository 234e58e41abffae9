// Package deploytest builds the bobbin binary for tests, and runs commands and local clusters with
// it. The processes and files that it creates are removed when the test ends.
package deploytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
)

// Timeout is the maximum time that a test waits for an operation that should complete quickly.
const Timeout = time.Minute

const module = "github.com/bobbin-sched/bobbin"

// raceEnv disables the one-second sleep at exit of a binary built with -race.
const raceEnv = "GORACE=atexit_sleep_ms=0"

// BinaryPath returns the path of the bobbin binary. It is built once per test process, with -race if
// the test was, and is removed when that process exits.
func BinaryPath(tb testing.TB) string {
	tb.Helper()
	path, err := buildBinary()
	require.NoError(tb, err)
	return path
}

var buildBinary = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "bobbin-test-")
	if err != nil {
		return "", err
	}
	// The remover deletes dir when its stdin closes. That needs no TestMain and works after a
	// panic. It shares stderr, so `go test` waits for it.
	remover := exec.Command("sh", "-c", `read -r _; rm -rf "$0"`, dir)
	remover.Stderr, remover.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	if _, err := remover.StdinPipe(); err != nil {
		return "", err
	}
	if err := errors.Join(remover.Start(), registerSourceDependencies()); err != nil {
		return "", err
	}
	go func() { _ = remover.Wait() }() // keeps the pipe reachable, so that no finalizer closes it
	path := filepath.Join(dir, "bobbin")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	output, err := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-s", "-o", path, module+"/cmd/bobbin").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building bobbin: %w\n%s", err, output)
	}
	return path, nil
})

// registerSourceDependencies reads every directory of the module. `go test` records those reads, so
// it does not reuse a cached result after the binary's source has changed.
func registerSourceDependencies() error {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("finding the module: %w", err)
	}
	return filepath.WalkDir(strings.TrimSpace(string(root)), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	})
}

// NewCommand returns an unstarted bobbin command with its own home and configuration directory. It is
// killed when the test ends, or after Timeout.
func NewCommand(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	return NewCommandWithTimeout(tb, Timeout, args...)
}

// NewCommandWithTimeout is like NewCommand, for a command that may need longer than Timeout.
func NewCommandWithTimeout(tb testing.TB, timeout time.Duration, args ...string) *exec.Cmd {
	tb.Helper()
	binary, home := BinaryPath(tb), tb.TempDir()
	ctx, cancel := context.WithTimeout(tb.Context(), timeout)
	tb.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(os.Environ(), raceEnv, "HOME="+home, "XDG_CONFIG_HOME="+home, client.ConfigEnv+"=")
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// A Result is the output and exit code of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a bobbin command to completion, with no cluster configured.
func Run(tb testing.TB, args ...string) Result {
	tb.Helper()
	return RunToCompletion(tb, NewCommand(tb, args...))
}

// RunToCompletion runs cmd and waits for it to exit. The test fails if it is killed by a signal or
// reports a data race.
func RunToCompletion(tb testing.TB, cmd *exec.Cmd) Result {
	tb.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	result := Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	require.GreaterOrEqual(tb, result.Code, 0, "%s: %v\n%s%s", cmd, err, result.Stdout, result.Stderr)
	checkForRace(tb, cmd.String(), result.Stderr)
	return result
}

func checkForRace(tb testing.TB, processName, output string) {
	tb.Helper()
	if i := strings.Index(output, "WARNING: DATA RACE"); i >= 0 {
		tb.Errorf("%s has a data race:\n%.8000s", processName, output[i:])
	}
}
