package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A taskIOFixture is a cluster. The subtests that share it are its methods.
type taskIOFixture struct{ *deploytest.Cluster }

func TestTaskInputAndOutput(t *testing.T) {
	t.Parallel()
	f := taskIOFixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Resources: "cpu=8,memory=8GiB"}, {Resources: "cpu=8,memory=8GiB"}}})}
	t.Run("cwd", f.testWorkingDirectory)
	t.Run("lines of tasks stay apart", f.testLineSeparation)
	t.Run("tail and timestamps", f.testTail)
	t.Run("unknown task", f.testUnknownTask)
	t.Run("ignored input", f.testIgnoredInput)
	t.Run("refused combinations", f.testRefusedCombinations)
	t.Run("terminal", f.testTerminal)
	t.Run("input survives a failover", f.testInputAcrossFailover)
	t.Run("missing output", f.testMissingOutput)
}

// runForApp runs a job to its end, and returns its app ID and standard output.
func (f taskIOFixture) runForApp(t *testing.T, script string, flags ...string) (app, stdout string) {
	t.Helper()
	result := f.Run(t, slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script})...)
	require.Zero(t, result.Code, result)
	app, _, _ = strings.Cut(result.Stderr, ":")
	return app, result.Stdout
}

func (f taskIOFixture) testWorkingDirectory(t *testing.T) {
	dir, script := t.TempDir(), filepath.Join(t.TempDir(), "sent.sh")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\npwd; ls; ls $BOBBIN_TASK_DIR"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "shared.sh"), []byte("#!/bin/sh\necho shared"), 0o700))
	assert.Equal(t, dir+"\nshared.sh\nsent.sh\n", f.MustRun(t, "run", "--cwd", dir, "--file", script, "--", "./sent.sh"))
	app := strings.TrimSpace(f.MustRun(t, "run", "--detach", "--cwd", dir, "--", "./shared.sh"))
	assert.Equal(t, "shared\n", f.MustRun(t, "app", "logs", "-f", "--task", "0", app))
}

func (f taskIOFixture) testLineSeparation(t *testing.T) {
	// The first part of each line is too long for the supervisor to hold back.
	app, stdout := f.runForApp(t, `printf "%0200000d," $BOBBIN_TASK_INDEX; sleep 0.1; printf "ok\n$BOBBIN_TASK_INDEX"`, "-n", "3")
	for _, text := range []string{stdout, f.MustRun(t, "app", "logs", app)} {
		lines := strings.Split(strings.ReplaceAll(text, strings.Repeat("0", 199_999), ""), "\n")
		assert.ElementsMatch(t, []string{"0,ok", "1,ok", "2,ok", "0", "1", "2"}, lines)
	}
	app, stdout = f.runForApp(t, `printf "$BOBBIN_TASK_INDEX,"`, "-n", "3", "--parallel", "1", "--avoid", "agent-2")
	assert.Equal(t, "0,1,2,", stdout)
	assert.Equal(t, "0,1,2,", f.MustRun(t, "app", "logs", app))
}

func (f taskIOFixture) testTail(t *testing.T) {
	// Each task takes a whole node. Task 0 writes both first and last.
	const script = `cd $DIR; await() { until [ -e $1 ]; do sleep 0.01; done; sleep 0.05; }
		if [ $BOBBIN_TASK_INDEX = 0 ]; then seq 100; touch a; await b; echo last; else await a; seq 101 200; touch b; fi`
	app, _ := f.runForApp(t, script, "-n", "2", "--cpu", "8", "--env", "DIR="+t.TempDir())
	assert.Equal(t, "199\n200\nlast\n", f.MustRun(t, "app", "logs", "--tail", "3", app))
	assert.Equal(t, "100\nlast\n", f.MustRun(t, "app", "logs", "-f", "--tail", "2", "--task", "0", app))
	assert.Empty(t, f.MustRun(t, "app", "logs", "-f", "--tail", "0", app))
	assert.Regexp(t, `^20\d\d-\d\d-\d\dT[\d:.]{12}Z last\n$`, f.MustRun(t, "app", "logs", "--tail", "1", "--timestamps", app))
	assert.Contains(t, decodeJSON[jsonObject](t, f.MustRun(t, "app", "logs", "--tail", "1", "--timestamps", "-o", "json", app)), "time")
}

