package process

import "golang.org/x/sys/unix"

// bootClockID counts while the machine sleeps, unlike the Linux clock of the same name.
const bootClockID = unix.CLOCK_MONOTONIC

func (*cgroup) hasFreezer() bool     { return false }
func (*cgroup) setFrozen(bool) error { return errNoCgroups }

// listSignalTargets returns the process group, in the form that kill(2) takes.
func (p *Process) listSignalTargets() []int { return []int{-p.PID} }

// isStopped is false for a process group, whose state cannot be read.
func isStopped(int) bool { return false }
