package process

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs"
	"github.com/opencontainers/cgroups/fs2"
	"golang.org/x/sys/unix"
)

const (
	// minMemory is the lowest memory limit that is applied. Below it the kernel cannot start a
	// process.
	minMemory = 4 << 20
	// The kernel's default CFS period and minimum quota, in microseconds.
	cpuPeriod   = 100_000
	minCPUQuota = 1000
	// unifiedKey is the key in cgroup.paths of the single path of a v2 cgroup.
	unifiedKey = ""
)

// A cgroup is one directory per controller under cgroup v1, or a single directory under v2.
type cgroup struct {
	paths   map[string]string
	manager cgroups.Manager

	ownOOMs, parentOOMs *oomCounter // only under v1; see startCountingOOMs
}

func openCgroup(paths map[string]string) (c *cgroup, err error) {
	c = &cgroup{paths: paths}
	config := &cgroups.Cgroup{Resources: &cgroups.Resources{SkipDevices: true}}
	if c.isV2() {
		c.manager, err = fs2.NewManager(config, paths[unifiedKey])
	} else {
		c.manager, err = fs.NewManager(config, paths)
	}
	return c, err
}

func (c *cgroup) isV2() bool { return c.paths[unifiedKey] != "" }

// removeRecordedCgroup kills the processes in the cgroup that cgroupFile records, and removes it. A
// corrupt path matches no cgroup, because the name is random.
func removeRecordedCgroup(cgroupFile string) {
	var stalePaths map[string]string
	if content, err := os.ReadFile(cgroupFile); err == nil && json.Unmarshal(content, &stalePaths) == nil && len(stalePaths) > 0 {
		if c, err := openCgroup(stalePaths); err == nil {
			// Ignore errors: an unkillable process must not prevent the node from running tasks.
			_ = killAll(func() bool { return c.signalAll(syscall.SIGKILL) })
			_ = c.remove()
		}
	}
}

// createRecordedCgroup creates a cgroup and records it in cgroupFile. The name is random, so agents
// on one machine never share one.
func createRecordedCgroup(cgroupFile string) (*cgroup, error) {
	paths, err := chooseCgroupPaths("bobbin-" + rand.Text()[:12])
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(paths)
	if err != nil {
		return nil, err
	}
	if err := overwriteFile(cgroupFile, content); err != nil {
		return nil, err
	}
	c, err := openCgroup(paths)
	if err != nil {
		return nil, err
	}
	if err := c.probe(); err != nil {
		_ = c.remove() // it may not have been created
		return nil, err
	}
	return c, nil
}

