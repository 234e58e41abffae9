package process

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/opencontainers/cgroups/fscommon"
)

// ClampToCgroup lowers the CPU and Memory of limits to those that apply to process pid, through its
// cgroup and that cgroup's ancestors. A limit that cannot be read is treated as absent.
func ClampToCgroup(pid int, limits Limits) Limits {
	paths, err := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return limits
	}
	if cgroups.IsCgroup2UnifiedMode() {
		return clampToHierarchy(fs2.UnifiedMountpoint, paths[unifiedKey], limits)
	}
	for _, controller := range []string{"cpu", "memory"} {
		// In a container, the mount's root can be a descendant of the hierarchy's.
		if mountpoint, root, err := cgroups.FindCgroupMountpointAndRoot("", controller); err == nil {
			limits = clampToHierarchy(mountpoint, strings.TrimPrefix(paths[controller], root), limits)
		}
	}
	return limits
}

// clampToHierarchy applies the limits of the cgroup at path and its ancestors up to mountpoint.
func clampToHierarchy(mountpoint, path string, limits Limits) Limits {
	for path = filepath.Join("/", path); ; path = filepath.Dir(path) {
		dir := filepath.Join(mountpoint, path)
		limits.CPU, limits.Memory = min(limits.CPU, readCPULimit(dir)), min(limits.Memory, readMemoryLimit(dir))
		if path == "/" {
			return limits
		}
	}
}

// readCPULimit returns the quota of the v1 or v2 cgroup at dir in millicores, or math.MaxInt64.
func readCPULimit(dir string) int64 {
	var quota, period int64
	if content, err := cgroups.ReadFile(dir, "cpu.max"); err == nil {
		_, _ = fmt.Sscan(content, &quota, &period) // "max" leaves both 0
	} else {
		quota, _ = fscommon.GetCgroupParamInt(dir, "cpu.cfs_quota_us") // -1 if there is none
		period, _ = fscommon.GetCgroupParamInt(dir, "cpu.cfs_period_us")
	}
	if quota <= 0 || period <= 0 {
		return math.MaxInt64
	}
	return 1000 * quota / period
}

// readMemoryLimit returns the limit of the v1 or v2 cgroup at dir in bytes, or math.MaxInt64.
func readMemoryLimit(dir string) int64 {
	limit, err := fscommon.GetCgroupParamUint(dir, "memory.max")
	if err != nil {
		// Unlike memory.limit_in_bytes, this includes ancestors that a container cannot see.
		limit, err = fscommon.GetValueByKey(dir, "memory.stat", "hierarchical_memory_limit")
	}
	if err != nil || limit == 0 { // GetValueByKey returns 0 for a missing key
		return math.MaxInt64
	}
	return int64(min(limit, math.MaxInt64))
}
