package agent

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/agent/internal/taskenv"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// newCgroupFixture returns a fixture whose agent enforces limits, or skips the test.
func newCgroupFixture(t *testing.T, overrides ...func(*Options)) *fixture {
	t.Helper()
	f := newFixture(t, overrides...)
	if !f.node.EnforcesLimits {
		t.Skip("no writable cgroup: ", f.runner.supervisor.CgroupError)
	}
	return f
}

func TestMemoryIsLimited(t *testing.T) {
	t.Parallel()
	f := newCgroupFixture(t)
	withLowMemory := func(l *api.Launch) { l.Resources.Memory = 16 << 20 }
	const allocateScript = "dd if=/dev/zero of=/dev/null bs=64M count=1"
	for _, script := range []string{"exec " + allocateScript, allocateScript + " | cat", allocateScript + "; sleep 600"} {
		assert.Equal(t, "ran out of memory: task exceeded its memory limit of 16 MiB", f.waitForExit(f.launchShell(script, withLowMemory)).Describe(), script)
	}
	withZeroMemory := func(l *api.Launch) { l.Resources.Memory = 0 }
	assert.Equal(t, "ran out of memory: task exceeded its memory limit of 64 MiB", f.waitForExit(f.launchShell(allocateScript, withZeroMemory)).Describe())
	f.waitForSuccess(f.launchShell(allocateScript))
	f.waitForSuccess(f.launchShell("true", func(l *api.Launch) { l.Resources.Memory = 1 }))
}

// readCgroupPaths returns the directories of the parent of the tasks' cgroups, by v1 controller. The
// key of a v2 cgroup is empty.
func (f *fixture) readCgroupPaths() (paths map[string]string) {
	text, err := os.ReadFile(filepath.Join(f.options.Dir, "supervisor", "cgroup"))
	require.NoError(f.t, err)
	require.NoError(f.t, json.Unmarshal(text, &paths))
	return paths
}

// limitNodeMemory limits the total memory of all tasks, as a substitute for a small machine.
func (f *fixture) limitNodeMemory(limit string) {
	paths := f.readCgroupPaths()
	file := filepath.Join(paths[""], "memory.max")
	if paths[""] == "" {
		file = filepath.Join(paths["memory"], "memory.limit_in_bytes")
	}
	require.NoError(f.t, os.WriteFile(file, []byte(limit), 0))
}

func TestNodeOOMIsNotAttributedToTaskLimit(t *testing.T) {
	t.Parallel()
	f := newCgroupFixture(t)
	f.waitForSuccess(f.launchShell("true")) // under v2, this enables the memory controller
	f.limitNodeMemory("32M")
	const allocateScript = "dd if=/dev/zero of=/dev/null bs=64M count=1"
	for _, script := range []string{"exec " + allocateScript, allocateScript + " | cat"} {
		assert.Equal(t, "died of signal 9: the node ran out of memory while the task was within its limit of 256 MiB", f.waitForExit(f.launchShell(script)).Describe(), script)
	}
	withLowMemory := func(l *api.Launch) { l.Resources.Memory = 16 << 20 }
	assert.Equal(t, spec.Exit_CAUSE_OUT_OF_MEMORY, f.waitForExit(f.launchShell(allocateScript, withLowMemory)).Cause)
}

func TestDefaultCapacityIsWithinCgroupLimits(t *testing.T) {
	t.Parallel()
	f := newCgroupFixture(t)
	id := f.launchShell("echo $$; sleep 600", func(l *api.Launch) { l.Resources.Cpu = 500 })
	pid := f.waitForPIDs(id, 1)[0] // a process with limits, in the supervisor's role
	f.limitNodeMemory("128M")
	require.EventuallyWithT(t, func(c *assert.CollectT) { // the CPU quota is set after the fork
		capacity, err := Options{Resources: "gpu=1"}.detectCapacity(pid)
		require.NoError(c, err)
		assert.Equal(c, "0.5 cpu, 128 MiB, 1 gpu", capacity.String())
	}, testTimeout, pollInterval)
	capacity, err := Options{Resources: "memory=1GiB"}.detectCapacity(pid)
	require.NoError(t, err)
	assert.Equal(t, "0.5 cpu, 1 GiB", capacity.String())
}

