package process

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// BootID returns an identifier that changes on every boot.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

func readProcStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func readStartTicks(pid int) (uint64, error) {
	stat, err := readProcStat(pid)
	return stat.Starttime, err
}

// readEnviron returns the environment of pid, or nil if the process has exited or belongs to
// another user.
func readEnviron(pid int) []string {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	env, _ := proc.Environ()
	return env
}

// becomeSubreaper makes orphaned descendants reparent to this process instead of init, so that even
// daemonized ones remain in its process tree.
func becomeSubreaper() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// listChildren returns the child PIDs of pid, or nil if it has exited.
func listChildren(pid int) (children []int) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is valid
	for _, path := range paths {
		pids, _ := os.ReadFile(path) // the thread may have exited
		for field := range strings.FieldsSeq(string(pids)) {
			if child, err := strconv.Atoi(field); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// listTreeLocked returns the PIDs of the command's main process, its orphans, and all their
// descendants.
func (p *Process) listTreeLocked() []int {
	tree := slices.DeleteFunc(listChildren(os.Getpid()), func(pid int) bool {
		if command := p.parent.children[pid]; command != nil {
			return command != p
		}
		return !p.ownsOrphanLocked(pid)
	})
	for i := 0; i < len(tree); i++ {
		tree = append(tree, listChildren(tree[i])...)
	}
	return tree
}

// ownsOrphanLocked reports whether the orphan pid belongs to p. An orphan that has neither the
// session nor the EnvMarker of its command is attributed to the last remaining command that started
// before it.
func (p *Process) ownsOrphanLocked(pid int) bool {
	stat, err := readProcStat(pid)
	if err != nil {
		return false
	}
	if stat.Session == p.PID || slices.Contains(readEnviron(pid), p.EnvMarker) {
		return true
	}
	for _, other := range p.parent.children {
		if other != p && other.StartTime.Ticks <= stat.Starttime {
			return false
		}
	}
	return p.StartTime.Ticks <= stat.Starttime
}

// killByEnvMarker kills every process on the machine whose environment contains the EnvMarker of
// one of orphans.
func killByEnvMarker(orphans []Identity) {
	markers := map[string]bool{}
	for _, orphan := range orphans {
		markers[orphan.EnvMarker] = orphan.EnvMarker != ""
	}
	if len(markers) == 0 {
		return
	}
	// Ignore the error: an unkillable process must not prevent the node from running tasks.
	_ = killAll(func() (found bool) {
		procs, _ := procfs.AllProcs()
		for _, proc := range procs {
			if slices.ContainsFunc(readEnviron(proc.PID), func(entry string) bool { return markers[entry] }) {
				found = syscall.Kill(proc.PID, syscall.SIGKILL) == nil || found
			}
		}
		return found
	})
}
