package rpc_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

var (
	admin = identity.Identity{Role: identity.Admin, Name: "admin"}
	ann   = identity.Identity{Role: identity.User, Name: "ann"}
	bob   = identity.Identity{Role: identity.User, Name: "bob"}
)

func newAgentIdentity(node string) identity.Identity {
	return identity.Identity{Role: identity.Agent, Name: node}
}

func newCPUResources(coreCount int64) *spec.Resources { return &spec.Resources{Cpu: 1000 * coreCount} }

func newTask() *spec.Task { return &spec.Task{Command: []string{"work"}} }

// newTimeoutContext returns a context with a timeout, so that a hang fails the test.
func newTimeoutContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deploytest.Timeout)
	t.Cleanup(cancel)
	return ctx
}

// must(f())(t) returns the value from f, and fails t if f returned an error.
func must[T any](value T, err error) func(require.TestingT) T {
	return func(t require.TestingT) T {
		require.NoError(t, err)
		return value
	}
}

func getError[T any](_ T, err error) error { return err }

// getFirstRecvError returns the error from opening stream or from its first Recv.
func getFirstRecvError[T any](stream grpc.ServerStreamingClient[T], err error) error {
	if err != nil {
		return err
	}
	return getError(stream.Recv())
}

func assertRejected(t *testing.T, err error, code codes.Code, expectedMessage string) {
	t.Helper()
	assert.Equal(t, code.String(), status.Code(err).String(), "%.300v", err)
	assert.Contains(t, status.Convert(err).Message(), expectedMessage)
}

// A testCluster runs three server processes. Its agents and masters run in the test process.
type testCluster struct{ *deploytest.Cluster }

// startCluster starts a cluster, and verifies at the end of the test that its replicas are
// identical.
func startCluster(t *testing.T) testCluster {
	t.Helper()
	c := testCluster{deploytest.Start(t, localcluster.Options{})}
	t.Cleanup(func() {
		if !t.Failed() {
			assert.NoError(t, getError(c.Client.Verify(context.Background())))
		}
	})
	return c
}

func (c testCluster) updateConfig(t *testing.T, modify func(*spec.Config)) {
	t.Helper()
	current := must(c.Client.Queues.GetConfig(t.Context(), &api.GetConfigRequest{}))(t)
	modify(current.Config)
	must(c.Client.Queues.Apply(t.Context(), current))(t)
}

func (c testCluster) getStatus(t require.TestingT) *api.ClusterInfo {
	return must(c.Client.Cluster.Status(context.Background(), &api.StatusRequest{}))(t)
}

func (c testCluster) getNode(t require.TestingT, name string) *api.NodeInfo {
	return must(c.Client.Nodes.List(context.Background(), &api.ListNodesRequest{Page: name}))(t).Nodes[0]
}

func (c testCluster) getApp(t require.TestingT, id uint64) *api.AppDetail {
	return must(c.Client.Apps.Get(context.Background(), &api.GetAppRequest{App: id}))(t)
}

// waitForClusterTime waits until the cluster time has advanced by duration.
func (c testCluster) waitForClusterTime(t *testing.T, duration time.Duration) {
	t.Helper()
	targetMs := c.getStatus(t).NowMs + duration.Milliseconds()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.GreaterOrEqual(collect, c.getStatus(collect).NowMs, targetMs) })
}

// failOver kills the leader, waits until another is elected, and restarts the killed server.
func (c testCluster) failOver(t *testing.T) {
	t.Helper()
	oldLeader := c.KillLeader(t)
	require.NotEqual(t, oldLeader, c.getStatus(t).Leader)
	c.Restart(t)
}

func (c testCluster) getAddress(server string) string {
	return c.Config.Servers[slices.Index(c.Servers, server)].Address
}

// dialServer opens a plain gRPC connection to server, without the client library's validation and
// retries.
func (c testCluster) dialServer(t *testing.T, server string, transport credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn := must(grpc.NewClient("passthrough:///"+c.getAddress(server), grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(api.Codec))))(t)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (c testCluster) issueCredentials(t *testing.T, id identity.Identity) credentials.TransportCredentials {
	t.Helper()
	return credentials.NewTLS(must(must(c.IssueConfig(id))(t).TLSConfig())(t))
}

// dialLeader calls dialServer for the current leader, with a certificate for id.
func (c testCluster) dialLeader(t *testing.T, id identity.Identity) *grpc.ClientConn {
	t.Helper()
	return c.dialServer(t, c.getStatus(t).Leader, c.issueCredentials(t, id))
}

