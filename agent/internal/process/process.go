// Package process starts a command so that it and all its descendants can be limited and killed as
// a unit.
//
// On Linux each command runs in its own cgroup if cgroups are writable. Otherwise its descendants
// are identified by session ID and by a marker in their environment. On macOS they are identified
// only by process group.
package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// killTimeout is how long to wait for processes to exit after SIGKILL. Only a process in
// uninterruptible sleep takes that long.
const killTimeout = 10 * time.Second

var errUnkillable = fmt.Errorf("processes are still running %s after SIGKILL, probably in uninterruptible sleep", killTimeout)

// A Command specifies a program to run, with its environment, user and resource limits. It is part
// of the supervisor's protocol, so its JSON keys must not change.
type Command struct {
	Path string   `json:"path"`
	Args []string `json:"args"`
	Env  []string `json:"env"`
	Dir  string   `json:"dir"`
	// EnvMarker is an entry of Env that is unique to this command on the machine.
	EnvMarker string `json:"mark"`
	// Credential is nil to run as the calling user.
	Credential *Credential `json:"account,omitempty"`
	Limits     Limits      `json:"limits"`
	// MeasureUsage enables Process.Usage.
	MeasureUsage bool `json:"measure_usage,omitempty"`

	// Stdin is nil for the null device. With HasTerminal, it becomes the controlling terminal.
	Stdin       *os.File `json:"-"`
	HasTerminal bool     `json:"-"`
}

// A Credential is the user and groups that a process runs as.
type Credential struct {
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups"`
}

// Limits apply to a command and its descendants in total. Zero means unlimited.
type Limits struct {
	CPU       int64 `json:"cpu"`       // millicores
	Memory    int64 `json:"memory"`    // bytes
	Processes int64 `json:"processes"` // counts threads too
}

// An Identity lets a later Parent find the remaining processes of a command. The supervisor stores
// it on disk, so its JSON keys must not change.
type Identity struct {
	EnvMarker string `json:"mark"`
	PID       int    `json:"pid,omitempty"`
	// StartTime distinguishes the process from others that reuse its PID.
	StartTime StartTime `json:"birth"`
}

// A StartTime is when a process started: a boot of the machine, and the kernel's start timestamp
// within that boot.
type StartTime struct {
	BootID string `json:"boot"`
	Ticks  uint64 `json:"tick"`
}

// A Parent starts commands. It reaps every child of the calling process, so a process can have only
// one Parent and must not start children in any other way.
type Parent struct {
	bootID    string
	cgroup    *cgroup // the parent of the commands' cgroups; nil if cgroups are unavailable
	cgroupErr error   // why cgroup is nil
	stdin     *os.File

	mu       sync.Mutex       // held while forking and reaping, so that a PID in children is never reused
	children map[int]*Process // started and not yet reaped, by PID
}

// KillOrphans kills the processes that an earlier Parent left running: those in the cgroup that
// cgroupFile records, and those that match orphans.
func KillOrphans(cgroupFile string, orphans []Identity) error {
	bootID, err := BootID()
	if err != nil {
		return err
	}
	for _, orphan := range orphans {
		if ticks, err := readStartTicks(orphan.PID); err == nil && orphan.StartTime == (StartTime{bootID, ticks}) {
			_ = syscall.Kill(-orphan.PID, syscall.SIGKILL) // the process may have just exited
		}
	}
	killByEnvMarker(orphans)
	removeRecordedCgroup(cgroupFile)
	return nil
}

// NewParent calls KillOrphans, and returns a Parent that records its cgroup in cgroupFile.
func NewParent(cgroupFile string, orphans []Identity) (*Parent, error) {
	bootID, err := BootID()
	if err != nil {
		return nil, err
	}
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	if err := KillOrphans(cgroupFile, orphans); err != nil {
		return nil, err
	}
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	p := &Parent{bootID: bootID, stdin: stdin, children: map[int]*Process{}}
	p.cgroup, p.cgroupErr = createRecordedCgroup(cgroupFile)

	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)
	go func() {
		for range childExited {
			p.mu.Lock()
			p.reapLocked()
			p.mu.Unlock()
		}
	}()
	return p, nil
}

// CgroupError returns the reason that Limits cannot be enforced, or nil if they are.
func (p *Parent) CgroupError() error { return p.cgroupErr }

// WaitUntilUnlocked returns once the fork that is in progress, if any, has returned. Until then no
// process can be reaped or terminated.
func (p *Parent) WaitUntilUnlocked() {
	p.mu.Lock()
	defer p.mu.Unlock()
}

// Close removes the parent's cgroup. Every Process must have been closed.
func (p *Parent) Close() error {
	if p.cgroup == nil {
		return nil
	}
	return p.cgroup.remove()
}

// reapLocked collects the status of every child that has exited, without blocking.
func (p *Parent) reapLocked() {
	for {
		var status syscall.WaitStatus
		var rusage syscall.Rusage
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, &rusage)
		if pid <= 0 {
			return
		}
		if child := p.children[pid]; child != nil {
			delete(p.children, pid)
			child.status, child.rusage = status, rusage
			close(child.exited)
		}
	}
}

