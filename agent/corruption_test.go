package agent

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/agent/internal/process"
	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// flipRandomBit inverts one bit of the file at path.
func flipRandomBit(t *testing.T, random *rand.Rand, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	bit := random.IntN(8 * len(content))
	content[bit/8] ^= 1 << (bit % 8)
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

func TestBitFlipInStateFileKeepsState(t *testing.T) {
	t.Parallel()
	dir, err := openDirectory(t.TempDir(), DefaultOptions().Log)
	require.NoError(t, err)
	defer dir.close()
	require.NoError(t, dir.setOwner(directoryOwner{Cluster: "0123abcd", Node: "node-1"}))
	expected := dir.state
	for _, name := range []string{stateFile, backupStateFile} {
		original, err := os.ReadFile(dir.join(name))
		require.NoError(t, err)
		for bit := range 8 * len(original) {
			content := slices.Clone(original)
			content[bit/8] ^= 1 << (bit % 8)
			file, err := os.OpenFile(dir.join(name), os.O_WRONLY, 0) // truncation would make ext4 flush
			require.NoError(t, err)
			_, err = file.Write(content)
			require.NoError(t, err)
			require.NoError(t, file.Close())
			dir.state = directoryState{}
			require.NoError(t, dir.loadState(), "%s", content)
			require.Equal(t, expected, dir.state, "%s", content)
		}
		dir.repairState()
		repaired, err := os.ReadFile(dir.join(name))
		require.NoError(t, err)
		assert.Equal(t, original, repaired)
	}
}

// forEachStateFault runs test with a function that corrupts a file, and with one that deletes it.
func forEachStateFault(t *testing.T, test func(t *testing.T, damageFile func(path string) error)) {
	t.Helper()
	for name, damageFile := range map[string]func(string) error{
		"corrupt": func(path string) error { return os.Truncate(path, 5) },
		"missing": os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, damageFile)
		})
	}
}

func TestAgentKeepsTasksWithLostStateFile(t *testing.T) {
	t.Parallel()
	forEachStateFault(t, func(t *testing.T, damageFile func(string) error) {
		t.Helper()
		f := newFixture(t)
		id := f.launchShell("echo $$; exec sleep 600")
		pid, state := f.waitForPIDs(id, 1)[0], f.runner.dir.state
		f.stopAgent()
		require.NoError(t, damageFile(f.runner.dir.join(stateFile)))
		f.startAgent()
		assert.Equal(t, state, f.runner.dir.state)
		assert.Equal(t, []client.TaskID{id}, f.runner.listInheritedTasks())
		assert.True(t, isAlive(pid))
	})
}

func TestAgentStopsTasksBeforeReplacingLostState(t *testing.T) {
	t.Parallel()
	forEachStateFault(t, func(t *testing.T, damageFile func(string) error) {
		t.Helper()
		f := newFixture(t)
		pid, oldDir := f.waitForPIDs(f.launchShell("echo $$; exec sleep 600"), 1)[0], f.runner.dir
		followerOffset := f.readPage(&api.ReadOutput{App: 1}).Next
		f.stopAgent()
		require.NoError(t, damageFile(oldDir.join(stateFile)))
		require.NoError(t, os.Remove(oldDir.join(backupStateFile)))

		dir, err := openDirectory(f.options.Dir, f.options.Log)
		require.NoError(t, err)
		dir.close()
		assert.False(t, isAlive(pid))
		assert.NotEqual(t, oldDir.state.ID, dir.state.ID)
		oldJournals, err := filepath.Glob(dir.join("output.old-*", "app-1"))
		require.NoError(t, err)
		assert.Len(t, oldJournals, 1)

		// In another cluster, a new task can have the ID of an old one.
		f.startAgent()
		f.lastContainer = 0
		assert.Equal(t, "new\n", f.waitForSuccess(f.launchShell("echo new")))
		assert.Len(t, f.readPage(&api.ReadOutput{App: 1, Offset: followerOffset}).Output, 1, "a reader that was following must get the new output")
	})
}

