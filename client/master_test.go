package client_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

// A fixture is a running cluster. The subtests that share it are its methods.
type fixture struct{ *deploytest.Cluster }

// The subtests run sequentially. Each has the whole cluster, and kills its apps when it ends.
func TestMasters(t *testing.T) {
	cluster := fixture{deploytest.Start(t, localcluster.Options{Agents: []localcluster.Agent{{Resources: "cpu=10,memory=8GiB"}, {Resources: "cpu=10,memory=8GiB"}}})}
	t.Run("a reply lost in a failover causes no duplicate grant", cluster.testLostReply)
	t.Run("a new master fences the old one and inherits its state", cluster.testFencing)
	t.Run("a multi-page initial snapshot is consistent", cluster.testLargeInitialSnapshot)
	t.Run("a rejected update ends the session with its error", cluster.testRejectedUpdate)
	t.Run("the example runs", cluster.testExample)
	t.Run("a pool scales down across a failover", cluster.testPoolKeep)
	t.Run("a pool reuses and releases containers", cluster.testPoolReuse)
	t.Run("a pool preempts for a higher-priority task", cluster.testPoolPreemption)
	t.Run("a pool reports a preemption notice and its withdrawal", cluster.testPoolNotice)
	t.Run("a pool falls back from its preferred node", cluster.testPoolAffinity)
}

// newTimeoutContext returns a context that ends with the test or after deploytest.Timeout.
func newTimeoutContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deploytest.Timeout)
	t.Cleanup(cancel)
	return ctx
}

// submitApp submits an app through c and returns its master. The app is killed when the test ends.
func submitApp(t *testing.T, cluster fixture, c *client.Client) *client.Master {
	t.Helper()
	master, err := c.Submit(newTimeoutContext(t), &spec.App{})
	require.NoError(t, err)
	t.Cleanup(func() {
		master.Close()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), deploytest.Timeout)
		defer cancel()
		_, err := cluster.Client.Apps.Kill(ctx, &api.KillRequest{App: master.App})
		assert.NoError(t, err)
		_, err = cluster.Client.Apps.Wait(ctx, &api.WaitRequest{App: master.App})
		assert.NoError(t, err)
	})
	return master
}

func newCPUResources(coreCount int64) *spec.Resources { return &spec.Resources{Cpu: coreCount * 1000} }

func waitForGrants(t *testing.T, master *client.Master, count int) (grants []*api.Container) {
	t.Helper()
	for len(grants) < count {
		message, err := master.Next(newTimeoutContext(t))
		require.NoError(t, err)
		grants = append(grants, message.Grants...)
	}
	return grants
}

func getApp(t *testing.T, cluster fixture, appID uint64) *api.AppDetail {
	t.Helper()
	detail, err := cluster.Client.Apps.Get(newTimeoutContext(t), &api.GetAppRequest{App: appID})
	require.NoError(t, err)
	return detail
}

func waitForApp(t *testing.T, cluster fixture, appID uint64, condition func(*api.AppInfo) bool) {
	t.Helper()
	for ctx := newTimeoutContext(t); !condition(getApp(t, cluster, appID).Info); time.Sleep(10 * time.Millisecond) {
		require.NoError(t, ctx.Err())
	}
}

// startProxy forwards TCP connections to address, and returns the address that it listens on. While
// dropReplies is true, it discards the data that comes back.
func startProxy(t *testing.T, address string, dropReplies *atomic.Bool) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var goroutines sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		goroutines.Wait()
	})
	copyAndClose := func(destination io.Writer, source, connToClose net.Conn) {
		_, _ = io.Copy(destination, source)
		_ = connToClose.Close()
	}
	goroutines.Go(func() {
		for clientConn, err := listener.Accept(); err == nil; clientConn, err = listener.Accept() {
			serverConn, err := net.Dial("tcp", address)
			if err != nil {
				_ = clientConn.Close()
				continue
			}
			goroutines.Go(func() { copyAndClose(serverConn, clientConn, serverConn) })
			goroutines.Go(func() { copyAndClose(droppingWriter{clientConn, dropReplies}, serverConn, clientConn) })
		}
	})
	return listener.Addr().String()
}

// A droppingWriter discards writes while drop is true.
type droppingWriter struct {
	io.Writer
	drop *atomic.Bool
}

func (w droppingWriter) Write(data []byte) (int, error) {
	if w.drop.Load() {
		return len(data), nil
	}
	return w.Writer.Write(data)
}

