package process

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

// checkOOM returns why the OOM killer has killed a process in c, if it has. The kernel's oom_kill
// count includes the kills for an ancestor's limit and for the whole machine.
func (c *cgroup) checkOOM() OOMCause {
	switch killCount, err := c.manager.OOMKillCount(); {
	case err != nil || killCount == 0:
		return NoOOM
	case c.hasExceededMemoryLimit():
		return OOMOwnLimit
	}
	return OOMNode
}

// hasExceededMemoryLimit reports whether c's own limit has invoked the OOM killer.
func (c *cgroup) hasExceededMemoryLimit() bool {
	var count uint64 // stays 0 if the file is unreadable
	switch {
	case c.isV2():
		count, _ = fscommon.GetValueByKey(c.paths[unifiedKey], "memory.events", "oom")
	case c.ownOOMs != nil && c.parentOOMs != nil:
		return c.ownOOMs.readTotal() > c.parentOOMs.readTotal()
	default:
		// This also counts the times that reclaiming the page cache was enough.
		count, _ = fscommon.GetCgroupParamUint(c.paths["memory"], "memory.failcnt")
	}
	return count > 0
}

// startCountingOOMs substitutes for memory.events under v1. A v1 cgroup is notified when it or an
// ancestor is out of memory, so its own events are those that its parent does not get.
func (c *cgroup) startCountingOOMs() {
	if !c.isV2() {
		dir := c.paths["memory"]
		c.parentOOMs, c.ownOOMs = openOOMCounter(filepath.Dir(dir)), openOOMCounter(dir)
	}
}

// An oomCounter counts the OOM notifications of a v1 memory cgroup.
type oomCounter struct {
	eventFD int
	total   uint64
}

// openOOMCounter returns nil if notifications are unavailable, as in a real-time kernel.
func openOOMCounter(dir string) *oomCounter {
	control, err := cgroups.OpenFile(dir, "memory.oom_control", os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer func() { _ = control.Close() }()
	eventFD, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	counter := &oomCounter{eventFD: eventFD}
	if cgroups.WriteFile(dir, "cgroup.event_control", fmt.Sprint(eventFD, control.Fd())) != nil {
		counter.close()
		return nil
	}
	return counter
}

func (c *oomCounter) readTotal() uint64 {
	var newCount [8]byte
	if _, err := unix.Read(c.eventFD, newCount[:]); err == nil { // EAGAIN means 0
		c.total += binary.NativeEndian.Uint64(newCount[:])
	}
	return c.total
}

// close unregisters c, which may be nil.
func (c *oomCounter) close() {
	if c != nil {
		_ = unix.Close(c.eventFD) // nothing was written
	}
}
