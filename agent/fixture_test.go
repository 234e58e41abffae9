package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	testTimeout  = 30 * time.Second
	pollInterval = 5 * time.Millisecond
)

// TestMain runs the supervisor when supervisor.Connect starts the test binary as `agent supervise`.
func TestMain(m *testing.M) {
	if len(os.Args) < 5 || os.Args[2] != "supervise" {
		os.Exit(m.Run())
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := supervisor.Serve(ctx, os.Args[4]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would sleep for a second under the race detector
}

// A fixture drives a runner that has a real supervisor and real processes. It records the runner's
// exits, and acts as the leader for its RPCs.
type fixture struct {
	api.AgentsClient
	t         testing.TB
	options   Options
	node      *spec.Node
	runner    *runner
	stopAgent func() // leaves the tasks running

	mu            sync.Mutex
	exits         map[client.TaskID]*spec.Exit
	files         map[[sha256.Size]byte][]byte
	capabilities  []string
	fetchCount    int
	lastContainer uint64 // the ID of the last launched container
	pages         chan *api.OutputPage
}

func newFixture(tb testing.TB, overrides ...func(*Options)) *fixture {
	tb.Helper()
	rootDir := tb.TempDir()
	// Tasks that run under other accounts must be able to traverse these directories.
	require.NoError(tb, os.Chmod(filepath.Dir(rootDir), 0o711))
	require.NoError(tb, os.Chmod(rootDir, 0o711))
	f := &fixture{t: tb, options: DefaultOptions(), files: map[[sha256.Size]byte][]byte{}, pages: make(chan *api.OutputPage, 1)}
	f.options.Dir, f.options.Config, f.options.Dev = filepath.Join(rootDir, "agent"), filepath.Join(rootDir, "agent.yaml"), true
	require.NoError(tb, os.WriteFile(f.options.Config, []byte("key"), 0o600))
	for _, apply := range overrides {
		apply(&f.options)
	}
	f.startAgent()
	tb.Cleanup(func() {
		f.stopAgent()
		_, err := StopTasks(f.options.Dir)
		require.NoError(tb, err)
		log, err := os.ReadFile(filepath.Join(f.options.Dir, "supervisor", "log"))
		require.NoError(tb, err)
		require.Empty(tb, string(log))
	})
	return f
}

// startAgent starts a new runner, whose only state is what it loads from the directory.
func (f *fixture) startAgent() {
	dir, err := openDirectory(f.options.Dir, f.options.Log)
	require.NoError(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	f.node, f.exits = &spec.Node{Name: "node-1"}, map[client.TaskID]*spec.Exit{}
	f.runner, err = newRunner(ctx, f.options, dir, f.node, f, nil)
	f.stopAgent = sync.OnceFunc(func() {
		cancel()
		f.runner.waitForWorkers()
		dir.close()
	})
	require.NoError(f.t, err)
	f.runner.start(func(id client.TaskID, exit *spec.Exit) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.exits[id] == nil {
			f.exits[id] = exit
		}
	}, func(capabilities []string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.capabilities = capabilities
	}, func(err error) { f.t.Error(err) })
}

// launch starts command as a task of app 1, in a new container.
func (f *fixture) launch(command []string, overrides ...func(*api.Launch)) client.TaskID {
	f.lastContainer++
	launch := &api.Launch{
		Id:        &spec.TaskID{App: 1, Container: f.lastContainer, Number: 1},
		Task:      &spec.Task{Name: fmt.Sprint("task-", f.lastContainer), Command: command},
		Resources: &spec.Resources{Cpu: 1000, Memory: 256 << 20},
		User:      "no-such-account",
	}
	for _, apply := range overrides {
		apply(launch)
	}
	f.runner.Launch(launch)
	return client.TaskIDFromProto(launch.Id)
}

func (f *fixture) launchShell(script string, overrides ...func(*api.Launch)) client.TaskID {
	return f.launch([]string{"sh", "-c", script}, overrides...)
}

func (f *fixture) waitForExit(id client.TaskID) (exit *spec.Exit) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		exit = f.exits[id]
		return exit != nil
	}, testTimeout, pollInterval, "the exit of %v", id)
	return exit
}

// waitForSuccess waits for the task to exit, requires that it succeeded, and returns its output.
func (f *fixture) waitForSuccess(id client.TaskID) string {
	f.t.Helper()
	exit := f.waitForExit(id)
	require.True(f.t, exit.Succeeded(), "%s: %s", exit.Describe(), exit.LastOutput)
	return f.readOutput(id)
}

func (f *fixture) readPage(request *api.ReadOutput) *api.OutputPage {
	f.runner.Read(request)
	return <-f.pages
}

// readOutput returns the task's output so far.
func (f *fixture) readOutput(id client.TaskID) string {
	var text strings.Builder
	for page := (&api.OutputPage{More: true}); page.More; {
		page = f.readPage(&api.ReadOutput{App: id.App, Offset: page.Next})
		for _, out := range page.Output {
			if out.Container == id.Container {
				text.Write(out.Data)
			}
		}
	}
	return text.String()
}

// waitForLines waits for the first n lines of the task's output, and returns them.
func (f *fixture) waitForLines(id client.TaskID, n int) (lines []string) {
	f.t.Helper()
	require.Eventually(f.t, func() bool {
		lines = strings.Split(f.readOutput(id), "\n")
		return len(lines) > n
	}, testTimeout, pollInterval, "%d lines from %v", n, id)
	return lines[:n]
}

// waitForPIDs waits for the task to print n PIDs, one per line, and returns them.
func (f *fixture) waitForPIDs(id client.TaskID, n int) (pids []int) {
	f.t.Helper()
	for _, line := range f.waitForLines(id, n) {
		pid, err := strconv.Atoi(line)
		require.NoError(f.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func isAlive(pid int) bool {
	states, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && !slices.Contains(states, process.Zombie)
}

func (f *fixture) waitForProcessExit(pids ...int) {
	f.t.Helper()
	require.Eventually(f.t, func() bool { return !slices.ContainsFunc(pids, isAlive) }, testTimeout, pollInterval)
}

func (f *fixture) supervisorPID() int {
	f.runner.mu.Lock()
	defer f.runner.mu.Unlock()
	return f.runner.supervisor.PID
}

// addFile makes content available through GetFile, and returns a reference to it.
func (f *fixture) addFile(name string, content []byte) *api.FileRef {
	digest := sha256.Sum256(content)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[digest] = content
	return &api.FileRef{Name: name, Sha256: digest[:]}
}

func (f *fixture) PutOutput(_ context.Context, page *api.OutputPage, _ ...grpc.CallOption) (*api.PutOutputResponse, error) {
	f.pages <- page.CloneVT() // copied as by a real RPC, because the agent reuses its buffer
	return &api.PutOutputResponse{}, nil
}

// GetFile returns Unavailable for a file that addFile has not added, as a cluster with no leader
// does.
func (f *fixture) GetFile(_ context.Context, request *api.GetFileRequest, _ ...grpc.CallOption) (*api.GetFileResponse, error) {
	f.mu.Lock()
	content, found := f.files[[sha256.Size]byte(request.Sha256)]
	f.fetchCount++
	f.mu.Unlock()
	if !found {
		time.Sleep(pollInterval)
		return nil, status.Error(codes.Unavailable, "no leader")
	}
	return &api.GetFileResponse{Content: content}, nil
}

func (*fixture) GetMasterConfig(context.Context, *api.GetMasterConfigRequest, ...grpc.CallOption) (*api.GetMasterConfigResponse, error) {
	return &api.GetMasterConfigResponse{Config: []byte("credential\n")}, nil
}
