package rpc_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/deploy/deploytest"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

func TestCallerLimits(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	t.Run("open stream limit", c.testOpenStreams)
	t.Run("buffered byte limit", c.testBufferedBytes)
	t.Run("backpressure on master updates", c.testUpdateBackpressure)
}

func newUserIdentity(name string) identity.Identity {
	return identity.Identity{Role: identity.User, Name: name}
}

func (c testCluster) testOpenStreams(t *testing.T) {
	ctx, cancel := context.WithCancel(newTimeoutContext(t))
	conn := c.dialLeader(t, newUserIdentity("many"))
	var openers errgroup.Group
	openers.SetLimit(64)
	for range 4096 {
		openers.Go(func() error {
			return getFirstRecvError(api.NewClusterClient(conn).WatchLeader(ctx, &api.WatchLeaderRequest{}))
		})
	}
	require.NoError(t, openers.Wait())
	checkHealth := func() error {
		return getError(grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	}
	assertRejected(t, checkHealth(), codes.ResourceExhausted, "the limit for user many is 4096 open calls")
	submitApp(t, c.Dial(t, bob), &spec.App{})
	cancel()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) { assert.NoError(collect, checkHealth()) })
}

func attachRaw(ctx context.Context, t *testing.T, conn *grpc.ClientConn, app uint64) api.Apps_AttachClient {
	t.Helper()
	stream := must(api.NewAppsClient(conn).Attach(ctx))(t)
	require.NoError(t, stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Hello{Hello: &api.MasterHello{App: app, Session: "raw"}}}))
	return stream
}

// Each Logs stream makes the server hold an 8 MiB request for as long as the stream is open.
func (c testCluster) testBufferedBytes(t *testing.T) {
	ctx, cancel := context.WithCancel(newTimeoutContext(t))
	heavyClient := c.Dial(t, newUserIdentity("heavy"))
	app, conn := submitApp(t, heavyClient, &spec.App{}).App, c.dialLeader(t, newUserIdentity("heavy"))
	request := &api.LogsRequest{App: app, Follow: true, Offsets: map[string]uint64{strings.Repeat("x", 8<<20): 1}}
	for range 8 {
		must(api.NewAppsClient(conn).Logs(ctx, request))(t)
	}
	largeRequest := &api.SubmitRequest{App: &spec.App{Files: []*spec.File{{Name: "f", Content: make([]byte, 8<<10)}}}}
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		err := getError(heavyClient.Apps.Submit(ctx, largeRequest))
		assert.Equal(collect, codes.ResourceExhausted, status.Code(err))
		assert.ErrorContains(collect, err, "64 MiB of messages in flight")
	})
	must(heavyClient.Apps.List(ctx, &api.ListAppsRequest{}))(t)
	must(c.Dial(t, bob).Apps.Submit(ctx, largeRequest))(t)
	cancel()
	deploytest.WaitUntil(t, func(collect *assert.CollectT) {
		assert.NoError(collect, getError(heavyClient.Apps.Submit(t.Context(), largeRequest)))
	})
}

// A master that sends updates without waiting for confirmation is slowed down, and loses none of
// them.
func (c testCluster) testUpdateBackpressure(t *testing.T) {
	const updateCount = 40
	ctx, conn := newTimeoutContext(t), c.dialLeader(t, newUserIdentity("flood"))
	stream := attachRaw(ctx, t, conn, must(api.NewAppsClient(conn).Submit(ctx, &api.SubmitRequest{App: &spec.App{}}))(t).App)
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() {
		for seq := uint64(1); seq <= updateCount; seq++ {
			update := &spec.Update{Seq: seq, Checkpoint: make([]byte, 512<<10)}
			assert.NoError(t, stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Update{Update: update}}))
		}
	})
	submitApp(t, c.Dial(t, bob), &spec.App{})
	for confirmed := uint64(0); confirmed < updateCount; {
		confirmed = must(stream.Recv())(t).Confirmed
	}
}
