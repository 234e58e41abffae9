package process

import (
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const bootClockID = unix.CLOCK_BOOTTIME

// hasFreezer reports whether c, which may be nil, supports setFrozen.
func (c *cgroup) hasFreezer() bool { return c != nil && c.isV2() }

// setFrozen does not wait for the kernel to finish. A process that is not frozen yet is in a system call,
// and does not return from it.
func (c *cgroup) setFrozen(isFrozen bool) error {
	value := "0"
	if isFrozen {
		value = "1"
	}
	return cgroups.WriteFile(c.paths[unifiedKey], "cgroup.freeze", value)
}

// listSignalTargets returns the PID of each of the processes. Parents precede their children, unless
// PIDs have wrapped around.
func (p *Process) listSignalTargets() []int {
	if p.cgroup == nil {
		p.parent.mu.Lock()
		defer p.parent.mu.Unlock()
		return p.listTreeLocked()
	}
	pids, _ := cgroups.GetAllPids(p.cgroup.manager.Path("pids")) // a removed cgroup has no processes
	slices.Sort(pids)
	return slices.DeleteFunc(pids, func(pid int) bool { return pid <= 0 || pid == os.Getpid() })
}

// isStopped reports whether pid is stopped, or has no thread left.
func isStopped(pid int) bool {
	stat, err := readProcStat(pid)
	// A process whose main thread has exited shows as a zombie while its other threads run.
	return err != nil || strings.ContainsAny(stat.State, "Tt") || stat.State == "Z" && stat.NumThreads == 1
}
