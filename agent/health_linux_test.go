package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// newSmallDiskFixture starts an agent on a tmpfs of 4 MiB and 400 inodes, which is mounted at mountPath.
func newSmallDiskFixture(t *testing.T) (f *fixture, mountPath string) {
	t.Helper()
	mountPath = t.TempDir()
	if err := syscall.Mount("tmpfs", mountPath, "tmpfs", 0, "size=4m,nr_inodes=400"); err != nil {
		t.Skip("cannot mount a tmpfs:", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(mountPath, syscall.MNT_DETACH)) })
	f = newFixture(t, func(o *Options) { o.Dir = filepath.Join(mountPath, "agent") })
	require.Empty(t, f.runner.health.getReason())
	return f, mountPath
}

// waitUntilHealthy runs the disk check more often than the agent does, until the node is healthy.
func (f *fixture) waitUntilHealthy() {
	require.Eventually(f.t, func() bool {
		f.runner.checks.diskMonitor.record(f.runner.checkDisk(true))
		return f.runner.health.getReason() == ""
	}, time.Minute, 5*time.Millisecond)
}

func TestFullDiskClosesNodeUntilSpaceIsFree(t *testing.T) {
	t.Parallel()
	f, mountPath := newSmallDiskFixture(t)
	for expectedReason, fileBytes := range map[string]int{"of space is free": 1 << 20, "inodes are free": 0} {
		fillerDir := filepath.Join(mountPath, "filler")
		require.NoError(t, os.Mkdir(fillerDir, 0o700))
		var err error
		for i := 0; err == nil; i++ {
			err = os.WriteFile(filepath.Join(fillerDir, fmt.Sprint(i)), make([]byte, fileBytes), 0o600)
		}
		require.ErrorIs(t, err, syscall.ENOSPC)
		withFile := func(l *api.Launch) { l.Files = []*api.FileRef{f.addFile("data", make([]byte, 64<<10))} }
		exit := f.waitForExit(f.launchShell("true", withFile))
		assert.True(t, exit.IsNodeFault(), exit.Describe())
		assert.Contains(t, f.runner.health.getReason(), expectedReason)

		require.NoError(t, os.RemoveAll(fillerDir))
		f.waitUntilHealthy()
	}
	f.waitForSuccess(f.launchShell("true"))
}

func TestTaskIsBlamedOnlyForItsOwnDiskUsage(t *testing.T) {
	t.Parallel()
	f, mountPath := newSmallDiskFixture(t)
	withLargeFile := func(l *api.Launch) { l.Files = []*api.FileRef{f.addFile("data", make([]byte, 3<<20))} }
	assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, f.waitForExit(f.launchShell("true", withLargeFile)).Cause)
	f.waitUntilHealthy()

	assert.Equal(t, spec.Exit_CAUSE_EXITED, f.waitForExit(f.launchShell("cat /dev/zero > large 2>&-")).Cause)
	require.Eventually(t, func() bool { return f.runner.checkDisk(true) == nil }, time.Minute, 5*time.Millisecond, "the task's files are not retained")
	f.waitUntilHealthy()

	exit := f.waitForExit(f.launchShell("cat /dev/zero > " + mountPath + "/filler 2>&-"))
	assert.Equal(t, spec.Exit_CAUSE_LOST, exit.Cause)
	assert.False(t, exit.IsNodeFault(), "the loss counts toward the task's limit")
}
