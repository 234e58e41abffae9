// Package trust holds a server's own certificates, and decides which servers it accepts as peers. It
// keeps both in step with the removals and rotations in the replicated state.
//
// Package auth makes the same decision for API callers.
package trust

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// A Keeper holds a server's credential, issuer and trust bundle. It is safe for concurrent use.
type Keeper struct {
	Renewer *identity.Renewer

	name   string
	dir    string
	logger hclog.Logger
	local  atomic.Pointer[localTrust]

	node    *raftnode.Node // set when started is closed
	dial    DialFunc
	started chan struct{}

	updateMu  sync.Mutex // serializes the writers of local
	published atomic.Pointer[publishedBundle]
	changeMu  sync.Mutex
	changed   wait.Broadcast
}

// localTrust is what the server's directory holds. It is immutable.
type localTrust struct {
	issuer *identity.Authority
	chain  *identity.Chain // the server's own, with the key of issuer as IssuerKey
	// bundle accumulates every removal and rotation that the server has applied, so that they stay in
	// force while it replays its log after a restart.
	bundle identity.Bundle
}

// A DialFunc connects to a server, and returns the certificates that it presents.
type DialFunc func(context.Context, raftnode.Member) (*identity.Chain, error)

// NewKeeper returns the Keeper of the named server, whose data directory dir contains config.
func NewKeeper(name string, config identity.Config, dir string, logger hclog.Logger) (k *Keeper, err error) {
	// The first release had the root authority sign a server's certificate. Presenting the issuer's as
	// well lets the leader register it.
	if !strings.Contains(config.Cert, config.Issuer.Cert) {
		config.Cert += config.Issuer.Cert
	}
	k = &Keeper{name: name, dir: dir, logger: logger, started: make(chan struct{})}
	if k.Renewer, err = identity.NewRenewer(config.Credential, dir, logger); err != nil {
		return nil, err
	}
	config.CA = k.Renewer.Credential().CA
	local, err := newLocalTrust(config.Credential, config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("the server's certificates in %s are invalid: %w", dir, err)
	}
	k.local.Store(local)
	return k, nil
}

func newLocalTrust(credential identity.Credential, issuer *identity.Authority) (local *localTrust, err error) {
	local = &localTrust{issuer: issuer}
	if local.bundle, err = identity.ParseBundle(credential.CA); err != nil {
		return nil, err
	}
	if local.chain, err = credential.Verify(); err != nil {
		return nil, err
	}
	issuerTLS, err := identity.Credential(*issuer).TLSConfig()
	if err != nil {
		return nil, fmt.Errorf("issuer: %w", err)
	}
	local.chain.IssuerKey = identity.FingerprintKey(issuerTLS.Certificates[0].Leaf)
	return local, nil
}

// Issuer returns the intermediate authority with which this server signs certificates.
func (k *Keeper) Issuer() *identity.Authority { return k.local.Load().issuer }

// CanReissue reports whether this server's issuer is from state's newest authority.
func (k *Keeper) CanReissue(state *fsm.State) bool {
	return k.local.Load().chain.AuthorityKeys[0] == state.NewestAuthority()
}

// ListRoots returns the authorities whose certificates pass the TLS handshake. That includes retired
// ones, whose masters are still accepted, and whose other certificates then get a clear error.
func (k *Keeper) ListRoots() (roots []*x509.Certificate) {
	for _, authority := range k.local.Load().bundle.Authorities {
		roots = append(roots, authority.Certificate)
	}
	return roots
}

// Install durably replaces this server's credential and issuer with ones from the authority whose key
// is authorityKey.
func (k *Keeper) Install(credential identity.Credential, issuer *identity.Authority, authorityKey string) error {
	k.updateMu.Lock()
	defer k.updateMu.Unlock()
	offered, err := identity.ParseBundle(credential.CA)
	if err != nil {
		return err
	}
	if identity.FingerprintKey(offered.Newest()) != authorityKey {
		return fmt.Errorf("ca does not end with the authority that the cluster is rotating to, whose key is %s", authorityKey)
	}
	credential.CA = k.local.Load().bundle.Merge(identity.Bundle{Authorities: []identity.RootAuthority{{Certificate: offered.Newest()}}}).String()
	issuer.CA = credential.CA
	local, err := newLocalTrust(credential, issuer)
	if err != nil {
		return err
	}
	if _, err := credential.TLSConfig(); err != nil {
		return err
	}
	if chain := local.chain; chain.Identity.Role != identity.Server || chain.Identity.Name != k.name || chain.AuthorityKeys[0] != authorityKey ||
		chain.IssuerServer != k.name || chain.IssuerCluster != k.node.ClusterID() || !strings.HasSuffix(credential.Cert, issuer.Cert) {
		return fmt.Errorf("cert and issuer_cert are not the new authority's certificates for server %s of this cluster", k.name)
	}
	if err := serverdir.SaveCredentials(k.dir, credential, issuer); err != nil {
		return err
	}
	k.local.Store(local)
	k.notifyChanged()
	k.logger.Info("installed a certificate and an issuer from the new certificate authority")
	return k.Renewer.Use(credential)
}

// Changed returns a channel that is closed when the result of FormatBundle or CanReissue may have
// changed.
func (k *Keeper) Changed() <-chan struct{} {
	k.changeMu.Lock()
	defer k.changeMu.Unlock()
	return k.changed.Changed()
}

func (k *Keeper) notifyChanged() {
	k.changeMu.Lock()
	defer k.changeMu.Unlock()
	k.changed.Notify()
}

// A publishedBundle caches the bundle of one trust record, which every client is sent.
type publishedBundle struct {
	source *record.Trust
	bundle identity.Bundle
	text   string
}

func (k *Keeper) getPublished(state *fsm.State) *publishedBundle {
	source := state.Trust()
	if cached := k.published.Load(); cached != nil && cached.source == source {
		return cached
	}
	bundle := identity.Bundle{RevokedKeys: source.GetRevokedKeys()}
	for _, authority := range source.GetAuthorities() {
		if cert, err := x509.ParseCertificate(authority.Certificate); err == nil { // it was parsed before it was logged
			bundle.Authorities = append(bundle.Authorities, identity.RootAuthority{Certificate: cert, Retired: authority.Retired})
		}
	}
	if bundle.Authorities == nil {
		bundle.Authorities = []identity.RootAuthority{{Certificate: k.local.Load().bundle.Authorities[0].Certificate}}
	}
	published := &publishedBundle{source, bundle, bundle.String()}
	k.published.Store(published)
	return published
}

// GetBundle returns the trust bundle that state defines. The caller must not modify it.
func (k *Keeper) GetBundle(state *fsm.State) identity.Bundle { return k.getPublished(state).bundle }

// FormatBundle returns the result of GetBundle as the CA of a credential.
func (k *Keeper) FormatBundle(state *fsm.State) string { return k.getPublished(state).text }

// saveBundle merges bundle into the one in the server's directory.
func (k *Keeper) saveBundle(bundle identity.Bundle) error {
	k.updateMu.Lock()
	defer k.updateMu.Unlock()
	local, credential := *k.local.Load(), k.Renewer.Credential()
	previous := local.bundle.String()
	local.bundle = local.bundle.Merge(bundle)
	if credential.CA = local.bundle.String(); credential.CA == previous {
		return nil
	}
	k.local.Store(&local)
	return k.Renewer.Save(credential)
}
