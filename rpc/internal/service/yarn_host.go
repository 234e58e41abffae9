package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/watch"
)

// yarnHost implements yarn.Server. It subjects a caller with a YARN token to the same authorization
// and limits as a caller with a certificate.
type yarnHost struct {
	store       *stateStore
	notifier    *watch.Notifier
	interceptor *Interceptor
	apps        *appService
}

func (h *yarnHost) TokenKey() (key *record.TokenKey) {
	h.store.node.ReadState(func(state *fsm.State) { key = state.TokenKey })
	return key
}

func (h *yarnHost) ReadCommittedState(inspect func(*fsm.State) error) error {
	return h.store.readWithoutBarrier(inspect)
}

func (h *yarnHost) RunAsCaller(ctx context.Context, id identity.Identity, method string, requestBytes int, handler func(context.Context) error) error {
	// Clear the metadata, so that a relayed call does not inherit the agent's request ID.
	ctx = auth.NewContext(metadata.NewIncomingContext(ctx, nil), auth.Caller{Identity: id})
	// Limits must return a retryable code: Spark fails its job if one status request is rejected.
	call, err := h.interceptor.beginCall(ctx, method, codes.Unavailable)
	if err != nil {
		return err
	}
	if err = call.ReserveRequestBytes(requestBytes); err == nil {
		err = handler(call.Context())
	}
	return h.interceptor.toStatusError(call.End(err))
}

func (h *yarnHost) Propose(ctx context.Context, change func(*raftnode.SpeculativeState) error) error {
	l, err := h.store.leaders.RequireLeader()
	if err != nil {
		return err
	}
	return l.ProposeAs(ctx, ratelimit.CallFromContext(ctx), change)
}

func (h *yarnHost) SubmitClaimed(ctx context.Context, app *spec.App, claimedID uint64) error {
	_, err := h.apps.submitApp(ctx, &api.SubmitRequest{App: app}, claimedID)
	return err
}

func (*yarnHost) CallerOwnsApp(ctx context.Context, app *fsm.App) bool {
	return auth.FromContext(ctx).IsOwner(app)
}

func (h *yarnHost) TrackMaster(app fsm.AppID) (release func()) {
	l, err := h.store.leaders.RequireLeader()
	if err != nil {
		return func() {}
	}
	return l.Liveness.TrackMaster(app)
}

func (h *yarnHost) WatchApp(ctx context.Context, app fsm.AppID, check func(*fsm.State) (done bool, _ error)) error {
	l, err := h.store.leaders.RequireLeader()
	if err != nil {
		return err
	}
	ctx, cancel := l.BindContext(ctx)
	defer cancel(nil)
	return h.notifier.WatchApp(ctx, h.store.node, app, check)
}
