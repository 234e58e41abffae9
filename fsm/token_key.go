package fsm

import (
	"cmp"

	"github.com/bobbin-sched/bobbin/fsm/record"
)

// applyTokenKey installs key unless a secret is already set, so that issued tokens stay valid.
func (s *State) applyTokenKey(key *record.TokenKey) error {
	if len(s.TokenKey.GetSecret()) > 0 {
		return errNoChange
	}
	s.TokenKey = &record.TokenKey{Secret: key.GetSecret(), UnixMs: cmp.Or(s.TokenKey.GetUnixMs(), key.GetUnixMs())}
	return nil
}

// invalidateTokens discards the token secret, because its theft may be the reason for a restore.
func (s *State) invalidateTokens() {
	if s.TokenKey != nil {
		s.TokenKey = &record.TokenKey{UnixMs: s.TokenKey.UnixMs}
	}
}

// recordTokenUpgradeTime starts the lifetime of the tokens that were issued at Version1, without one.
func (s *State) recordTokenUpgradeTime() {
	if s.TokenKey != nil {
		s.TokenKey = s.TokenKey.CloneVT()
		s.TokenKey.UpgradedUnixMs = s.history.unixMs
	}
}
