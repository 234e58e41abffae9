package fsm

import (
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// Trust returns the cluster's authorities and server keys. The result is immutable, and may be nil.
func (s *State) Trust() *record.Trust { return s.trust }

// editTrust replaces the trust record with a copy, and returns that.
func (s *State) editTrust() *record.Trust {
	if s.trust = s.trust.CloneVT(); s.trust == nil {
		s.trust = &record.Trust{}
	}
	s.changes.Revoked = true
	return s.trust
}

// NewestAuthority returns the key of the authority that signs new certificates, or "" if the cluster
// has never been rotated or restored.
func (s *State) NewestAuthority() string {
	if authorities := s.trust.GetAuthorities(); len(authorities) > 0 {
		return authorities[len(authorities)-1].Key
	}
	return ""
}

// IsRotatingAuthority reports whether the newest authority's predecessor is still accepted.
func (s *State) IsRotatingAuthority() bool {
	authorities := s.trust.GetAuthorities()
	return len(authorities) > 1 && !authorities[len(authorities)-2].Retired
}

// HasServerKeys reports whether keys have been registered.
func (s *State) HasServerKeys(keys *record.ServerKeys) bool {
	return slices.ContainsFunc(s.trust.GetServers(), keys.EqualVT)
}

// applyRegisterServerKeys keeps a server's earlier keys, which stay valid until their authority is
// retired or the server is removed.
func (s *State) applyRegisterServerKeys(command *record.RegisterServerKeys) error {
	added := slices.DeleteFunc(command.CloneVT().GetServers(), func(keys *record.ServerKeys) bool {
		return s.HasServerKeys(keys) || s.IsServerRetired(keys.Server)
	})
	if len(added) == 0 && (s.trust.GetEnforced() || !command.GetComplete()) {
		return errNoChange
	}
	trust := s.editTrust()
	trust.Servers, trust.Enforced = append(trust.Servers, added...), trust.Enforced || command.Complete
	return nil
}

func (s *State) applySetAuthorities(command *record.SetAuthorities) error {
	if slices.EqualFunc(command.GetAuthorities(), s.trust.GetAuthorities(), (*record.Authority).EqualVT) {
		return errNoChange
	}
	s.editTrust().Authorities = command.CloneVT().GetAuthorities()
	event := &spec.Event{Kind: spec.Event_KIND_CLUSTER_ROTATION, Detail: "finished"}
	if s.IsRotatingAuthority() {
		event.Detail = "started"
	}
	s.recordCallerEvent(event)
	return nil
}

// revokeServerKeys revokes the keys of each server for which isRemoved is true, and with them every
// issuer that was never registered.
func (s *State) revokeServerKeys(isRemoved func(server string) bool) {
	trust := s.editTrust()
	trust.Enforced = true
	trust.Servers = slices.DeleteFunc(trust.Servers, func(keys *record.ServerKeys) bool {
		if isRemoved(keys.Server) {
			trust.RevokedKeys = append(trust.RevokedKeys, keys.Key, keys.IssuerKey)
		}
		return isRemoved(keys.Server)
	})
}

// retireTokenSecret makes the next token come from a new secret. The current one is kept for as long
// as an app that has not ended may depend on it.
func (s *State) retireTokenSecret() {
	trust := s.editTrust()
	if secret := s.TokenKey.GetSecret(); len(secret) > 0 {
		trust.RetiredSecrets = append(trust.RetiredSecrets, &record.RetiredSecret{Secret: secret, LastApp: uint64(s.lastIDs.app)})
		s.invalidateTokens()
	}
	oldestApp := s.lastIDs.app
	for app := range s.Apps() {
		if !app.State.Ended() {
			oldestApp = min(oldestApp, app.ID)
		}
	}
	trust.RetiredSecrets = slices.DeleteFunc(trust.RetiredSecrets, func(secret *record.RetiredSecret) bool { return AppID(secret.LastApp) < oldestApp })
}

// RevokeServersExcept revokes the keys of every server but survivor, which is empty for a restore from
// a backup. It is not a logged command: call it once, before PrepareForRestore.
func (s *State) RevokeServersExcept(survivor string) {
	s.addVersion1Subjects()
	s.revokeServerKeys(func(server string) bool { return server != survivor })
	s.trust.RetiredSecrets = nil
}

// SetRestoredTrust installs the authorities and servers of the new cluster that will start from s. It is
// not a logged command.
func (s *State) SetRestoredTrust(authorities []*record.Authority, servers []*record.ServerKeys) {
	trust := s.editTrust()
	trust.Authorities, trust.Servers = authorities, servers
}

func (c *checker) checkTrust() {
	for _, keys := range c.trust.GetServers() {
		if c.IsServerRetired(keys.Server) {
			c.failf("server %s: its keys are registered, but it has been removed", keys.Server)
		}
	}
}
