package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/leader"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
)

// headroomPollInterval is how often an otherwise idle stream checks whether its app's headroom has
// changed. Polling is needed because other apps change it without notifying this app's subscribers.
const headroomPollInterval = time.Second

// ServeMaster serves one Apps.Attach stream. It makes the caller the app's master, then sends grants
// and reports and receives updates until the app, the stream or the leadership term ends.
func (h *Handler) ServeMaster(stream api.Apps_AttachServer) error {
	l, err := h.Leaders.RequireLeader()
	if err != nil {
		return err
	}
	firstRequest, err := stream.Recv()
	if err != nil {
		return err
	}
	hello := firstRequest.GetHello()
	if hello == nil {
		return status.Error(codes.InvalidArgument, "a master's first request must be a hello")
	}
	ctx, cancel := l.BindContext(stream.Context())
	defer cancel(nil)
	if err := attachMaster(ctx, l, hello); err != nil {
		return err
	}
	defer l.Liveness.TrackMaster(fsm.AppID(hello.App))()
	go func() {
		// A master that has half-closed the stream still receives messages.
		if err := receiveUpdates(ctx, l, stream, hello, cancel); !errors.Is(err, io.EOF) {
			cancel(err)
		}
	}()
	return h.sendMasterMessages(ctx, l, stream, hello)
}

// attachMaster authorizes the caller and commits its session, which fences any previous master.
func attachMaster(ctx context.Context, l *leader.Leader, hello *api.MasterHello) error {
	caller := auth.FromContext(ctx)
	return l.ProposeAs(ctx, ratelimit.CallFromContext(ctx), func(speculative *raftnode.SpeculativeState) error {
		app, err := speculative.State().FindApp(fsm.AppID(hello.App))
		if err != nil {
			return err
		}
		attach := &record.Attach{App: hello.App, Session: hello.Session, Resume: hello.Resume}
		command := &record.Command{Op: &record.Command_Attach{Attach: attach}}
		switch {
		case caller.Role == identity.Master && !caller.IsOwner(app):
			return fsm.NewFencedError(app.ID)
		case caller.Role == identity.Master:
			attach.Container = uint64(app.Master)
		case !caller.IsOwner(app):
			return caller.Denyf("be the master of %s, which belongs to %s", app.ID, app.User)
		default:
			command.By = caller.Name
		}
		_, err = speculative.Execute(command)
		return err
	})
}

// receiveUpdates proposes the master's updates without waiting for them to commit. The master learns
// of each commit from MasterNews.Confirmed.
func receiveUpdates(ctx context.Context, l *leader.Leader, stream api.Apps_AttachServer, hello *api.MasterHello, onRejected func(error)) error {
	proposer := l.NewAsyncProposer(ctx, ratelimit.CallFromContext(ctx), onRejected)
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		update := &record.Update{App: hello.App, Session: hello.Session, Update: request.GetUpdate()}
		if err := proposer.Propose(&record.Command{Op: &record.Command_Update{Update: update}}); err != nil {
			return err
		}
	}
}

// sendMasterMessages sends the app's changes as they commit. It returns nil once the app has ended
// and everything has been sent.
func (h *Handler) sendMasterMessages(ctx context.Context, l *leader.Leader, stream api.Apps_AttachServer, hello *api.MasterHello) error {
	// Commits, cancellation and the timer all notify one signal, which is much cheaper than a select.
	wake, timerFired := wait.NewSignal(), atomic.Bool{}
	defer h.Notifier.SubscribeToApp(fsm.AppID(hello.App), wake)()
	defer context.AfterFunc(ctx, wake.Notify)()
	headroomTimer := time.AfterFunc(headroomPollInterval, func() { timerFired.Store(true); wake.Notify() })
	defer headroomTimer.Stop()

	cursor := &masterCursor{
		app: fsm.AppID(hello.App), session: hello.Session, needsInheritance: !hello.Resume, supportsTimeLimits: hello.SupportsTimeLimits,
		lastContainer: fsm.ContainerID(hello.AfterContainer), lastReportSeq: hello.AfterReport,
	}
	// A new master's initial state may take several pages. They must all come from one snapshot to be
	// consistent with the Inheritance in the first page.
	var initialSnapshot *fsm.State
	if cursor.needsInheritance {
		initialSnapshot = h.Node.CloneState()
	}
	for ; ctx.Err() == nil; <-wake {
		buffer, pollHeadroom := acquireMasterMessageBuffer(), timerFired.Swap(false)
		var shouldSend bool
		var err error
		h.Node.ReadState(func(state *fsm.State) {
			shouldSend, err = cursor.advance(cmp.Or(initialSnapshot, state), pollHeadroom, buffer)
			if buffer.Inheritance != nil && state.ClusterVersion >= fsm.Version2 {
				buffer.Inheritance.FencingDelayMs = new(state.FencingDelayMs(cursor.app, l.Proposer.Now()))
			}
		})
		if err == nil && shouldSend {
			buffer.NowMs = l.Proposer.Now()
			err = stream.Send(&buffer.MasterNews)
		}
		switch {
		case err != nil:
			return err
		case buffer.More:
			wake.Notify()
		case cursor.isAppFinished:
			return nil
		case initialSnapshot != nil:
			initialSnapshot = nil
			wake.Notify() // to send what has committed since the snapshot
		}
		if shouldSend || pollHeadroom {
			headroomTimer.Reset(headroomPollInterval)
		}
		buffer.release()
	}
	return context.Cause(ctx)
}
