package process

import (
	"runtime"
	"syscall"
	"time"
)

// Usage is the resources that a command and its descendants have used.
type Usage struct {
	CPU             time.Duration
	PeakMemoryBytes uint64
}

// Usage returns the command's usage, or nil unless Command.MeasureUsage is set and Close has succeeded.
func (p *Process) Usage() *Usage { return p.usage }

// measureUsage must be called once all the processes have exited, and before their cgroup is removed.
// What the cgroup does not count comes from the main process's rusage. That omits the descendants that
// no process waited for, and its peak is that of the largest process.
func (p *Process) measureUsage() *Usage {
	usage := &Usage{CPU: time.Duration(p.rusage.Utime.Nano() + p.rusage.Stime.Nano()), PeakMemoryBytes: convertMaxRSS(&p.rusage)}
	if p.cgroup != nil {
		p.cgroup.readUsage(usage)
	}
	return usage
}

// convertMaxRSS returns rusage.Maxrss in bytes.
func convertMaxRSS(rusage *syscall.Rusage) uint64 {
	if runtime.GOOS == "darwin" {
		return uint64(rusage.Maxrss)
	}
	return uint64(rusage.Maxrss) << 10
}
