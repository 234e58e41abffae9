//go:build !race

package yarn_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/scheduler/queuefile"
)

// jvmTimeout is the timeout for any step that includes starting a JVM.
const jvmTimeout = 8 * time.Minute

// A testCluster has two nodes with four cores each, and the queues in testdata/queues.yaml.
type testCluster struct {
	*deploytest.Cluster
	sparkHome string
}

func startCluster(t *testing.T) testCluster {
	t.Helper()
	sparkHome := os.Getenv("SPARK_HOME")
	if sparkHome == "" {
		t.Skip("this test requires a JDK and Spark 4 in SPARK_HOME; see docs/yarn.md to install them")
	}
	queues, err := queuefile.Load("testdata/queues.yaml")
	require.NoError(t, err)
	return testCluster{deploytest.Start(t, localcluster.Options{Agents: deploytest.DefaultAgents(2), Queues: queues, Yarn: true}), sparkHome}
}

// A scriptRun is a shell script that runs in the background after `bobbin yarn env`, as in
// docs/yarn.md.
type scriptRun struct {
	dir  string // the working directory, also exported as $WORK
	done chan struct{}
	err  error
}

func (c testCluster) startScript(t *testing.T, script string) *scriptRun {
	t.Helper()
	s := &scriptRun{dir: t.TempDir(), done: make(chan struct{})}
	require.NoError(t, os.CopyFS(s.dir, os.DirFS("testdata")))
	output, err := os.Create(filepath.Join(s.dir, "output"))
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*jvmTimeout)
	cmd := exec.CommandContext(ctx, "bash", "-ec", `eval "$(bobbin yarn env --dir yarn)"`+"\n"+script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, output, output
	cmd.Env = append(os.Environ(), client.ConfigEnv+"="+c.ClientFile(), "CLUSTER="+string(c.ClusterDirectory), "WORK="+s.dir, "SPARK_LOCAL_IP=127.0.0.1",
		"PATH="+strings.Join([]string{filepath.Dir(deploytest.BinaryPath(t)), filepath.Join(c.sparkHome, "bin"), os.Getenv("PATH")}, ":"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	require.NoError(t, cmd.Start())
	go func() {
		s.err = cmd.Wait()
		close(s.done)
	}()
	t.Cleanup(func() {
		cancel()
		<-s.done
		if text := s.readOutput(t); t.Failed() {
			t.Logf("end of the script's output:\n%s", text[max(0, len(text)-12000):])
		}
		require.NoError(t, output.Close())
	})
	return s
}

func (s *scriptRun) readOutput(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.dir, "output"))
	require.NoError(t, err)
	return string(text)
}

// waitForSuccess waits for the script to exit with status 0, and returns its output.
func (s *scriptRun) waitForSuccess(t *testing.T) string {
	t.Helper()
	<-s.done
	require.NoError(t, s.err)
	return s.readOutput(t)
}

// waitUntil polls condition until it is true. It fails the test if the script exits or jvmTimeout
// expires first.
func (s *scriptRun) waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.After(jvmTimeout); !condition(); {
		select {
		case <-s.done:
			require.FailNow(t, "the script exited while waiting for "+description, "%v", s.err)
		case <-deadline:
			require.FailNow(t, "timed out waiting for "+description)
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// waitForFiles waits until at least count files in the working directory match pattern.
func (s *scriptRun) waitForFiles(t *testing.T, pattern string, count int) {
	t.Helper()
	s.waitUntil(t, pattern, func() bool {
		found, err := filepath.Glob(filepath.Join(s.dir, pattern))
		require.NoError(t, err)
		return len(found) >= count
	})
}

func (s *scriptRun) touchFile(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
}

// An appSummary is one element of the output of `app list -o json`.
type appSummary struct {
	ID, Name, State, Queue, Kind string
	URL                          string `json:"tracking_url"`
	Attempts, Containers         int
	Counters                     struct{ Granted, Failed, Preempted, Lost int }
}

func (c testCluster) findApp(t *testing.T, name string) appSummary {
	t.Helper()
	var apps []appSummary
	require.NoError(t, json.Unmarshal([]byte(c.MustRun(t, "app", "list", "-o", "json")), &apps))
	i := slices.IndexFunc(apps, func(a appSummary) bool { return a.Name == name })
	require.GreaterOrEqual(t, i, 0, "no app is named %s", name)
	return apps[i]
}
