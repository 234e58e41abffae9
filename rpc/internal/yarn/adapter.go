// Package yarn implements YARN's protocols on top of Bobbin's API and commands, so that YARN
// programs run unmodified. docs/yarn.md describes it for users.
//
// The adapter is stateless. Tokens are signed with a key in the replicated state, and the position
// of each application master's last allocate response is in its app's checkpoint, so any leader can
// handle any call.
package yarn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Server provides what the adapter needs beyond the API handlers. Unless noted, methods that
// return an error fail with raftnode.ErrNotLeader on a follower.
type Server interface {
	// TokenKey returns the key in this server's state, even on a follower.
	TokenKey() *record.TokenKey
	// ReadCommittedState calls read with the committed state.
	ReadCommittedState(read func(*fsm.State) error) error
	// RunAsCaller runs serve as one call by caller of the gRPC method named method. It applies that
	// method's authorization rules and the caller's limits, and returns a gRPC status error. The
	// API handlers and the methods below must be given the context that serve receives.
	RunAsCaller(ctx context.Context, caller identity.Identity, method string, requestBytes int, serve func(context.Context) error) error

	// Propose runs change on the leader's speculative state, and waits until the commands that it
	// executed are committed.
	Propose(ctx context.Context, change func(*raftnode.SpeculativeState) error) error
	// SubmitClaimed is like Apps.Submit, for an app whose id was reserved by a ClaimAppId command.
	SubmitClaimed(ctx context.Context, app *spec.App, id uint64) error
	// CallerOwnsApp reports whether the caller in ctx may act as the master of app.
	CallerOwnsApp(ctx context.Context, app *fsm.App) bool
	// TrackMaster counts the master of app as connected, for liveness tracking, until release is called.
	TrackMaster(app fsm.AppID) (release func())
	// WatchApp calls check after each commit that affects app, until check returns true or an error.
	WatchApp(ctx context.Context, app fsm.AppID, check func(*fsm.State) (done bool, _ error)) error
}

// An Adapter is the ipc.Service of a server. It also handles the calls that agents relay.
type Adapter struct {
	Server
	Apps   api.AppsServer
	Nodes  api.NodesServer
	Queues api.QueuesServer
}

// A call is the context of one authenticated request. Its methods implement the YARN RPCs.
type call struct {
	*Adapter
	ctx context.Context
	key signingKey
	claims
}

// GetPassword implements ipc.Service for a token that a client presents to a server.
func (a *Adapter) GetPassword(_ context.Context, identifier []byte) ([]byte, error) {
	return a.getPassword(identifier, isServerAudience)
}

// HandleCall implements ipc.Service for a call that a client makes to a server.
func (a *Adapter) HandleCall(ctx context.Context, request ipc.Call) ([]byte, error) {
	return a.dispatchCall(ctx, request, isServerAudience)
}

// GetNodePassword is like GetPassword, for a token that a client presented to agent.
func (a *Adapter) GetNodePassword(agent identity.Identity, identifier []byte) ([]byte, error) {
	return a.getPassword(identifier, newNodeAudienceCheck(agent))
}

// HandleNodeCall is like HandleCall, for a call that agent relays.
func (a *Adapter) HandleNodeCall(ctx context.Context, agent identity.Identity, request ipc.Call) ([]byte, error) {
	return a.dispatchCall(ctx, request, newNodeAudienceCheck(agent))
}

// verifyToken returns the claims of identifier, and the key in this server's state that signed it. A
// follower returns raftnode.ErrNotLeader in place of any other error.
func (a *Adapter) verifyToken(identifier []byte, isAudience audienceCheck) (signingKey, claims, error) {
	// The key is read first. If it is retired before the next read, it is found there.
	current := signingKey{a.TokenKey()}
	var retired []*record.RetiredSecret
	leadershipErr := a.ReadCommittedState(func(state *fsm.State) error {
		retired = state.Trust().GetRetiredSecrets()
		return nil
	})
	key, c, err := current.verifyWithAnyKey(retired, identifier, isAudience)
	if err != nil {
		err = cmp.Or(leadershipErr, err)
	}
	return key, c, err
}

// getPassword succeeds on a follower too, so that the client completes SASL and gets ipc.Standby
// from its first call. A client that gets ipc.Standby during SASL prints a stack trace. If a
// follower cannot verify the token, it returns ipc.Standby instead of ipc.InvalidToken, because it
// may not have replicated the key yet.
func (a *Adapter) getPassword(identifier []byte, isAudience audienceCheck) ([]byte, error) {
	key, _, err := a.verifyToken(identifier, isAudience)
	if err != nil {
		return nil, toException(err, yarnException)
	}
	return key.derivePassword(identifier), nil
}

// dispatchCall verifies the token of request and runs its method as the token's principal.
func (a *Adapter) dispatchCall(ctx context.Context, request ipc.Call, isAudience audienceCheck) ([]byte, error) {
	key, claims, err := a.verifyToken(request.Token, isAudience)
	if err = cmp.Or(a.ReadCommittedState(func(*fsm.State) error { return nil }), err); err != nil {
		return nil, toException(err, yarnException)
	}
	protocol := protocols[request.Protocol]
	m, found := protocol.methods[request.Method]
	switch {
	case request.Protocol == hadoop.ClientProtocol && slices.Contains(unsupportedClientMethods, request.Method):
		return nil, yarnException.Errorf("Bobbin does not support %s", request.Method)
	case !found:
		return nil, ipc.NoSuchMethod.Errorf("Bobbin does not support %.80s of %.120s", request.Method, request.Protocol)
	case claims.Kind != protocol.tokenKind:
		return nil, ipc.InvalidToken.Errorf("%s needs a token of kind %s, not %s", request.Method, protocol.tokenKind, claims.Kind)
	}
	var body []byte
	var exception error
	err = a.RunAsCaller(ctx, claims.Holder, m.apiMethod, len(request.Body), func(ctx context.Context) error {
		response, err := m.handle(&call{a, ctx, key, claims}, request.Body)
		if _, ok := errors.AsType[*ipc.Exception](err); ok {
			exception, err = err, nil
		} else if err == nil {
			body, err = proto.Marshal(response)
		}
		return err
	})
	return body, cmp.Or(exception, toException(err, cmp.Or(m.notFoundClass, yarnException)))
}
