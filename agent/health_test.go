package agent

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func (h *nodeHealth) getReason() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.getReasonLocked()
}

func writeScript(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "check")
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700))
	return path
}

func TestDiskThresholds(t *testing.T) {
	const terabyte = 1 << 40
	require.NoError(t, diskSpace{terabyte / 1000, terabyte, 1e4, 1e8}.check("/d", 0, false), "a large disk that is 99.9% full")
	require.NoError(t, diskSpace{8 << 20, 16 << 20, 0, 0}.check("/d", 0, false), "a small disk that has no inode count")
	require.EqualError(t, diskSpace{100 << 20, terabyte, 1e4, 1e8}.check("/d", 0, false), "the disk of /d is nearly full: less than 128 MiB of space is free")
	require.ErrorContains(t, diskSpace{1 << 30, terabyte, 999, 1e8}.check("/d", 0, false), "fewer than 1000 inodes")
	require.ErrorContains(t, diskSpace{1 << 30, terabyte, 1e4, 1e8}.check("/d", 2<<30, false), "less than 2 GiB")

	nearThreshold := diskSpace{130 << 20, terabyte, 1e4, 1e8}
	require.NoError(t, nearThreshold.check("/d", 0, false))
	require.Error(t, nearThreshold.check("/d", 0, true))
}

func TestFailingCheckRecoversAfterConsecutivePasses(t *testing.T) {
	monitor := &healthMonitor{health: newNodeHealth(hclog.NewNullLogger()), check: scriptCheck}
	for _, err := range []error{errors.New("95 degrees"), nil, nil, errors.New("96 degrees"), nil, nil} {
		monitor.record(err)
		assert.Equal(t, "95 degrees", monitor.health.getReason())
	}
	monitor.record(nil)
	assert.Empty(t, monitor.health.getReason())
}

// This test is not parallel, because a concurrent fork could hold a script open for writing.
func TestHealthScript(t *testing.T) {
	run := func(body string, timeout time.Duration) error {
		script, err := HealthScript{Timeout: timeout}.resolve(identity.Config{HealthScript: writeScript(t, body), HealthScriptTimeout: time.Hour})
		require.NoError(t, err)
		return script.run(t.Context(), "n1")
	}
	require.NoError(t, run("echo fine", 0))
	require.EqualError(t, run("echo; echo $BOBBIN_NODE has no GPU >&2; seq 100000; exit 1", 0), "the health script failed: n1 has no GPU")
	require.EqualError(t, run("exit 3", 0), "the health script failed: exit status 3")
	require.EqualError(t, run("sleep 600", 20*time.Millisecond), "the health script exceeded its timeout of 20ms")
	_, err := HealthScript{Path: "/no/such/script"}.resolve(identity.Config{})
	require.ErrorContains(t, err, "/no/such/script")

	marker := filepath.Join(t.TempDir(), "healthy")
	f := newFixture(t, func(o *Options) {
		o.HealthScript = HealthScript{Path: writeScript(t, "test -e "+marker), Interval: 5 * time.Millisecond, Timeout: time.Hour}
	})
	assert.Contains(t, f.runner.health.getReason(), "the health script")
	require.NoError(t, os.WriteFile(marker, nil, 0o600))
	require.Eventually(t, func() bool { return f.runner.health.getReason() == "" }, time.Minute, time.Millisecond)
}

func TestMissingDirectoryIsNodeFault(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	assert.Equal(t, spec.Exit_CAUSE_NOT_STARTED, f.waitForExit(f.launch([]string{"no-such-program"})).Cause)
	assert.Empty(t, f.runner.health.getReason())

	require.NoError(t, os.RemoveAll(filepath.Join(f.options.Dir, "tasks")))
	assert.True(t, f.waitForExit(f.launchShell("true")).IsNodeFault())
	assert.Contains(t, f.runner.health.getReason(), "cannot access")
}

func TestOldOutputIsDeletedAfterRetention(t *testing.T) {
	dir := &agentDirectory{path: t.TempDir(), log: hclog.NewNullLogger()}
	expiredTime := time.Now().Add(-oldOutputRetention - time.Minute)
	for name, modTime := range map[string]time.Time{"output": expiredTime, "output.old-expired": expiredTime, "output.old-recent": time.Now()} {
		require.NoError(t, os.MkdirAll(dir.join(name, "app-1"), 0o700))
		require.NoError(t, os.Chtimes(dir.join(name), modTime, modTime))
	}
	dir.deleteOldOutput(oldOutputRetention)
	assert.NoDirExists(t, dir.join("output.old-expired"))
	assert.DirExists(t, dir.join("output.old-recent"))
	assert.DirExists(t, dir.join("output"))
}
