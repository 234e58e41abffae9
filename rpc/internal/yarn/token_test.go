package yarn

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A keyOnlyServer is a Server that implements only the key lookup and the leadership check.
type keyOnlyServer struct {
	Server
	key           *record.TokenKey
	leadershipErr error
}

func (s keyOnlyServer) TokenKey() *record.TokenKey { return s.key }

func (s keyOnlyServer) ReadCommittedState(func(*fsm.State) error) error { return s.leadershipErr }

func getExceptionClass(_ []byte, err error) ipc.Class {
	if exception, ok := errors.AsType[*ipc.Exception](err); ok {
		return exception.Class
	} else if err != nil {
		return "no exception"
	}
	return ""
}

func TestTokenIsAcceptedOnlyByItsAudience(t *testing.T) {
	k := signingKey{&record.TokenKey{Secret: []byte("secret")}}
	leader, agent := &Adapter{Server: keyOnlyServer{key: k.TokenKey}}, identity.Identity{Role: identity.Agent, Name: "n1"}
	userToken := k.signToken(claims{Kind: hadoop.UserTokenKind, Node: "n1"}, "").Identifier
	localNodeToken := k.signToken(claims{Kind: hadoop.NodeTokenKind, Node: "n1"}, "").Identifier
	otherNodeToken := k.signToken(claims{Kind: hadoop.NodeTokenKind, Node: "n2"}, "").Identifier

	assert.Empty(t, getExceptionClass(leader.GetPassword(t.Context(), userToken)))
	assert.Empty(t, getExceptionClass(leader.GetNodePassword(agent, localNodeToken)))
	assert.Equal(t, ipc.InvalidToken, getExceptionClass(leader.GetPassword(t.Context(), localNodeToken)))
	for _, identifier := range [][]byte{userToken, otherNodeToken, nil, signingKey{}.signToken(claims{Kind: hadoop.NodeTokenKind, Node: "n1"}, "").Identifier} {
		password, err := leader.GetNodePassword(agent, identifier)
		assert.Equal(t, ipc.InvalidToken, getExceptionClass(password, err))
		assert.Empty(t, password)
	}

	follower := &Adapter{Server: keyOnlyServer{key: k.TokenKey, leadershipErr: raftnode.ErrNotLeader}}
	laggingFollower := &Adapter{Server: keyOnlyServer{leadershipErr: raftnode.ErrNotLeader}}
	assert.Empty(t, getExceptionClass(follower.GetPassword(t.Context(), userToken)))
	assert.Equal(t, ipc.Standby, getExceptionClass(follower.HandleCall(t.Context(), ipc.Call{Token: userToken})))
	assert.Equal(t, ipc.Standby, getExceptionClass(laggingFollower.GetPassword(t.Context(), userToken)))

	emptyKey := signingKey{&record.TokenKey{}}
	unsigned := emptyKey.signToken(claims{Kind: hadoop.UserTokenKind}, "").Identifier
	assert.Equal(t, ipc.InvalidToken, getExceptionClass((&Adapter{Server: keyOnlyServer{key: emptyKey.TokenKey}}).GetPassword(t.Context(), unsigned)))
}
