package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
)

// leafName is the v2 cgroup that takes over the processes of the cgroup in which this one started.
const leafName = "bobbin.leaf"

// maxMovePasses bounds moveProcessesToLeaf, which repeats because processes can fork during a pass.
const maxMovePasses = 100

// chooseCgroupPaths returns paths for a new child of the cgroup in which this process started, so
// that commands stay within that cgroup's limits, and are stopped with it.
func chooseCgroupPaths(name string) (map[string]string, error) {
	if cgroups.IsCgroup2UnifiedMode() {
		ownPaths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
		if err != nil {
			return nil, err
		}
		parent, err := prepareV2Parent(filepath.Join(fs2.UnifiedMountpoint, ownPaths[unifiedKey]))
		return map[string]string{unifiedKey: filepath.Join(parent, name)}, err
	}
	paths := map[string]string{}
	for _, controller := range []string{"cpu", "memory", "pids"} {
		ownPath, err := cgroups.GetOwnCgroupPath(controller)
		if err != nil {
			return nil, err
		}
		paths[controller] = filepath.Join(ownPath, name)
	}
	addAccountingPath(paths, name)
	return paths, nil
}

// prepareV2Parent returns the cgroup under which a process in ownDir may create others. A v2 cgroup
// cannot both contain processes and enable controllers for its children, so the processes move to
// a leaf, where the same limits apply to them.
func prepareV2Parent(ownDir string) (parent string, _ error) {
	parent = ownDir
	if filepath.Base(ownDir) == leafName { // an earlier supervisor has moved the agent
		parent = filepath.Dir(ownDir)
	}
	// Only the root is exempt from that rule, and has no cgroup.type. The root of a container's
	// cgroup namespace is an ordinary cgroup.
	if _, err := os.Stat(filepath.Join(parent, "cgroup.type")); errors.Is(err, os.ErrNotExist) {
		return parent, nil
	}
	return parent, moveProcessesToLeaf(parent)
}

func moveProcessesToLeaf(dir string) error {
	leaf := filepath.Join(dir, leafName)
	for pass := range maxMovePasses {
		pids, err := cgroups.GetPids(dir)
		if err != nil || len(pids) == 0 {
			return err
		}
		// systemd starts a service's later processes in its cgroup, which fails once that has enabled
		// controllers. It never does so for a scope, such as a login session or a container.
		if pass == 0 && filepath.Ext(dir) == ".service" && slices.ContainsFunc(pids, isOtherProgram) {
			return fmt.Errorf("the agent shares %s with another program; use the shipped systemd units, or start it with `systemd-run --scope -p Delegate=yes`", filepath.Base(dir))
		}
		if err := os.MkdirAll(leaf, 0o755); err != nil {
			return err
		}
		for _, pid := range pids {
			if err := cgroups.WriteCgroupProc(leaf, pid); err != nil && !errors.Is(err, syscall.ESRCH) {
				return err
			}
		}
	}
	return fmt.Errorf("cannot move every process of the cgroup %s into %s", dir, leafName)
}

// isOtherProgram reports whether process pid exists and has another name than this process.
func isOtherProgram(pid int) bool {
	ownName, _ := os.ReadFile("/proc/self/comm") // if it is unreadable, every process is another program
	name, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "comm"))
	return err == nil && !slices.Equal(name, ownName)
}