// probe checks that commands can be started under c. It forks with an empty program path, so every
// step runs and the final exec fails with ENOENT.
func (c *cgroup) probe() error {
	sysAttr := &syscall.SysProcAttr{}
	child, err := c.startChild("probe", Limits{CPU: 1000, Memory: 1 << 30, Processes: 100}, sysAttr, func() error {
		if _, err := syscall.ForkExec("", nil, &syscall.ProcAttr{Sys: sysAttr}); !errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("start a process in a cgroup: %w", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return child.remove()
}

// startChild creates the child cgroup name and calls fork, which must start a process with sysAttr.
// That process starts inside the child cgroup.
func (c *cgroup) startChild(name string, limits Limits, sysAttr *syscall.SysProcAttr, fork func() error) (*cgroup, error) {
	paths := map[string]string{}
	for controller, path := range c.paths {
		paths[controller] = filepath.Join(path, name)
	}
	child, err := openCgroup(paths)
	if err != nil {
		return nil, err
	}
	if err = child.create(limits); err == nil {
		err = child.forkInCgroup(sysAttr, fork)
	}
	if err == nil {
		// Set the quota after the fork: a throttled fork would hold Parent.mu and delay all other
		// starts.
		err = child.setCPUQuota(limits.CPU)
	}
	if err != nil {
		_ = killAll(func() bool { return child.signalAll(syscall.SIGKILL) })
		_ = child.remove() // it may not have been created
		return nil, err
	}
	return child, nil
}

func (c *cgroup) create(limits Limits) error {
	if err := c.manager.Apply(-1); err != nil {
		return err
	}
	c.startCountingOOMs()
	resources := &cgroups.Resources{SkipDevices: true}
	resources.CpuShares, resources.CpuWeight = computeCPUWeights(limits.CPU, runtime.NumCPU())
	if limits.Processes > 0 {
		resources.PidsLimit = &limits.Processes
	}
	if limits.Memory > 0 {
		resources.Memory = max(limits.Memory, minMemory)
		// Disable swap, which would let the command exceed the limit.
		if c.isV2() {
			resources.MemorySwap = resources.Memory
		} else {
			resources.MemorySwappiness = new(uint64(0))
		}
	}
	return c.manager.Set(resources)
}

// computeCPUWeights returns the v1 shares and v2 weight that are proportional to millicores. The
// library's conversion from shares to weight is not linear, so it would favor small containers.
func computeCPUWeights(millicores int64, coreCount int) (shares, weight uint64) {
	// Use the weight of at least 0.1 cpu. At the kernel's minimum weight, a task that requests no
	// cpu, such as a job's master, would starve on a busy node.
	millicores = max(millicores, 100)
	// A core gets the kernel's default, unless the whole machine would then exceed the maximum.
	scale := func(kernelDefault, kernelMin, kernelMax int64) uint64 {
		perCore := min(kernelDefault, kernelMax/int64(coreCount))
		return uint64(min(max((millicores*perCore+500)/1000, kernelMin), kernelMax))
	}
	return scale(1024, 2, 1<<18), scale(100, 1, 10_000)
}

func (c *cgroup) setCPUQuota(millicores int64) error {
	if millicores == 0 || millicores >= 1000*int64(runtime.NumCPU()) {
		return nil
	}
	quota := max(millicores*cpuPeriod/1000, minCPUQuota)
	err := c.manager.Set(&cgroups.Resources{SkipDevices: true, CpuQuota: quota})
	if errors.Is(err, syscall.EINVAL) {
		return nil // v1 rejects a quota above an ancestor's, and the ancestor's quota applies instead
	}
	return err
}

// forkInCgroup calls fork so that the new process starts inside c. Moving it afterwards would let
// it run without limits at first, and waits milliseconds for a kernel-wide lock.
func (c *cgroup) forkInCgroup(sysAttr *syscall.SysProcAttr, fork func() error) error {
	if c.isV2() {
		dir, err := os.Open(c.paths[unifiedKey])
		if err != nil {
			return err
		}
		defer func() { _ = dir.Close() }()
		sysAttr.UseCgroupFD, sysAttr.CgroupFD = true, int(dir.Fd())
		return fork()
	}

	// Under v1 a single thread can enter the cgroup, fork, and leave again. It must not be the main
	// thread, whose cgroup is charged for all of this process's memory.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() == os.Getpid() {
		result := make(chan error)
		go func() { result <- c.forkInCgroup(sysAttr, fork) }()
		return <-result
	}
	err := c.moveThread(".")
	if err == nil {
		err = fork()
	}
	return errors.Join(err, c.moveThread("../.."))
}

// moveThread moves the calling thread to the v1 cgroup at relativePath from c.
func (c *cgroup) moveThread(relativePath string) (err error) {
	for _, path := range c.paths {
		err = errors.Join(err, cgroups.WriteFile(filepath.Join(path, relativePath), "tasks", "0"))
	}
	return err
}

// signalAll sends sig to every process in c and its descendants, and reports whether there were
// any.
func (c *cgroup) signalAll(sig syscall.Signal) (found bool) {
	path := c.manager.Path("pids")
	pids, _ := cgroups.GetAllPids(path) // a removed cgroup has no processes
	if len(pids) > 0 && sig == syscall.SIGKILL {
		// Block new forks, which could outpace the kills. The processes are killed even if this
		// fails.
		_ = cgroups.WriteFile(path, "pids.max", "0")
	}
	for _, pid := range pids {
		if pid > 0 && pid != os.Getpid() { // 0 is a process in another PID namespace
			found = true
			_ = syscall.Kill(pid, sig) // the process may have just exited
		}
	}
	return found
}

func (c *cgroup) remove() (err error) {
	c.ownOOMs.close()
	c.parentOOMs.close()
	c.ownOOMs, c.parentOOMs = nil, nil
	for _, path := range c.paths {
		err = errors.Join(err, cgroups.RemovePath(path))
	}
	return err
}

// overwriteFile is like os.WriteFile, but reuses the file's block, so it succeeds on a full disk.
func overwriteFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(int64(len(content))), file.Close())
}