// A fakeAgent records its orders. Its tasks run until they are stopped or the test calls Exited.
type fakeAgent struct {
	*client.Node
	client     *client.Client
	disconnect func() // closes the Join stream, and waits until it has ended

	mu     sync.Mutex
	orders []receivedOrder
}

type receivedOrder struct {
	kind string
	task client.TaskID
}

func newNodeSpec(name string, capacity *spec.Resources) *spec.Node {
	return &spec.Node{Name: name, Capacity: capacity, Labels: map[string]string{"name": name}}
}

// startAgent registers a node that has the label name=<name>.
func (c testCluster) startAgent(t *testing.T, name string, capacity *spec.Resources) *fakeAgent {
	t.Helper()
	a := &fakeAgent{Node: client.NewNode(newNodeSpec(name, capacity), "first"), client: c.Dial(t, newAgentIdentity(name))}
	a.joinCluster(t)
	return a
}

func (a *fakeAgent) joinCluster(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	joined, ended := make(chan struct{}), make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = a.client.ServeNode(ctx, a.Node, a, sync.OnceFunc(func() { close(joined) }))
	}()
	a.disconnect = func() { cancel(); <-ended }
	t.Cleanup(a.disconnect)
	select {
	case <-joined:
	case <-ended:
		require.NoError(t, err)
	case <-newTimeoutContext(t).Done():
		require.FailNow(t, "timed out waiting for the node to join")
	}
}

func (a *fakeAgent) recordOrder(kind string, task client.TaskID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.orders = append(a.orders, receivedOrder{kind, task})
}

func (a *fakeAgent) Launch(launch *api.Launch) {
	a.recordOrder("launch", client.TaskIDFromProto(launch.Id))
}
func (a *fakeAgent) Drop(task client.TaskID) { a.recordOrder("drop", task) }

func (a *fakeAgent) Stop(task client.TaskID) {
	a.recordOrder("stop", task)
	a.ReportExit(task, &spec.Exit{Cause: spec.Exit_CAUSE_STOPPED})
}

// Read returns one line of output. A long poll for further output gets no reply.
func (a *fakeAgent) Read(request *api.ReadOutput) {
	if request.Offset > 0 && request.WaitMs > 0 {
		return
	}
	page := &api.OutputPage{Id: request.Id, Next: 1, Output: []*api.Output{{Data: []byte("hello\n")}}}
	_, _ = a.client.Agents.PutOutput(context.Background(), page) // an error fails the test that reads the output
}

// waitForOrders returns all the orders received, once there are at least count.
func (a *fakeAgent) waitForOrders(t *testing.T, count int) (orders []receivedOrder) {
	t.Helper()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		a.mu.Lock()
		defer a.mu.Unlock()
		orders = slices.Clone(a.orders)
		assert.GreaterOrEqual(collect, len(orders), count)
	})
	return orders
}

// A testMaster accumulates the grants and reports that it receives.
type testMaster struct {
	*client.Master
	grants  []*api.Container
	reports []*spec.Report
}

func submitApp(t *testing.T, caller *client.Client, app *spec.App) *testMaster {
	t.Helper()
	m := &testMaster{Master: must(caller.Submit(newTimeoutContext(t), app))(t)}
	t.Cleanup(m.Close)
	return m
}

// requestContainers sets the total of an ask for one-core containers on node.
func (m *testMaster) requestContainers(t *testing.T, node string, total uint64, task *spec.Task) {
	t.Helper()
	require.NoError(t, m.Ask(&spec.Ask{Key: node, Total: total, Resources: newCPUResources(1), Require: map[string]string{"name": node}, Task: task}))
	require.NoError(t, m.Flush(newTimeoutContext(t)))
}

// waitForCounts reads messages until the master has received grantCount grants and reportCount
// reports in total. It fails if there are more.
func (m *testMaster) waitForCounts(t *testing.T, grantCount, reportCount int) {
	t.Helper()
	for ctx := newTimeoutContext(t); len(m.grants) < grantCount || len(m.reports) < reportCount; {
		message := must(m.Next(ctx))(t)
		m.grants, m.reports = append(m.grants, message.Grants...), append(m.reports, message.Reports...)
	}
	require.Len(t, m.grants, grantCount)
	require.Len(t, m.reports, reportCount)
}
