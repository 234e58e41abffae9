package drill

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/bench/loadgen"
	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/localcluster"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
)

const pollInterval = 10 * time.Millisecond

// A pinnedClient is a master that stays connected to one server, and ignores changes of leader. Once
// that server is partitioned, it sends an ask and repeated reads, none of which may succeed.
type pinnedClient struct {
	server client.Server
	app    uint64
	stream api.Apps_AttachClient

	ctx     context.Context
	cancel  context.CancelFunc
	callers sync.WaitGroup
	// The responses that the server should not have sent. Each list has one writer goroutine.
	streamProblems, readProblems problemList
}

// findServer returns a client that calls only the named server.
func (d *drill) findServer(name string) client.Server {
	servers := d.cluster.Client.Servers()
	return servers[slices.IndexFunc(servers, func(server client.Server) bool { return server.Name == name })]
}

func (d *drill) attachPinnedClient(ctx context.Context) error {
	if err := d.cluster.RestartUnrelayedServers(ctx); err != nil {
		return err
	}
	response, err := d.cluster.Client.Apps.Submit(ctx, &api.SubmitRequest{App: &spec.App{Name: "pinned", Queue: workQueue}})
	if err != nil {
		return err
	}
	pinned := &pinnedClient{app: response.App}
	pinned.ctx, pinned.cancel = context.WithCancel(ctx)
	d.pinnedClient = pinned
	// Retry, because an unrelated election may change the leader.
	return loadgen.WaitUntil(ctx, func() (bool, string) {
		leader, err := d.cluster.FindLeader(ctx)
		if err == nil {
			err = pinned.attachTo(d.findServer(leader.Name))
		}
		return err == nil, fmt.Sprint("attaching to the leader: ", err)
	})
}

func (c *pinnedClient) attachTo(server client.Server) (err error) {
	c.server = server
	if c.stream, err = server.Apps.Attach(c.ctx); err != nil {
		return err
	}
	// If Send fails, Recv returns the cause.
	_ = c.stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Hello{Hello: &api.MasterHello{App: c.app, Session: "pinned"}}})
	_, err = c.stream.Recv()
	return err
}

func (d *drill) partitionLeader(context.Context, *localcluster.Process) (string, error) {
	pinned := d.pinnedClient
	d.cluster.Isolate(pinned.server.Name)
	pinned.startCalls()
	return "Partitioned the leader, " + pinned.server.Name + ", from the other servers", nil
}

func (c *pinnedClient) startCalls() {
	c.callers.Go(c.attemptAsk)
	c.callers.Go(c.attemptReads)
}

func (c *pinnedClient) attemptAsk() {
	ask := workAsk.CloneVT()
	ask.Total = 1
	err := c.stream.Send(&api.MasterRequest{Request: &api.MasterRequest_Update{Update: &spec.Update{Seq: 1, Asks: []*spec.Ask{ask}}}})
	for err == nil {
		var update *api.MasterNews
		if update, err = c.stream.Recv(); len(update.GetGrants()) > 0 || update.GetConfirmed() > 0 {
			c.streamProblems.addf("it confirmed %d updates and granted %d containers", update.Confirmed, len(update.Grants))
			return
		}
	}
}

func (c *pinnedClient) attemptReads() {
	for ; c.ctx.Err() == nil; _ = wait.Sleep(c.ctx, pollInterval) {
		_, err := c.server.Apps.Get(c.ctx, &api.GetAppRequest{App: c.app})
		if code := status.Code(err); code != codes.Unavailable && code != codes.Canceled {
			c.readProblems.addf("it responded to a read with status %s", code)
			return
		}
	}
}

// stopPinnedClient must run before the partition ends, because the server may then be re-elected
// and correctly serve requests.
func (d *drill) stopPinnedClient(context.Context, *localcluster.Process) error {
	d.pinnedClient.cancel()
	d.pinnedClient.callers.Wait()
	return nil
}

func (d *drill) checkPinnedClient(ctx context.Context) (Check, error) {
	pinned, apps := d.pinnedClient, d.cluster.Client.Apps
	problems := slices.Concat(pinned.streamProblems, pinned.readProblems)
	app, err := apps.Get(ctx, &api.GetAppRequest{App: pinned.app})
	if err != nil {
		return Check{}, err
	}
	if len(app.Asks) > 0 {
		problems.addf("an ask that was sent only to it still exists after the partition")
	}
	err = d.killApp(ctx, pinned.app)
	return newCheck(fmt.Sprintf("while partitioned, %s granted no container and served no read", pinned.server.Name), problems), err
}
