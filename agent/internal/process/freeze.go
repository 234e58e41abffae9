package process

import (
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxStopPasses bounds the wait for a process in uninterruptible sleep, which stops when it wakes.
const maxStopPasses = 10

// ReadBootClock returns the time since the machine booted, including any time that it was suspended.
// Every process on the machine reads the same value.
func ReadBootClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(bootClockID, &now) // fails only for an invalid clock ID
	return time.Duration(now.Nano())
}

// A freezeState records whether a Process is frozen.
type freezeState struct {
	mu            sync.Mutex
	isClosed      bool
	frozenAt      time.Time     // zero unless frozen
	totalDuration time.Duration // of the freezes that have ended
	stoppedPIDs   []int         // those that Freeze stopped with SIGSTOP, in that order
}

// Freeze suspends all the processes until Thaw. They can still be killed. It may be repeated, and may be
// called concurrently with other methods.
//
// Under cgroups v2 it uses the freezer. Otherwise it uses SIGSTOP: a process in the v1 freezer cannot be
// killed, and that controller would cost every task another cgroup.
func (p *Process) Freeze() error {
	p.freeze.mu.Lock()
	defer p.freeze.mu.Unlock()
	if p.freeze.isClosed {
		return nil
	}
	if p.freeze.frozenAt.IsZero() {
		p.freeze.frozenAt = time.Now()
	}
	if !p.cgroup.hasFreezer() {
		p.stopAllLocked()
		return nil
	}
	err := p.cgroup.setFrozen(true)
	if err != nil {
		p.stopAllLocked()
	}
	return err
}

// stopAllLocked sends SIGSTOP until two consecutive passes find no running process. The first of those
// may have missed the child of a process that stopped during it.
func (p *Process) stopAllLocked() {
	signaled := map[int]bool{}
	for _, pid := range p.freeze.stoppedPIDs {
		signaled[pid] = true
	}
	for pass, cleanPassCount := 0, 0; pass < maxStopPasses && cleanPassCount < 2; pass++ {
		cleanPassCount++
		for _, pid := range p.listSignalTargets() {
			if isStopped(pid) || syscall.Kill(pid, syscall.SIGSTOP) != nil {
				continue
			}
			if cleanPassCount = 0; !signaled[pid] {
				signaled[pid], p.freeze.stoppedPIDs = true, append(p.freeze.stoppedPIDs, pid)
			}
		}
		if cleanPassCount == 0 {
			time.Sleep(100 * time.Microsecond << pass)
		}
	}
}

// Thaw resumes the processes that Freeze suspended. One that was already stopped stays so.
func (p *Process) Thaw() (err error) {
	p.freeze.mu.Lock()
	defer p.freeze.mu.Unlock()
	if p.freeze.isClosed || p.freeze.frozenAt.IsZero() {
		return nil
	}
	if p.cgroup.hasFreezer() {
		err = p.cgroup.setFrozen(false)
	}
	// Children resume first, so that a shell with job control does not find its job stopped.
	current := slices.Sorted(slices.Values(p.listSignalTargets()))
	for _, pid := range slices.Backward(p.freeze.stoppedPIDs) {
		if _, exists := slices.BinarySearch(current, pid); exists {
			_ = syscall.Kill(pid, syscall.SIGCONT) // the process may have just been killed
		}
	}
	p.freeze.totalDuration += time.Since(p.freeze.frozenAt)
	p.freeze.frozenAt, p.freeze.stoppedPIDs = time.Time{}, nil
	return err
}

// GetFrozenDuration returns the total time for which the processes have been frozen so far.
func (p *Process) GetFrozenDuration() time.Duration {
	p.freeze.mu.Lock()
	defer p.freeze.mu.Unlock()
	if p.freeze.frozenAt.IsZero() {
		return p.freeze.totalDuration
	}
	return p.freeze.totalDuration + time.Since(p.freeze.frozenAt)
}

// continueUnlessFrozen resumes processes that were stopped by anything other than Freeze.
func (p *Process) continueUnlessFrozen() {
	p.freeze.mu.Lock()
	defer p.freeze.mu.Unlock()
	if p.freeze.frozenAt.IsZero() {
		p.signalAll(syscall.SIGCONT)
	}
}

// disableFreezing makes later calls to Freeze and Thaw do nothing, because the PIDs may be reused.
func (p *Process) disableFreezing() {
	p.freeze.mu.Lock()
	defer p.freeze.mu.Unlock()
	p.freeze.isClosed = true
}
