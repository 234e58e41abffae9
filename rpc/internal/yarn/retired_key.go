package yarn

import (
	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/hadoop"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
)

// errKeyRetired rejects a token that a removed server could have forged.
var errKeyRetired = ipc.InvalidToken.Errorf("the token was issued before a server was removed from the cluster; run `bobbin yarn env` to get a new token")

// verifyWithAnyKey is like verifyForAudience, but falls back to the retired secrets, and also returns
// the key that signed the token. A removed server knows those secrets, so their tokens are valid only
// for the apps that were running at the time, which cannot be given new ones.
func (k signingKey) verifyWithAnyKey(retired []*record.RetiredSecret, identifier []byte, isAudience audienceCheck) (signingKey, claims, error) {
	for _, secret := range retired {
		retiredKey := signingKey{&record.TokenKey{Secret: secret.Secret, UnixMs: k.GetUnixMs()}}
		c, err := retiredKey.verifyForAudience(identifier, isAudience)
		if err != nil {
			continue
		}
		if c.lastApp = new(fsm.AppID(secret.LastApp)); c.App > *c.lastApp {
			err = errKeyRetired
		}
		return retiredKey, c, err
	}
	c, err := k.verifyForAudience(identifier, isAudience)
	return k, c, err
}

// checkRetiredKey returns an exception if the call has a user token from a retired secret, unless
// monitoredApp is one that its user had submitted by then.
func (c *call) checkRetiredKey(monitoredApp *hadoop.AppID) error {
	if c.lastApp == nil || c.Kind != hadoop.UserTokenKind {
		return nil
	}
	appID, _ := c.key.resolveAppID(monitoredApp) // 0, which no app has, on error
	return c.ReadCommittedState(func(state *fsm.State) error {
		if app := state.App(appID); app == nil || app.User != c.Holder.Name || appID > *c.lastApp || !isRunningOrRecent(state, app) {
			return errKeyRetired
		}
		return nil
	})
}
