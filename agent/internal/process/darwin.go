//go:build darwin

package process

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// BootID returns an identifier that changes on every boot.
func BootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }

func readStartTicks(pid int) (uint64, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	return uint64(info.Proc.P_starttime.Nano()), nil
}

// On macOS a process that leaves its process group cannot be tracked.

func becomeSubreaper() error           { return nil }
func killByEnvMarker([]Identity)       {}
func (*Process) listTreeLocked() []int { return nil }

// ClampToCgroup returns limits, because macOS has no cgroups.
func ClampToCgroup(_ int, limits Limits) Limits { return limits }

// cgroup is a stub. macOS has no cgroups, so Parent.cgroup is always nil.
type cgroup struct{}

var errNoCgroups = errors.New("macOS has no cgroups")

func removeRecordedCgroup(string)                  {}
func createRecordedCgroup(string) (*cgroup, error) { return nil, errNoCgroups }
func (*cgroup) signalAll(syscall.Signal) bool      { return false }
func (*cgroup) checkOOM() OOMCause                 { return NoOOM }
func (*cgroup) readUsage(*Usage)                   {}
func (*cgroup) remove() error                      { return errNoCgroups }

func (*cgroup) startChild(string, Limits, *syscall.SysProcAttr, func() error) (*cgroup, error) {
	return nil, errNoCgroups
}
