package process

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

// addAccountingPath adds the v1 cpuacct controller to paths, unless it is mounted with cpu, as it
// usually is. It is optional, because no limit depends on it.
func addAccountingPath(paths map[string]string, name string) {
	ownPath, err := cgroups.GetOwnCgroupPath("cpuacct")
	if path := filepath.Join(ownPath, name); err == nil && path != paths["cpu"] && unix.Access(ownPath, unix.W_OK) == nil {
		paths["cpuacct"] = path
	}
}

// readUsage overwrites the fields of usage that c counts. It reads two files, and the library's
// GetStats would read dozens. Under v2, memory.peak requires Linux 5.19.
func (c *cgroup) readUsage(usage *Usage) {
	var cpu, peakBytes uint64
	var cpuErr, peakErr error
	cpuUnit := time.Nanosecond
	if dir := c.paths[unifiedKey]; c.isV2() {
		cpuUnit = time.Microsecond
		cpu, cpuErr = fscommon.GetValueByKey(dir, "cpu.stat", "usage_usec")
		peakBytes, peakErr = fscommon.GetCgroupParamUint(dir, "memory.peak")
	} else {
		cpu, cpuErr = fscommon.GetCgroupParamUint(cmp.Or(c.paths["cpuacct"], c.paths["cpu"]), "cpuacct.usage")
		peakBytes, peakErr = fscommon.GetCgroupParamUint(c.paths["memory"], "memory.max_usage_in_bytes")
	}
	if cpuErr == nil {
		usage.CPU = time.Duration(cpu) * cpuUnit
	}
	if peakErr == nil {
		usage.PeakMemoryBytes = peakBytes
	}
}
