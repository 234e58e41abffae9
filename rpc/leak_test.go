package rpc_test

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/leaktest"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// startInProcessServers runs three servers in the test process, where the goroutine leak profile can
// see them. It returns a function that stops each, by server name.
func startInProcessServers(t *testing.T, dir deploy.ClusterDirectory, agentName string) map[string]func() {
	t.Helper()
	var members []identity.Member
	var portHolders []net.Listener // open together, so that the ports are distinct
	for _, name := range []string{"s1", "s2", "s3"} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
		members, portHolders = append(members, identity.Member{Name: name, Address: listener.Addr().String()}), append(portHolders, listener)
	}
	require.NoError(t, dir.Init(deploy.ClusterSpec{Servers: members, Agents: []string{agentName}, Admin: admin.Name}))

	stopFuncs := map[string]func(){}
	for i, member := range members {
		require.NoError(t, portHolders[i].Close())
		// The servers must outlive the clients, so they stop in a cleanup and not with t.Context.
		ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
		var server sync.WaitGroup
		server.Go(func() {
			assert.NoError(t, rpc.Serve(ctx, rpc.Options{Dir: dir.Dir(member.Name), Logger: hclog.NewNullLogger()}))
		})
		stopFuncs[member.Name] = func() { cancel(); server.Wait() }
		t.Cleanup(stopFuncs[member.Name])
	}
	return stopFuncs
}

// Every kind of stream is open while one leader steps down and the next is stopped.
func TestStreamsLeakNoGoroutinesAcrossFailovers(t *testing.T) {
	// raftnode deliberately abandons goroutines that wait for Raft futures when it shuts down.
	leaktest.Check(t, "bobbin/raftnode")
	dir := deploy.ClusterDirectory(t.TempDir())
	stopFuncs := startInProcessServers(t, dir, "n")
	adminClient := dialWithConfig(t, must(identity.Load(dir.ClientFile()))(t))
	agent := &fakeAgent{Node: client.NewNode(newNodeSpec("n", newCPUResources(3)), "first"), client: dialWithConfig(t, must(identity.Load(dir.AgentFile("n")))(t))}
	agent.joinCluster(t)
	master := submitApp(t, adminClient, &spec.App{})
	launchTask := func(total int) {
		master.requestContainers(t, "n", uint64(total), newTask())
		master.waitForCounts(t, total, 0)
		agent.waitForOrders(t, total)
	}
	launchTask(1)

	ctx, cancel := context.WithCancel(newTimeoutContext(t))
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	logsReceived, eventsReceived := wait.NewSignal(), wait.NewSignal()
	readers.Go(func() {
		_ = adminClient.StreamLogs(ctx, &api.LogsRequest{App: master.App, Follow: true}, func(*api.LogsResponse) error { logsReceived.Notify(); return nil })
	})
	readers.Go(func() {
		_ = adminClient.FollowEvents(ctx, nil, 0, func(*api.EventPage) error { eventsReceived.Notify(); return nil })
	})
	readers.Go(func() { _, _ = adminClient.Apps.Wait(ctx, &api.WaitRequest{App: master.App}) })
	for _, received := range []wait.Signal{logsReceived, eventsReceived} {
		select {
		case <-received:
		case <-ctx.Done():
			require.FailNow(t, "timed out waiting for the first page of logs or events")
		}
	}

	must(adminClient.Cluster.StepDown(ctx, &api.StepDownRequest{}))(t)
	launchTask(2)
	stopFuncs[must(adminClient.Cluster.Status(ctx, &api.StatusRequest{}))(t).Leader]()
	launchTask(3)
}
