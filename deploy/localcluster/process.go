package localcluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
)

// stopTimeout is the time between SIGTERM and SIGKILL.
const stopTimeout = 15 * time.Second

// A Process is one execution of a local cluster's server or agent. A restart creates a new Process.
type Process struct {
	Name string
	Pid  int

	handle   *os.Process
	logPath  string
	logStart int64         // the offset in the log file at which this execution's output starts
	exited   chan struct{} // closed once the process has been reaped
	state    *os.ProcessState
}

// newCommand returns a command that runs in its own process group. Ctrl-C in the terminal then does
// not reach it, and the launcher controls the shutdown order.
func newCommand(binary string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func logFile(dir deploy.ClusterDirectory, name string) string {
	return filepath.Join(dir.Dir(name), "bobbin.log")
}
func pidFile(dir deploy.ClusterDirectory, name string) string {
	return filepath.Join(dir.Dir(name), "pid")
}

// startProcess starts cmd as the named process, writes its PID file, and reports its PID to
// cleanup.
func startProcess(dir deploy.ClusterDirectory, name string, cmd *exec.Cmd, cleanup *cleanupProcess) (*Process, error) {
	if err := os.MkdirAll(dir.Dir(name), configfile.DirMode); err != nil {
		return nil, err
	}
	output, err := os.OpenFile(logFile(dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }() // only the child writes to it
	logStart, err := output.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{Name: name, Pid: cmd.Process.Pid, handle: cmd.Process, logPath: output.Name(), logStart: logStart, exited: make(chan struct{})}
	cleanup.reportPID(name, p.Pid)
	go func() {
		_ = cmd.Wait() // cmd.ProcessState has the exit status
		p.state = cmd.ProcessState
		cleanup.reportPID(name, 0)
		close(p.exited)
	}()
	if err := renameio.WriteFile(pidFile(dir, name), []byte(strconv.Itoa(p.Pid)+"\n"), 0o600); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Exited returns a channel that is closed once the process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// IsRunning reports whether the process has not exited. A frozen process is running.
func (p *Process) IsRunning() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends signal without waiting for its effect. It does nothing if the process has exited.
func (p *Process) Signal(signal syscall.Signal) {
	_ = p.handle.Signal(signal) // fails only if the process has exited
}

// Freeze sends SIGSTOP, and waits until the process is stopped.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	waitForProcessState(p.Pid, process.Stop)
}

// Thaw resumes a frozen process with SIGCONT.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL, and waits for the process to exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM, and waits for the process to exit. After stopTimeout it kills the
// process and returns an error.
func (p *Process) Terminate() error {
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	select {
	case <-p.exited:
		return nil
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s was killed, because it had not stopped %s after SIGTERM%s", p.Name, stopTimeout, p.formatLogTail())
	}
}

// Failure returns an error with the exit status and log tail if the process exited with a non-zero
// code. It returns nil if the process is running, exited with 0 or was killed by a signal.
func (p *Process) Failure() error {
	if p.IsRunning() || p.state.ExitCode() <= 0 {
		return nil
	}
	return p.exitError()
}

// exitError returns an error with the exit status and log tail of a process that has exited.
func (p *Process) exitError() error {
	return errors.New(p.Name + " has stopped (" + p.state.String() + ")" + p.formatLogTail())
}

// readLog returns the last MiB of this execution's log.
func (p *Process) readLog() string {
	const maxBytes = 1 << 20
	log, err := os.Open(p.logPath)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = log.Close() }()
	// On a read error, return what was read.
	size, _ := log.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(log, max(p.logStart, size-maxBytes), maxBytes))
	return strings.TrimSpace(string(text))
}

// formatLogTail returns an excerpt of this execution's log, formatted as a suffix for an error
// message.
func (p *Process) formatLogTail() string {
	const maxLines = 10
	lines := strings.Split(p.readLog(), "\n")
	if lines[0] == "" {
		return ""
	}
	// The cause of a panic precedes its stack traces, so show that part instead of the tail.
	if i := slices.IndexFunc(lines, isCrashLine); i >= 0 {
		return "; its log contains:\n  " + strings.Join(lines[i:min(i+maxLines, len(lines))], "\n  ")
	}
	return "; its log ends:\n  " + strings.Join(lines[max(0, len(lines)-maxLines):], "\n  ")
}

func isCrashLine(line string) bool {
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}

// waitForProcessState waits until the process pid is in state or no longer exists, for at most
// stopTimeout.
func waitForProcessState(pid int, state string) {
	for deadline := time.Now().Add(stopTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if states, err := (&process.Process{Pid: int32(pid)}).Status(); err != nil || slices.Contains(states, state) {
			return
		}
	}
}