func TestStopTasksWorksWithLostState(t *testing.T) {
	t.Parallel()
	forEachStateFault(t, func(t *testing.T, damageFile func(string) error) {
		t.Helper()
		f := newFixture(t)
		pid := f.waitForPIDs(f.launchShell("echo $$; exec sleep 600"), 1)[0]
		f.stopAgent()
		require.NoError(t, damageFile(f.runner.dir.join(stateFile)))
		require.NoError(t, damageFile(f.runner.dir.join(backupStateFile)))
		stoppedCount, err := StopTasks(f.options.Dir)
		require.NoError(t, err)
		assert.Equal(t, 1, stoppedCount)
		assert.False(t, isAlive(pid))
	})
}

// Each round flips a bit in the files that the next agent and supervisor read. The packages that own
// the formats test every bit.
func TestRestartAfterBitFlips(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	f, otherAgent := newFixture(t), newFixture(t)
	unrelatedPID := otherAgent.waitForPIDs(otherAgent.launchShell("echo $$; exec sleep 600"), 1)[0]
	state := f.runner.dir.state
	withFile := func(l *api.Launch) { l.Files = []*api.FileRef{f.addFile("status", []byte("3"))} }
	for range 8 {
		exited := f.launchShell("exit $(cat status)", withFile)
		require.Equal(t, int32(3), f.waitForExit(exited).Code)
		running := f.launchShell("echo $$; exec sleep 600")
		taskPID, supervisorPID := f.waitForPIDs(running, 1)[0], f.supervisorPID()
		require.Eventually(t, func() bool {
			content, _ := os.ReadFile(f.runner.dir.join("supervisor", "tasks", supervisor.FormatTaskID(running)))
			return bytes.Contains(content, []byte(`"pid"`))
		}, testTimeout, pollInterval, "a task can write output before its PID is recorded")
		f.stopAgent()
		require.NoError(t, syscall.Kill(supervisorPID, syscall.SIGKILL))
		f.waitForProcessExit(supervisorPID)
		for _, pattern := range []string{stateFile, "cache/*", "supervisor/cgroup", "supervisor/tasks/*"} {
			paths, err := filepath.Glob(f.runner.dir.join(pattern))
			require.NoError(t, err)
			for _, path := range paths {
				// The supervisor leaves a cgroup behind if it cannot read the path.
				if filepath.Base(path) == "cgroup" {
					removeCgroupsAtCleanup(t, path)
				}
				flipRandomBit(t, random, path)
			}
		}

		f.startAgent()
		f.runner.dir.repairState()
		require.Equal(t, state, f.runner.dir.state)
		require.ElementsMatch(t, []client.TaskID{exited, running}, f.runner.listInheritedTasks(), "a forgotten task would start again")
		assert.Contains(t, []string{"3 CAUSE_EXITED", "0 CAUSE_LOST"}, fmt.Sprint(f.waitForExit(exited).Code, " ", f.waitForExit(exited).Cause))
		assert.Equal(t, spec.Exit_CAUSE_LOST, f.waitForExit(running).Cause)
		f.waitForProcessExit(taskPID)
		f.runner.Drop(exited)
		f.runner.Drop(running)
	}
	assert.True(t, isAlive(unrelatedPID))
}

// removeCgroupsAtCleanup removes the cgroups that cgroupFile now records, when the test ends.
func removeCgroupsAtCleanup(t *testing.T, cgroupFile string) {
	t.Helper()
	content, err := os.ReadFile(cgroupFile)
	require.NoError(t, err)
	savedFile := filepath.Join(t.TempDir(), "cgroup")
	require.NoError(t, os.WriteFile(savedFile, content, 0o600))
	t.Cleanup(func() { assert.NoError(t, process.KillOrphans(savedFile, nil)) })
}
