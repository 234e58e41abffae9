package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/stretchr/testify/require"
)

func TestFreezeUsesV2Freezer(t *testing.T) {
	dir, pid := startInV2Cgroup(t, ".scope")
	c, err := openCgroup(map[string]string{unifiedKey: dir})
	require.NoError(t, err)
	p := &Process{PID: pid, cgroup: c}
	waitForEvent := func(expected string) {
		require.Eventually(t, func() bool {
			events, _ := cgroups.ReadFile(dir, "cgroup.events")
			return strings.Contains(events, expected)
		}, time.Minute, time.Millisecond, expected)
	}
	require.NoError(t, p.Freeze())
	waitForEvent("frozen 1")
	require.NoError(t, p.Thaw())
	waitForEvent("frozen 0")

	require.NoError(t, p.Freeze())
	waitForEvent("frozen 1")
	require.True(t, p.signalAll(syscall.SIGKILL))
	waitForEvent("populated 0")
}

func TestFreezeWithoutCgroupStopsForkingProcesses(t *testing.T) {
	stoppedPIDFile := filepath.Join(t.TempDir(), "stopped")
	cmd := exec.Command("sh", "-c", `sh -c 'echo $$ >"$0"; kill -STOP $$' "$0" & for i in 1 2 3; do (while :; do sleep 0; done) & done; wait`, stoppedPIDFile)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	p := &Process{PID: cmd.Process.Pid, parent: &Parent{}}
	p.parent.children = map[int]*Process{p.PID: p}
	var stoppedPID int
	require.Eventually(t, func() bool {
		content, _ := os.ReadFile(stoppedPIDFile)
		_, err := fmt.Sscan(string(content), &stoppedPID)
		return err == nil && isStopped(stoppedPID) && len(listChildren(p.PID)) == 4
	}, time.Minute, time.Millisecond)

	for range 10 {
		require.NoError(t, p.Freeze())
		// A shell that is waiting for its vfork child stays in uninterruptible sleep.
		for _, pid := range p.listSignalTargets() {
			stat, err := readProcStat(pid)
			require.NoError(t, err)
			require.Contains(t, "TZD", stat.State)
		}
		require.NoError(t, p.Thaw())
		require.False(t, isStopped(p.PID))
		require.True(t, isStopped(stoppedPID), "a process that had stopped itself must not be resumed")
	}
}
