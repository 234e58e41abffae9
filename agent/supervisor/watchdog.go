package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	psprocess "github.com/shirou/gopsutil/v4/process"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A Watchdog configures how a Conn handles a supervisor that does not respond, under which no task
// can start, stop or time out. Each zero field has a default.
type Watchdog struct {
	// PingInterval is the time between checks.
	PingInterval time.Duration
	// ResponseTimeout is the time without a response after which the supervisor is unresponsive. It
	// is then sent SIGCONT, which resumes a stopped one with no loss.
	ResponseTimeout time.Duration
	// KillTimeout is the time without a response after which it is killed with its tasks. The default
	// outlasts a stalled disk, and the waits for unkillable processes in a handshake or shutdown.
	KillTimeout time.Duration
	// HandshakeTimeout replaces KillTimeout, which is its default, until the Handshake has arrived.
	HandshakeTimeout time.Duration
	// OnChange is called with an error when the supervisor becomes unresponsive, and with nil when it
	// responds again.
	OnChange func(error)
}

func (w Watchdog) withDefaults() Watchdog {
	w.PingInterval = cmp.Or(w.PingInterval, time.Second)
	w.ResponseTimeout = cmp.Or(w.ResponseTimeout, 5*time.Second)
	w.KillTimeout = cmp.Or(w.KillTimeout, time.Minute)
	w.HandshakeTimeout = cmp.Or(w.HandshakeTimeout, w.KillTimeout)
	if w.OnChange == nil {
		w.OnChange = func(error) {}
	}
	return w
}

// getKillTimeout returns the time without a response after which the supervisor is killed.
func (c *Conn) getKillTimeout() time.Duration {
	if c.hasHandshake.Load() {
		return c.watchdog.KillTimeout
	}
	return c.watchdog.HandshakeTimeout
}

// runWatchdog checks the supervisor's responses until ctx ends, or until the kill timeout, when it
// closes the socket. It never writes to the socket, which would block.
func (c *Conn) runWatchdog(ctx context.Context) {
	// Count intervals instead of reading the clock, so that a pause of the agent is not attributed to
	// the supervisor.
	var silence time.Duration
	for wait.Sleep(ctx, c.watchdog.PingInterval) == nil {
		wasUnresponsive := silence >= c.watchdog.ResponseTimeout
		if silence += c.watchdog.PingInterval; c.responded.Swap(false) {
			silence = 0
		}
		isUnresponsive := silence >= c.watchdog.ResponseTimeout
		switch {
		case isUnresponsive && !wasUnresponsive:
			c.watchdog.OnChange(fmt.Errorf("the task supervisor has not responded for %s", c.watchdog.ResponseTimeout))
		case wasUnresponsive && !isUnresponsive:
			c.watchdog.OnChange(nil)
		}
		if silence >= c.getKillTimeout() {
			c.timedOut.Store(true)
			_ = c.socket.Close()
			return
		}
		if isUnresponsive {
			signalSupervisor(c.agentDir, syscall.SIGCONT)
		}
	}
}

// A KilledError reports that the supervisor exceeded the Watchdog's KillTimeout or HandshakeTimeout,
// and that it and its tasks have been killed.
type KilledError struct {
	// Tasks has the exit of each recorded task. KilledCount of them were running, and are lost.
	Tasks       []TaskRecord
	KilledCount int
	timeout     time.Duration
}

func (e *KilledError) Error() string {
	return fmt.Sprintf("the node's task supervisor did not respond for %s, and was killed", e.timeout)
}

// handleReadError returns err, unless the watchdog caused it. Then it kills the supervisor and its
// tasks, and returns a KilledError. The tasks are not left to the next supervisor, which cannot start
// while this one is frozen or blocked in the kernel.
func (c *Conn) handleReadError(err error) error {
	if !c.timedOut.Load() {
		return err
	}
	if !signalSupervisor(c.agentDir, syscall.SIGKILL) {
		return fmt.Errorf("no response for %s, and no process `bobbin agent supervise --dir %s` was found to kill", c.getKillTimeout(), c.agentDir)
	}
	records, err := newRecordStore(c.agentDir).readAll()
	if err != nil {
		return err
	}
	killed := &KilledError{Tasks: slices.DeleteFunc(records, isProbe), timeout: c.getKillTimeout()}
	if err := process.KillOrphans(supervisorPath(c.agentDir, "cgroup"), listOrphans(killed.Tasks)); err != nil {
		return err
	}
	for i, record := range killed.Tasks {
		if record.Exit == nil {
			killed.Tasks[i].Exit = &spec.Exit{Cause: spec.Exit_CAUSE_LOST, Message: killed.Error()}
			killed.KilledCount++
		}
	}
	return killed
}

// signalSupervisor sends sig to the supervisor of agentDir, and reports whether there is one. It
// searches the process table, because a supervisor that sends no Handshake reveals no PID, and the
// socket's peer credentials name the process that created the listener.
func signalSupervisor(agentDir string, sig syscall.Signal) (found bool) {
	pids, _ := psprocess.Pids()
	for _, pid := range pids {
		// The handle is opened first so that, on Linux, it cannot refer to a reused PID.
		handle, err := os.FindProcess(int(pid))
		if err != nil {
			continue
		}
		if isSupervisorOf(agentDir, pid) && handle.Signal(sig) == nil {
			found = true
		}
		_ = handle.Release()
	}
	return found
}

// isSupervisorOf reports whether the process pid runs `agent supervise --dir` for agentDir.
func isSupervisorOf(agentDir string, pid int32) bool {
	args, _ := (&psprocess.Process{Pid: pid}).CmdlineSlice()
	if len(args) < 4 || args[1] != "agent" || args[2] != "supervise" {
		return false
	}
	dir := strings.TrimPrefix(args[len(args)-1], "--dir=")
	if runtime.GOOS == "linux" {
		// In another mount namespace, the same path can be another agent's directory.
		dir = filepath.Join(fmt.Sprintf("/proc/%d/root", pid), dir)
	}
	actual, err := os.Stat(dir)
	if err != nil {
		return false
	}
	expected, err := os.Stat(agentDir)
	return err == nil && os.SameFile(expected, actual)
}
