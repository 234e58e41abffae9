package process

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newFakeCgroupFS returns an ordinary directory with files, which the library accepts as a cgroup
// file system until the test ends.
func newFakeCgroupFS(t *testing.T, files map[string]string) string {
	t.Helper()
	cgroups.TestMode = true
	t.Cleanup(func() { cgroups.TestMode = false })
	root := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	return root
}

func TestCPUWeightsAreProportional(t *testing.T) {
	for _, test := range []struct {
		millicores     int64
		coreCount      int
		shares, weight uint64
	}{
		{0, 8, 102, 10}, {500, 8, 512, 50}, {1000, 8, 1024, 100}, {8000, 8, 8192, 800},
		{1000, 500, 524, 20}, {500_000, 500, 262_000, 10_000}, {1 << 45, 8, 1 << 18, 10_000},
	} {
		shares, weight := computeCPUWeights(test.millicores, test.coreCount)
		assert.Equal(t, []uint64{test.shares, test.weight}, []uint64{shares, weight}, "%+v", test)
	}
}

func TestV2OOMCause(t *testing.T) {
	for events, expected := range map[string]OOMCause{
		"max 9\noom 1\noom_kill 0\n": NoOOM,
		"max 9\noom 1\noom_kill 1\n": OOMOwnLimit,
		"max 9\noom 0\noom_kill 1\n": OOMNode,
	} {
		c, err := openCgroup(map[string]string{unifiedKey: newFakeCgroupFS(t, map[string]string{"memory.events": events})})
		require.NoError(t, err)
		assert.Equal(t, expected, c.checkOOM(), events)
	}
}

func TestV2LimitsIncludeAncestors(t *testing.T) {
	root := newFakeCgroupFS(t, map[string]string{
		"memory.stat":  "anon 1\n",
		"a/cpu.max":    "75000 50000\n",
		"a/memory.max": "max\n", "a/b/cpu.max": "max 100000\n", "a/b/memory.max": "4096\n",
	})
	machine := Limits{CPU: 8000, Memory: 1 << 30}
	assert.Equal(t, Limits{CPU: 1500, Memory: 4096}, clampToHierarchy(root, "/a/b/"+leafName, machine))
	assert.Equal(t, Limits{CPU: 1500, Memory: 1 << 30}, clampToHierarchy(root, "/a", machine))
	assert.Equal(t, machine, clampToHierarchy(root, "/", machine))
}

// startInV2Cgroup creates a real v2 cgroup whose name ends in suffix, and starts a process in it. No
// controller is needed, so it also works on a machine that mounts both versions.
func startInV2Cgroup(t *testing.T, suffix string) (dir string, pid int) {
	t.Helper()
	mountpoint := fs2.UnifiedMountpoint
	if cgroups.IsCgroup2HybridMode() {
		mountpoint = filepath.Join(mountpoint, "unified")
	} else if !cgroups.IsCgroup2UnifiedMode() {
		t.Skip("cgroup v2 is not mounted")
	}
	ownPaths, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	require.NoError(t, err)
	dir = filepath.Join(mountpoint, ownPaths[unifiedKey], "bobbin-test-"+rand.Text()+suffix)
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Skip("no writable cgroup: ", err)
	}
	t.Cleanup(func() { assert.NoError(t, cgroups.RemovePath(dir)) })
	file, err := os.Open(dir)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(file.Fd())}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return dir, cmd.Process.Pid
}

func requirePIDs(t *testing.T, dir string, expected ...int) {
	t.Helper()
	pids, err := cgroups.GetPids(dir)
	require.NoError(t, err)
	require.ElementsMatch(t, expected, pids)
}

func TestV2ParentIsOwnCgroup(t *testing.T) {
	dir, pid := startInV2Cgroup(t, ".scope")
	leaf := filepath.Join(dir, leafName)
	for _, ownDir := range []string{dir, leaf} { // the first supervisor, and its replacement
		parent, err := prepareV2Parent(ownDir)
		require.NoError(t, err)
		require.Equal(t, dir, parent)
		requirePIDs(t, dir)
		requirePIDs(t, leaf, pid)
	}
}

func TestV2ServiceOfAnotherProgramIsNotModified(t *testing.T) {
	dir, pid := startInV2Cgroup(t, ".service")
	_, err := prepareV2Parent(dir)
	require.ErrorContains(t, err, "with another program; use the shipped systemd units")
	requirePIDs(t, dir, pid)
	require.NoDirExists(t, filepath.Join(dir, leafName))
}