func TestCPUIsLimited(t *testing.T) {
	t.Parallel()
	f := newCgroupFixture(t)
	id := f.launchShell("echo $$; while :; do :; done", func(l *api.Launch) { l.Resources.Cpu = 20 })
	busyLoop := &process.Process{Pid: int32(f.waitForPIDs(id, 1)[0])}
	cpuSeconds := func() float64 {
		times, err := busyLoop.Times()
		require.NoError(t, err)
		return times.User + times.System
	}
	// The CPU quota is set after the fork, and before the PID is recorded.
	require.Eventually(t, func() bool {
		record, err := os.ReadFile(filepath.Join(f.options.Dir, "supervisor", "tasks", "app-1.1.1"))
		return err == nil && strings.Contains(string(record), `"pid"`)
	}, testTimeout, pollInterval)
	start, before := time.Now(), cpuSeconds()
	time.Sleep(time.Second)
	assert.Less(t, cpuSeconds()-before, 0.1*time.Since(start).Seconds())
}

func TestProcessesAreLimited(t *testing.T) {
	t.Parallel()
	f := newCgroupFixture(t, func(o *Options) { o.MaxProcesses = 5 })
	id := f.launchShell("exec 2>/dev/null; for i in 1 2 3 4 5 6 7 8; do sleep 600 & echo $i; done", func(l *api.Launch) { l.Task.TimeoutMs = 3000 })
	assert.False(t, f.waitForExit(id).Succeeded())
	// Under cgroup v1 the supervisor's forking thread also counts, until it leaves the cgroup.
	assert.Contains(t, []string{"1\n2\n3\n", "1\n2\n3\n4\n"}, f.readOutput(id))
}

func TestTaskCgroupsAreCreatedAndRemoved(t *testing.T) {
	t.Parallel()
	seen := map[string]bool{}
	for _, f := range []*fixture{newCgroupFixture(t), newCgroupFixture(t)} {
		paths := f.readCgroupPaths()
		taskCgroups := f.waitForSuccess(f.launch([]string{"cat", "/proc/self/cgroup"}))
		assert.Equal(t, len(paths), strings.Count(taskCgroups, "/app-1.1.1\n"), taskCgroups)
		for _, path := range paths {
			assert.False(t, seen[path], "two agents share a cgroup")
			seen[path] = true
			assert.DirExists(t, path)
			assert.NoDirExists(t, filepath.Join(path, "app-1.1.1"))
		}
		f.stopAgent()
		_, err := StopTasks(f.options.Dir)
		require.NoError(t, err)
	}
	for path := range seen {
		assert.NoDirExists(t, path)
	}
}

func TestGPUsAreAssignedExclusively(t *testing.T) {
	t.Setenv(taskenv.GPUEnv, "")
	f := newFixture(t)
	const printGPUsScript = `echo "$CUDA_VISIBLE_DEVICES"; sleep 600`
	withGPUs := func(n int64) func(*api.Launch) {
		return func(l *api.Launch) { l.Resources.Named = map[string]int64{"gpu": n} }
	}
	first := f.launchShell(printGPUsScript, withGPUs(2))
	assert.Equal(t, []string{"0,1"}, f.waitForLines(first, 1))
	f.stopAgent()
	f.startAgent()
	assert.Equal(t, []string{"2"}, f.waitForLines(f.launchShell(printGPUsScript, withGPUs(1)), 1))
	f.runner.Drop(first)
	assert.Equal(t, []string{"0,1,3"}, f.waitForLines(f.launchShell(printGPUsScript, withGPUs(3)), 1))

	t.Setenv(taskenv.GPUEnv, "3, 5")
	f.stopAgent()
	f.startAgent()
	assert.Equal(t, []string{"5"}, f.waitForLines(f.launchShell(printGPUsScript, withGPUs(1)), 1))
	assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, f.waitForExit(f.launchShell(printGPUsScript, withGPUs(1))).Cause)
}

func TestFinishedTaskDirectoriesStayWithinMaxFinished(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(o *Options) { o.MaxFinished = 1 << 20 })
	listDir := func(name string) (names []string) {
		entries, err := os.ReadDir(filepath.Join(f.options.Dir, name))
		require.NoError(t, err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	for i, kib := range []int{400, 400, 400, 2000, 0} {
		script := "mkdir locked; head -c " + strconv.Itoa(kib<<10) + " /dev/urandom >locked/f; chmod 500 locked"
		if kib == 0 {
			script = "true"
		}
		id := f.launchShell(script, func(l *api.Launch) { l.Master = true })
		f.waitForSuccess(id)
		f.runner.Drop(id)
		if i == 1 {
			f.stopAgent()
			f.startAgent()
		}
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, []string{"app-1.2.1", "app-1.3.1"}, listDir("finished"))
		assert.Empty(c, listDir("tasks"))
		assert.Empty(c, listDir("supervisor/tasks"))
	}, testTimeout, pollInterval)
	assert.Equal(t, []string{"tmp", "work"}, listDir("finished/app-1.3.1"), "a master's credential must not be retained")
}