func (cluster fixture) testLostReply(t *testing.T) {
	blocker := submitApp(t, cluster, cluster.Client)
	require.NoError(t, blocker.Ask(&spec.Ask{Key: "all but two cores", Total: 2, Resources: newCPUResources(9)}))
	waitForGrants(t, blocker, 2)

	leader, err := cluster.FindLeader(newTimeoutContext(t))
	require.NoError(t, err)
	var dropReplies atomic.Bool
	config := cluster.Config
	config.Servers = slices.Clone(config.Servers)
	for i, server := range config.Servers {
		if server.Name == leader.Name {
			config.Servers[i].Address = startProxy(t, server.Address, &dropReplies)
		}
	}
	c, err := client.Dial(config, client.Options{CallTimeout: deploytest.Timeout})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	master := submitApp(t, cluster, c)

	dropReplies.Store(true)
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: 10, Resources: newCPUResources(1)}))
	waitForApp(t, cluster, master.App, func(app *api.AppInfo) bool { return app.Counters.GetGranted() == 2 })
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: 11}))
	waitForApp(t, cluster, master.App, func(app *api.AppInfo) bool { return app.Pending == 9 })
	leader.Kill()
	require.NoError(t, blocker.Finish(newTimeoutContext(t), nil))

	ids := map[uint64]bool{}
	grants := waitForGrants(t, master, 11)
	for _, grant := range grants {
		ids[grant.Id] = true
	}
	require.NoError(t, master.Flush(newTimeoutContext(t)))
	app := getApp(t, cluster, master.App).Info
	assert.Len(t, grants, 11)
	assert.Len(t, ids, 11)
	assert.EqualValues(t, 11, app.Counters.Granted)
	assert.Zero(t, app.Pending)
	cluster.Restart(t)
}

func (cluster fixture) testFencing(t *testing.T) {
	first := submitApp(t, cluster, cluster.Client)
	require.NoError(t, first.Ask(&spec.Ask{Key: "k", Total: 1, Resources: newCPUResources(1)}))
	container := waitForGrants(t, first, 1)[0].Id
	require.NoError(t, first.Start(container, &spec.Task{Name: "long", Command: []string{"sleep", "600"}}))
	require.NoError(t, first.Acknowledge([]byte("checkpoint data")))
	require.NoError(t, first.Flush(newTimeoutContext(t)))

	second, err := cluster.Client.Attach(newTimeoutContext(t), first.App)
	require.NoError(t, err)
	defer second.Close()
	assert.Equal(t, "checkpoint data", string(second.Inheritance.Checkpoint))
	assert.Equal(t, "long", waitForGrants(t, second, 1)[0].Task)

	_ = first.Release(container) // the error depends on whether first has detected the fencing yet
	for err == nil {
		_, err = first.Next(newTimeoutContext(t))
	}
	assert.Equal(t, codes.Aborted, status.Code(err), "%v", err)
	app := getApp(t, cluster, first.App).Info
	assert.EqualValues(t, 1, app.Containers)
	assert.NoError(t, second.Finish(newTimeoutContext(t), nil))
}

// Masters attach while grants continue. Each initial snapshot is too large for one message, and its
// grants must match the ask's granted count in the same snapshot.
func (cluster fixture) testLargeInitialSnapshot(t *testing.T) {
	const grantCount = 4100
	master := submitApp(t, cluster, cluster.Client)
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: grantCount, Resources: &spec.Resources{Memory: 1}}))
	waitForGrants(t, master, grantCount)
	blocker := submitApp(t, cluster, cluster.Client)
	require.NoError(t, blocker.Ask(&spec.Ask{Key: "all", Total: 2000, Resources: &spec.Resources{Cpu: 10}}))
	blockerGrants := waitForGrants(t, blocker, 2000)
	require.NoError(t, master.Ask(&spec.Ask{Key: "k", Total: grantCount + 2000, Resources: &spec.Resources{Cpu: 10}}))
	require.NoError(t, master.Flush(newTimeoutContext(t)))

	ctx, stop := context.WithCancel(newTimeoutContext(t))
	var releaser sync.WaitGroup
	defer releaser.Wait()
	defer stop()
	releaser.Go(func() {
		for i := 0; i < len(blockerGrants) && blocker.Flush(ctx) == nil && ctx.Err() == nil; i++ {
			_ = blocker.Release(blockerGrants[i].Id) // the next Flush reports a failure
		}
	})
	for range 10 {
		newMaster, err := cluster.Client.Attach(ctx, master.App)
		require.NoError(t, err)
		snapshot, err := newMaster.Receive(ctx)
		newMaster.Close()
		require.NoError(t, err)
		require.Equal(t, newMaster.Inheritance.Asks[0].Granted, uint64(len(snapshot.Grants)))
	}
}

func (cluster fixture) testRejectedUpdate(t *testing.T) {
	master := submitApp(t, cluster, cluster.Client)
	require.NoError(t, master.Ask(&spec.Ask{Key: "new key", Total: 1}))
	assert.ErrorContains(t, master.Flush(newTimeoutContext(t)), "must specify resources")
}

func (cluster fixture) testExample(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "example")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program, "./example").CombinedOutput()
	require.NoError(t, err, "%s", output)
	runExample := func(commands ...string) deploytest.Result {
		cmd := exec.CommandContext(newTimeoutContext(t), program, commands...)
		cmd.Env = []string{client.ConfigEnv + "=" + cluster.ClientFile()}
		return deploytest.RunToCompletion(t, cmd)
	}

	result := runExample(slices.Repeat([]string{"printf x >> '" + dir + "/runs'"}, 10)...)
	require.Zero(t, result.Code, result.Stderr)
	assert.Contains(t, result.Stdout, "task 9 finished")
	runs, err := os.ReadFile(filepath.Join(dir, "runs"))
	require.NoError(t, err)
	assert.Len(t, runs, 10)

	result = runExample("sleep 600", "exit 3")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "task 1 exited with 3")
}
