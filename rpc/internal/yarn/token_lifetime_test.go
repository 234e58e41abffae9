package yarn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A stateServer is a Server that implements only reads of a state.
type stateServer struct {
	Server
	state *fsm.State
}

func (s stateServer) ReadCommittedState(read func(*fsm.State) error) error { return read(s.state) }

func TestExpiredTokenCanOnlyMonitorEarlierApps(t *testing.T) {
	const expiresUnixMs, expectedError = 1000, "expired at 1970-01-01T00:00:01Z; run `bobbin yarn env`"
	f := newStateFixture(t)
	f.execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: "other"}}})
	f.execute(&record.Command{Op: &record.Command_Submit{Submit: &record.Submit{App: &spec.App{Queue: "default"}, User: "u", UnixMs: expiresUnixMs + 1}}})
	c := &call{
		Adapter: &Adapter{Server: stateServer{state: f.State}}, key: signingKey{&record.TokenKey{UnixMs: 1_800_000_000_000}},
		Kind: hadoop.UserTokenKind, Holder: identity.Identity{Name: "u"}, ExpiresUnixMs: expiresUnixMs,
	}
	f.Advance(100 * hadoop.MaxTokenLifetime.Milliseconds())
	require.NoError(t, c.checkExpiry(c.key.toAppID(1)))
	for _, app := range []*hadoop.AppID{nil, c.key.toAppID(2), c.key.toAppID(3), c.key.toAppID(4)} {
		require.ErrorContains(t, c.checkExpiry(app), expectedError)
	}

	f.execute(&record.Command{Op: &record.Command_End{End: &record.End{App: 1, State: spec.AppState_APP_STATE_KILLED}}})
	require.NoError(t, c.checkExpiry(c.key.toAppID(1)))
	f.Advance(f.Now + endedAppGracePeriod.Milliseconds())
	require.ErrorContains(t, c.checkExpiry(c.key.toAppID(1)), expectedError)
}

func TestVersion1TokenExpiresAfterUpgrade(t *testing.T) {
	isExpired := func(kind string, upgradedUnixMs int64) bool {
		_, isExpired := signingKey{&record.TokenKey{UpgradedUnixMs: upgradedUnixMs}}.findExpiry(claims{Kind: kind})
		return isExpired
	}
	lifetimeAgo := time.Now().Add(-hadoop.DefaultTokenLifetime)
	assert.False(t, isExpired(hadoop.UserTokenKind, 0))
	assert.False(t, isExpired(hadoop.UserTokenKind, lifetimeAgo.Add(time.Hour).UnixMilli()))
	assert.True(t, isExpired(hadoop.UserTokenKind, lifetimeAgo.Add(-time.Hour).UnixMilli()))
	assert.False(t, isExpired(hadoop.MasterTokenKind, lifetimeAgo.Add(-time.Hour).UnixMilli()))
}
