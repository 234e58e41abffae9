package agent

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bobbin-sched/bobbin/agent/internal/taskenv"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

func TestExitReportsCause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	withScript := func(content string) func(*api.Launch) {
		return func(l *api.Launch) {
			l.Files = []*api.FileRef{f.addFile("my-script", []byte(content))}
			l.Files[0].Executable = true
		}
	}
	withTimeout := func(l *api.Launch) { l.Task.TimeoutMs = 50 }
	notStarted := func(message string) *spec.Exit {
		return &spec.Exit{Cause: spec.Exit_CAUSE_NOT_STARTED, Message: message}
	}
	for id, expected := range map[client.TaskID]*spec.Exit{
		f.launchShell("echo fine"):                               {},
		f.launchShell("printf oops >&2; exit 3"):                 {Code: 3, LastOutput: []byte("oops")},
		f.launchShell("kill -KILL $$"):                           {Signal: 9},
		f.launch([]string{"sleep", "600"}, withTimeout):          {Cause: spec.Exit_CAUSE_TIMED_OUT, Signal: 15, Message: "50ms"},
		f.launch([]string{"echo hi"}):                            notStarted("use `sh -c`"),
		f.launch([]string{"no-such-program"}):                    notStarted(`"no-such-program" was not found`),
		f.launch([]string{"/no/such"}):                           notStarted(`"/no/such"`),
		f.launch([]string{"my-script"}, withScript("")):          notStarted(`write "./my-script"`),
		f.launch([]string{"./my-script"}, withScript("true\n")):  notStarted("needs a #! line"),
		f.launch([]string{"./my-script"}, withScript("#!/no\n")): notStarted("check the interpreter"),
	} {
		actual := f.waitForExit(id).CloneVT()
		assert.Contains(t, actual.Message, expected.Message)
		actual.Message = expected.Message
		assert.True(t, expected.EqualVT(actual), "expected %v, actual %v", expected, actual)
	}
}

func TestTaskEnvironmentIsIsolatedFromAgent(t *testing.T) {
	t.Setenv("AGENT_SECRET", "1")
	f := newFixture(t)
	id := f.launch([]string{"env"}, func(l *api.Launch) {
		l.Task.Env = map[string]string{"MINE": "a b", "PATH": "/usr/bin:/bin", "BOBBIN_NODE": "forged", taskenv.GPUEnv: "7"}
	})
	currentUser, err := user.Current()
	require.NoError(t, err)
	taskDir := filepath.Join(f.options.Dir, "tasks", "app-1.1.1")
	assert.ElementsMatch(t, []string{
		"BOBBIN_APP=app-1", "BOBBIN_CONTAINER=1", "BOBBIN_NODE=node-1", "BOBBIN_TASK_DIR=" + taskDir + "/work",
		"CUDA_VISIBLE_DEVICES=", "HOME=" + taskDir + "/work", "TMPDIR=" + taskDir + "/tmp", "MINE=a b",
		"PATH=" + f.options.Dir + "/bin:/usr/bin:/bin", "USER=" + currentUser.Username, "LOGNAME=" + currentUser.Username,
	}, strings.Split(strings.TrimSpace(f.waitForSuccess(id)), "\n"))

	executable, err := os.Executable()
	require.NoError(t, err)
	f.waitForSuccess(f.launchShell(fmt.Sprintf(`test "$(command -v bobbin)" -ef '%s' && test . -ef "$HOME" && ! read line`, executable)))
}

func TestTaskInheritsNoFileDescriptorsFromAgent(t *testing.T) {
	// Open a descriptor as a shell would leave it: without close-on-exec, and above those that sh
	// uses.
	fd, err := unix.FcntlInt(os.Stderr.Fd(), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer func() { _ = unix.Close(fd) }()
	f := newFixture(t)
	f.waitForSuccess(f.launchShell(fmt.Sprintf("test -e /dev/fd/2 && ! test -e /dev/fd/%d", fd)))
}

func TestConcurrentTaskOutputIsNotInterleaved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var ids []client.TaskID
	for range 4 {
		ids = append(ids, f.launchShell("seq 100000; printf end"))
	}
	var expected strings.Builder
	for i := range 100000 {
		fmt.Fprintln(&expected, i+1)
	}
	for _, id := range ids {
		require.Equal(t, expected.String()+"end", f.waitForSuccess(id))
	}
	page := f.readPage(&api.ReadOutput{Id: 7, App: 1, Task: new("task-2")})
	assert.Equal(t, uint64(7), page.Id)
	for _, out := range page.Output {
		assert.Equal(t, "task-2", out.Task)
	}
}

func TestBlockingReadReturnsPartialLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	assert.Empty(t, f.readPage(&api.ReadOutput{App: 1, WaitMs: 1}).Output)
	f.runner.Read(&api.ReadOutput{App: 1, WaitMs: testTimeout.Milliseconds()})
	f.launchShell("printf 'working...' >&2; sleep 600")
	page := <-f.pages
	require.Len(t, page.Output, 1)
	assert.True(t, page.Output[0].EqualVT(&api.Output{Container: 1, Task: "task-1", Stderr: true, Data: []byte("working...")}), page)
}

func TestBlockingReadOmitsLargePage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.waitForExit(f.launchShell("head -c 100000 /dev/zero"))
	page := f.readPage(&api.ReadOutput{App: 1, WaitMs: testTimeout.Milliseconds()})
	assert.True(t, page.EqualVT(&api.OutputPage{More: true}), "%.100v", page)
	assert.Greater(t, f.readPage(&api.ReadOutput{App: 1}).SizeVT(), 100000)
}

func TestRestartedAgentRecoversTasksAndExits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	releaseFile := filepath.Join(t.TempDir(), "gate")
	longRunning := f.launchShell("echo $$; exec sleep 600")
	exiting := f.launchShell(fmt.Sprintf("echo $$; until test -e '%s'; do sleep 0.01; done; echo unseen; exit 7", releaseFile))
	longRunningPID, exitingPID := f.waitForPIDs(longRunning, 1)[0], f.waitForPIDs(exiting, 1)[0]
	dropped := f.launchShell("true")
	f.waitForExit(dropped)
	f.runner.Drop(dropped)

	f.stopAgent()
	require.NoError(t, os.WriteFile(releaseFile, nil, 0o600))
	f.waitForProcessExit(exitingPID)
	f.startAgent()
	assert.ElementsMatch(t, []client.TaskID{longRunning, exiting}, f.runner.listInheritedTasks())
	assert.Equal(t, int32(7), f.waitForExit(exiting).Code)
	assert.Equal(t, "unseen", f.waitForLines(exiting, 2)[1])
	assert.True(t, isAlive(longRunningPID))
	f.runner.Stop(longRunning)
	assert.Equal(t, spec.Exit_CAUSE_STOPPED, f.waitForExit(longRunning).Cause)

	// The supervisor exits when it has no running task and no agent. Its exit records persist.
	supervisorPID := f.supervisorPID()
	f.stopAgent()
	f.waitForProcessExit(supervisorPID)
	f.startAgent()
	assert.Equal(t, int32(7), f.waitForExit(exiting).Code)
}

func TestTasksAreLostWhenSupervisorDies(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.launchShell("echo $$; sleep 600 & echo $!; wait")
	pids := f.waitForPIDs(id, 2)
	require.NoError(t, syscall.Kill(f.supervisorPID(), syscall.SIGKILL))
	assert.Equal(t, spec.Exit_CAUSE_LOST, f.waitForExit(id).Cause)
	f.waitForProcessExit(pids...)
	assert.Equal(t, "again\n", f.waitForSuccess(f.launchShell("echo again")))
	assert.Len(t, f.waitForPIDs(id, 2), 2, "the output of a lost task must be retained")
}

func TestCapabilitiesFollowSupervisor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	withCapability := func(l *api.Launch) { l.Task.Capabilities = []string{"ping"} }
	f.waitForSuccess(f.launchShell("true", withCapability))
	assert.Contains(t, f.capabilities, "ping")

	f.stopAgent()
	f.options.watchdog.PingInterval = time.Hour // pings would read the capabilities concurrently
	f.startAgent()
	f.runner.mu.Lock()
	f.runner.supervisor.Capabilities = []string{"from-a-later-release"}
	f.runner.reconcileLocked()
	f.runner.mu.Unlock()
	assert.Equal(t, []string{spec.CapabilityGang}, f.capabilities, "only those that need no supervisor remain")
	assert.Equal(t, "was lost: the node no longer has the capability ping", f.waitForExit(f.launchShell("true", withCapability)).Describe())

	require.NoError(t, syscall.Kill(f.supervisorPID(), syscall.SIGKILL))
	require.Eventually(t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return slices.Contains(f.capabilities, "ping")
	}, testTimeout, pollInterval)
	f.waitForSuccess(f.launchShell("true", withCapability))
}

func TestStopTasksLeavesNoProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.launchShell("echo $$; sleep 600 & echo $!; wait")
	pids := f.waitForPIDs(id, 2)
	_, err := StopTasks(f.options.Dir)
	require.ErrorContains(t, err, "in use by a running agent")

	supervisorPID := f.supervisorPID()
	f.stopAgent()
	stopped, err := StopTasks(f.options.Dir)
	require.NoError(t, err)
	assert.Equal(t, 1, stopped)
	assert.False(t, isAlive(pids[0]) || isAlive(pids[1]))
	f.waitForProcessExit(supervisorPID)
	f.startAgent()
	assert.Equal(t, spec.Exit_CAUSE_LOST, f.waitForExit(id).Cause)
}
