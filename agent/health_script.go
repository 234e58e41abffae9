package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	defaultScriptInterval = 10 * time.Second
	defaultScriptTimeout  = 30 * time.Second
	// scriptOutputTimeout limits the wait for a process that the script left holding its output.
	scriptOutputTimeout = time.Second
)

// A HealthScript is an operator's program that exits with 0 if the node is healthy. A field that is
// zero takes its value from the agent's configuration file, or else the default.
type HealthScript struct {
	Path              string
	Interval, Timeout time.Duration
}

// resolve returns s with its zero fields filled in, and verifies that it can run.
func (s HealthScript) resolve(config identity.Config) (HealthScript, error) {
	s.Path = cmp.Or(s.Path, config.HealthScript)
	s.Interval = cmp.Or(s.Interval, config.HealthScriptInterval, defaultScriptInterval)
	s.Timeout = cmp.Or(s.Timeout, config.HealthScriptTimeout, defaultScriptTimeout)
	if s.Interval < 0 || s.Timeout < 0 {
		return s, fmt.Errorf("the health script's interval (%v) and timeout (%v) cannot be negative", s.Interval, s.Timeout)
	}
	if _, err := exec.LookPath(s.Path); s.Path != "" && err != nil {
		return s, fmt.Errorf("the health script must be an executable file, without arguments: %w", err)
	}
	return s, nil
}

// run runs the script once. If it fails, the error has the first line of its output.
func (s HealthScript) run(ctx context.Context, nodeName string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	var output headBuffer
	cmd := exec.CommandContext(ctx, s.Path)
	cmd.Env = append(os.Environ(), "BOBBIN_NODE="+nodeName)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, scriptOutputTimeout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the health script exceeded its timeout of %v", s.Timeout)
	default:
		firstLine, _, _ := strings.Cut(strings.TrimSpace(strings.ToValidUTF8(string(output), "\uFFFD")), "\n")
		return fmt.Errorf("the health script failed: %s", cmp.Or(strings.TrimSpace(firstLine), err.Error()))
	}
}

// A headBuffer is an io.Writer that keeps only the first spec.MaxMessageBytes bytes.
type headBuffer []byte

func (b *headBuffer) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), spec.MaxMessageBytes-len(*b))]...)
	return len(data), nil
}