func (f taskIOFixture) testUnknownTask(t *testing.T) {
	app, _ := f.runForApp(t, "true", "-n", "3", "--only", "0,2")
	assert.Empty(t, f.MustRun(t, "app", "logs", "--task", "2", app))
	for _, name := range []string{"1", "999"} {
		requireFailure(t, f.Run(t, "app", "logs", "--task", name, app), "has no task "+name)
	}
	requireFailure(t, f.Run(t, "app", "logs", "--task", "typo", app), `no output or record of a task named "typo"`)

	app = strings.TrimSpace(f.MustRun(t, "run", "--detach", "-n", "2", "--parallel", "1", "--", "sleep", "600"))
	requireFailure(t, f.Run(t, "app", "logs", "--task", "1", app), "has not started")
	f.MustRun(t, "app", "kill", app)

	// An app of another master has no task records.
	master := &spec.Master{Resources: &spec.Resources{Cpu: 1000}, Task: &spec.Task{Name: "silent", Command: []string{"true"}}}
	response, err := f.Client.Apps.Submit(t.Context(), &api.SubmitRequest{App: &spec.App{Master: master}})
	require.NoError(t, err)
	assert.Empty(t, f.MustRun(t, "app", "logs", "-f", "--task", "silent", spec.FormatApp(response.App)))
}

func (f taskIOFixture) testIgnoredInput(t *testing.T) {
	runWithInput := func(text string, args ...string) (stderr, unread string) {
		readEnd, writeEnd, err := os.Pipe()
		require.NoError(t, err)
		defer func() { _ = readEnd.Close() }()
		_, err = writeEnd.WriteString(text)
		require.NoError(t, err)
		require.NoError(t, writeEnd.Close())
		command := f.NewCommand(t, args...)
		command.Stdin = readEnd
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		rest, err := io.ReadAll(readEnd)
		require.NoError(t, err)
		return string(output), string(rest)
	}
	stderr, unread := runWithInput("data\n", "run", "--", "cat")
	assert.Equal(t, 1, strings.Count(stderr, "standard input is not passed"))
	assert.Equal(t, "data\n", unread)
	stderr, _ = runWithInput("", "run", "--", "cat")
	assert.NotContains(t, stderr, "standard input")
	stderr, _ = runWithInput("data\n", "run", "--each", "-", "--", "true")
	assert.NotContains(t, stderr, "standard input")
}

func (f taskIOFixture) testRefusedCombinations(t *testing.T) {
	for flag, expected := range map[string]string{"--detach": "--detach", "-n2": "one task, not 2", "--retries=1": "cannot have retries", "--each=-": "--each", "--prefix": "--prefix", "--gang": "--gang"} {
		requireFailure(t, f.Run(t, "run", "--tty", flag, "--", "true"), expected)
	}
}

// A terminalSession is `bobbin run --tty` on a terminal that the test controls.
type terminalSession struct {
	*exec.Cmd
	master, slave *os.File

	mu     sync.Mutex
	screen bytes.Buffer
}

func (s *terminalSession) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen.Write(data)
}

// typeAndExpect types keys, and waits until the output contains expected, which it then consumes.
func (s *terminalSession) typeAndExpect(t *testing.T, keys, expected string) {
	t.Helper()
	_, err := s.master.WriteString(keys)
	require.NoError(t, err)
	deploytest.WaitUntil(t, func(c *assert.CollectT) {
		s.mu.Lock()
		defer s.mu.Unlock()
		require.Contains(c, s.screen.String(), expected)
		s.screen.Next(strings.Index(s.screen.String(), expected) + len(expected))
	})
}