// A Process is a started command together with its descendants.
type Process struct {
	Identity
	parent *Parent
	cgroup *cgroup // nil if the parent has none
	exited chan struct{}
	status syscall.WaitStatus
	rusage syscall.Rusage
	freeze freezeState

	hasTerminal   bool
	measuresUsage bool
	usage         *Usage
}

// Start runs command in a new session and, if cgroups are available, in a new cgroup called name.
func (p *Parent) Start(name string, command Command, stdout, stderr *os.File) (*Process, error) {
	attr := &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   command.Env,
		Files: []uintptr{cmp.Or(command.Stdin, p.stdin).Fd(), stdout.Fd(), stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: command.HasTerminal},
	}
	defer runtime.KeepAlive([]*os.File{command.Stdin, stdout, stderr})
	if credential := command.Credential; credential != nil {
		attr.Sys.Credential = &syscall.Credential{Uid: credential.UID, Gid: credential.GID, Groups: credential.Groups}
	}
	child := &Process{EnvMarker: command.EnvMarker, parent: p, hasTerminal: command.HasTerminal, measuresUsage: command.MeasureUsage, exited: make(chan struct{})}
	fork := func() (err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if child.PID, err = syscall.ForkExec(command.Path, command.Args, attr); err != nil {
			return &os.PathError{Op: "run", Path: command.Args[0], Err: err}
		}
		p.children[child.PID] = child
		ticks, _ := readStartTicks(child.PID) // on failure, EnvMarker still identifies the process
		child.StartTime = StartTime{p.bootID, ticks}
		return nil
	}
	var err error
	if p.cgroup == nil {
		err = fork()
	} else {
		child.cgroup, err = p.cgroup.startChild(name, command.Limits, attr.Sys, fork)
	}
	if err != nil {
		return nil, err
	}
	return child, nil
}

// Exited returns a channel that is closed when the command's main process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status returns the wait status of the main process. It is valid once Exited is closed.
func (p *Process) Status() syscall.WaitStatus { return p.status }

// An OOMCause is the reason that the kernel's OOM killer killed a process.
type OOMCause int

const (
	// NoOOM means that it has killed none.
	NoOOM OOMCause = iota
	// OOMOwnLimit means that the command exceeded Limits.Memory.
	OOMOwnLimit
	// OOMNode means that the machine, or a cgroup that contains all commands, ran out of memory.
	OOMNode
)

// CheckOOM returns why the OOM killer has killed any of the processes. It must be called before
// Close, and not concurrently.
func (p *Process) CheckOOM() OOMCause {
	if p.cgroup == nil {
		return NoOOM
	}
	return p.cgroup.checkOOM()
}

// Terminate sends SIGTERM to all the processes and returns true. If the main process has already
// exited, it sends nothing and returns false.
func (p *Process) Terminate() bool {
	p.parent.mu.Lock()
	p.parent.reapLocked()
	running := p.parent.children[p.PID] == p
	p.parent.mu.Unlock()
	if running {
		p.signalAll(syscall.SIGTERM)
		if p.hasTerminal {
			p.signalAll(syscall.SIGHUP) // an interactive shell ignores SIGTERM
		}
		p.continueUnlessFrozen() // a stopped process cannot handle SIGTERM
	}
	return running
}

// IsAlive reports whether any of the processes still exists.
func (p *Process) IsAlive() bool { return p.signalAll(0) }

// Close kills all the processes, waits for them to exit, and removes their cgroup.
func (p *Process) Close() error {
	p.disableFreezing()
	err := killAll(func() bool { return p.signalAll(syscall.SIGKILL) })
	if err == nil {
		<-p.exited
		if p.measuresUsage {
			p.usage = p.measureUsage()
		}
	}
	if p.cgroup != nil {
		err = errors.Join(err, p.cgroup.remove())
	}
	return err
}

// signalAll sends sig once to each of the processes, and reports whether there were any.
func (p *Process) signalAll(sig syscall.Signal) bool {
	if p.cgroup != nil {
		return p.cgroup.signalAll(sig)
	}
	p.parent.mu.Lock()
	defer p.parent.mu.Unlock()
	p.parent.reapLocked()
	tree := p.listTreeLocked() // before signaling, which reparents descendants
	found := syscall.Kill(-p.PID, sig) == nil
	for _, pid := range tree {
		if pgid, _ := syscall.Getpgid(pid); pgid != p.PID {
			_ = syscall.Kill(pid, sig) // the process may have just exited
		}
	}
	return found || len(tree) > 0
}

// killAll calls kill until it finds no process, because processes can fork between calls. It fails
// after killTimeout.
func killAll(kill func() (found bool)) error {
	deadline := time.Now().Add(killTimeout)
	for backoff := 100 * time.Microsecond; kill(); backoff = min(2*backoff, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return errUnkillable
		}
		time.Sleep(backoff)
	}
	return nil
}
