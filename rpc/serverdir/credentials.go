package serverdir

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// SaveCredentials replaces the credential and the issuer in dir's configuration.
func SaveCredentials(dir string, credential identity.Credential, issuer *identity.Authority) error {
	config, _, err := LoadConfig(dir)
	if err != nil {
		return err
	}
	config.Credential, config.Issuer = credential, issuer
	return config.Save(filepath.Join(dir, configFile))
}

// TrustInitialMembers makes the cluster that bootstrap founds trust the servers of configs. A restored
// state also takes their authorities in place of its own.
func TrustInitialMembers(bootstrap *BootstrapConfig, configs []identity.Config) error {
	for _, config := range configs {
		chain, err := config.Verify()
		if err != nil {
			return err
		}
		bootstrap.ServerKeys = append(bootstrap.ServerKeys, ToServerKeys(chain))
	}
	bundle, err := identity.ParseBundle(configs[0].CA)
	if err != nil || bootstrap.State == nil {
		return err
	}
	authorities := ToAuthorities(bundle)
	for _, authority := range authorities {
		authority.Retired = authority.Retired || slices.ContainsFunc(bootstrap.State.Trust().GetAuthorities(), func(saved *record.Authority) bool {
			return saved.Key == authority.Key && saved.Retired
		})
	}
	if authorities[len(authorities)-1].Retired {
		return errors.New("the certificate authority was retired before the backup; use the directory in which `bobbin cluster rotate start` was run")
	}
	bootstrap.State.SetRestoredTrust(authorities, bootstrap.ServerKeys)
	return nil
}

// ToServerKeys converts a server's certificate to the form that the replicated state stores.
func ToServerKeys(chain *identity.Chain) *record.ServerKeys {
	return &record.ServerKeys{Server: chain.Identity.Name, Key: chain.Key, IssuerKey: chain.IssuerKey}
}

// ToAuthorities converts bundle's authorities to the form that the replicated state stores.
func ToAuthorities(bundle identity.Bundle) (authorities []*record.Authority) {
	for _, authority := range bundle.Authorities {
		authorities = append(authorities, &record.Authority{Certificate: authority.Raw, Key: identity.FingerprintKey(authority.Certificate), Retired: authority.Retired})
	}
	return authorities
}
