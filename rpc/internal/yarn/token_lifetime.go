package yarn

import (
	"cmp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
)

// endedAppGracePeriod is how long after an app has ended an expired token can still read its result.
const endedAppGracePeriod = 24 * time.Hour

// resolveLifetime returns the lifetime for a GetTokenRequest's lifetime_ms.
func resolveLifetime(lifetimeMs int64) (time.Duration, error) {
	if lifetimeMs < 0 || lifetimeMs > hadoop.MaxTokenLifetime.Milliseconds() {
		return 0, status.Errorf(codes.InvalidArgument, "lifetime_ms is %d, but must be from 0 to %d", lifetimeMs, hadoop.MaxTokenLifetime.Milliseconds())
	}
	return cmp.Or(time.Duration(lifetimeMs)*time.Millisecond, hadoop.DefaultTokenLifetime), nil
}

// findExpiry returns when the token with claims c expires, and whether that has passed. Only user
// tokens expire, because the others are valid for one app or attempt.
func (k signingKey) findExpiry(c claims) (expiry time.Time, isExpired bool) {
	switch {
	case c.Kind != hadoop.UserTokenKind:
		return expiry, false
	case c.ExpiresUnixMs != 0:
		expiry = time.UnixMilli(c.ExpiresUnixMs)
	case k.UpgradedUnixMs != 0:
		// A server of version 1 issued the token, which it could do until the upgrade.
		expiry = time.UnixMilli(k.UpgradedUnixMs).Add(hadoop.DefaultTokenLifetime)
	default:
		return expiry, false
	}
	return expiry, time.Now().After(expiry)
}

// findMonitoredApp returns the app that request reads or kills, or nil if it does anything else.
func findMonitoredApp(request proto.Message) *hadoop.AppID {
	switch request := request.(type) {
	case *hadoop.AppRequest:
		return request.App
	case *hadoop.AttemptRequest:
		return request.Attempt.GetApp()
	case *hadoop.ContainerRequest:
		return request.Container.GetAttempt().GetApp()
	}
	return nil
}

// checkExpiry returns an exception if the call's token has expired, unless monitoredApp is one that its user
// submitted before then, and is running or has recently ended. Hadoop's clients cannot reload a
// token, and Spark fails if it cannot poll its app.
func (c *call) checkExpiry(monitoredApp *hadoop.AppID) error {
	expiry, isExpired := c.key.findExpiry(c.claims)
	if !isExpired {
		return nil
	}
	appID, _ := c.key.resolveAppID(monitoredApp) // 0, which no app has, on error
	return c.ReadCommittedState(func(state *fsm.State) error {
		if app := state.App(appID); app != nil && app.User == c.Holder.Name && app.SubmittedUnixMs <= expiry.UnixMilli() && isRunningOrRecent(state, app) {
			return nil
		}
		return ipc.InvalidToken.Errorf("the YARN token of %s expired at %s; run `bobbin yarn env` to get a new token", c.Holder.Name, expiry.UTC().Format(time.RFC3339))
	})
}

func isRunningOrRecent(state *fsm.State, app *fsm.App) bool {
	return !app.State.Ended() || state.Now-app.EndedAt < endedAppGracePeriod.Milliseconds()
}
