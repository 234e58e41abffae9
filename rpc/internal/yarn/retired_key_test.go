package yarn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A keyedStateServer is a stateServer that also serves the key in its state.
type keyedStateServer struct{ stateServer }

func (s keyedStateServer) TokenKey() *record.TokenKey { return s.state.TokenKey }

func TestRemovedServersSecretServesOnlyEarlierApps(t *testing.T) {
	state := fsm.New()
	execute := func(command *record.Command) fsm.AppID {
		result, err := state.Execute(command)
		require.NoError(t, err)
		return fsm.AppID(result.ID)
	}
	submitApp := func() fsm.AppID {
		return execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{User: "ann", App: &spec.App{Queue: "default"}}}})
	}
	setSecret := func(secret string) signingKey {
		execute(&record.Command{Op: &record.Command_TokenKey{TokenKey: &record.TokenKey{Secret: []byte(secret), UnixMs: 1}}})
		return signingKey{state.TokenKey}
	}
	oldKey, earlierApp := setSecret("first"), submitApp()
	execute(&record.Command{Op: &record.Command_RetireServer{RetireServer: &record.RetireServer{Server: "s1"}}})
	newKey, laterApp := setSecret("second"), submitApp()
	adapter, ann := &Adapter{Server: keyedStateServer{stateServer{state: state}}}, identity.Identity{Role: identity.User, Name: "ann"}

	check := func(signer signingKey, c claims, monitoredApp *hadoop.AppID) error {
		token := signer.signToken(c, "")
		key, verified, err := adapter.verifyToken(token.Identifier, isServerAudience)
		if err != nil {
			return err
		}
		assert.Equal(t, token.Password, key.derivePassword(token.Identifier))
		return (&call{Adapter: adapter, key: key, claims: verified}).checkRetiredKey(monitoredApp)
	}
	user := claims{Kind: hadoop.UserTokenKind, Holder: ann}
	require.NoError(t, check(newKey, user, nil))
	require.NoError(t, check(oldKey, user, oldKey.toAppID(earlierApp)))
	require.NoError(t, check(oldKey, claims{Kind: hadoop.MasterTokenKind, Holder: ann, App: earlierApp}, nil))
	require.ErrorIs(t, check(oldKey, user, nil), errKeyRetired)
	require.ErrorIs(t, check(oldKey, user, oldKey.toAppID(laterApp)), errKeyRetired)
	require.ErrorIs(t, check(oldKey, claims{Kind: hadoop.UserTokenKind, Holder: identity.Identity{Role: identity.Admin, Name: "eve"}}, oldKey.toAppID(earlierApp)), errKeyRetired)
	require.ErrorIs(t, check(oldKey, claims{Kind: hadoop.MasterTokenKind, Holder: ann, App: laterApp}, nil), errKeyRetired)
}