func (f taskIOFixture) testTerminal(t *testing.T) {
	deploytest.RequirePrograms(t, "bash")
	runShell := func(expectedStatus int, use func(*terminalSession)) {
		master, slave, err := pty.Open()
		require.NoError(t, err)
		defer func() { _, _ = master.Close(), slave.Close() }()
		require.NoError(t, pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 100}))
		originalState, err := term.GetState(int(slave.Fd()))
		require.NoError(t, err)
		s := &terminalSession{Cmd: f.NewCommand(t, "run", "--tty", "--env", "PS1=ready>", "--", "bash", "--norc"), master: master, slave: slave}
		s.Stdin, s.Stdout, s.Stderr, s.Env = slave, slave, slave, append(s.Env, "TERM=vt100")
		s.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		require.NoError(t, s.Start())
		go func() { _, _ = io.Copy(s, master) }() // ends when master is closed
		s.typeAndExpect(t, "", "ready>")
		use(s)
		_ = s.Wait() // the status is checked below
		assert.Equal(t, expectedStatus, s.ProcessState.ExitCode())
		finalState, err := term.GetState(int(slave.Fd()))
		require.NoError(t, err)
		assert.Equal(t, originalState, finalState)
	}
	runShell(7, func(s *terminalSession) {
		s.typeAndExpect(t, "echo $TERM $(stty size)\r", "vt100 30 100")
		require.NoError(t, pty.Setsize(s.master, &pty.Winsize{Rows: 50, Cols: 120}))
		s.typeAndExpect(t, "until stty size | grep ^50; do sleep 0.01; done\r", "50 120")
		s.typeAndExpect(t, "sh -c 'echo $((6*7)); exec sleep 600'\r", "42\r\n")
		s.typeAndExpect(t, "\x1a", "Stopped")
		s.typeAndExpect(t, "yes\r", "y\r\ny\r\n")
		s.typeAndExpect(t, "\x03", "ready>")
		s.typeAndExpect(t, "kill -9 %1; wait %1; exit 7\rexit 7\r", "")
	})
	runShell(1, func(s *terminalSession) { s.typeAndExpect(t, "\r~.", "interrupted") })
	runShell(1, func(s *terminalSession) { require.NoError(t, s.Process.Signal(syscall.SIGQUIT)) })
}

func (f taskIOFixture) testInputAcrossFailover(t *testing.T) {
	input := make([]byte, 12<<20) // more than the output window
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	command := f.NewCommand(t, "--config", f.NewConfigFile(t, identity.Identity{Role: identity.User, Name: "ann"}), "run", "--interactive", "--", "sh", "-c", "cat; exit 3")
	command.Stdin = bytes.NewReader(input)
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	start := make([]byte, 1<<20)
	_, err = io.ReadFull(stdout, start)
	require.NoError(t, err)

	apps, err := f.Client.Apps.List(t.Context(), &api.ListAppsRequest{})
	require.NoError(t, err)
	request := &api.WriteInputRequest{App: apps.Apps[0].Id, Data: []byte("x")}
	for _, other := range []identity.Identity{{Role: identity.User, Name: "bob"}, {Role: identity.Admin, Name: "root"}} {
		_, err = f.Dial(t, other).Apps.WriteInput(t.Context(), request)
		assert.Equal(t, codes.PermissionDenied, status.Code(err), err)
	}

	f.KillLeader(t)
	rest, err := io.ReadAll(stdout)
	require.NoError(t, err)
	require.EqualError(t, command.Wait(), "exit status 3")
	assert.True(t, bytes.Equal(input, append(start, rest...)), "the output differs from the input")
}

func (f taskIOFixture) testMissingOutput(t *testing.T) {
	app, _ := f.runForApp(t, "echo hello", "--avoid", "agent-1")
	f.MustRun(t, "node", "revoke", "agent-2")
	requireFailure(t, f.Run(t, "app", "logs", app), "the output from agent-2 is incomplete")
}
