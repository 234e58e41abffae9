package service

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// A pendingCertificate is a suspended certificate that has been presented to this server.
type pendingCertificate struct {
	identity.Identity
	keyID     string
	issueTime time.Time
	address   string
	presented *auth.Certificate
}

// inferMinEpoch returns the lowest epoch of their name that certificates do not prove to be revoked. A
// higher epoch implies a revocation that state lacks, unless state has a record of its certificate: an
// earlier restore raises the epoch too.
func inferMinEpoch(state *fsm.State, certificates ...pendingCertificate) (minEpoch uint64) {
	for _, certificate := range certificates {
		if state.FindCertificate(certificate.presented.Subject(), certificate.presented.Fingerprint) == nil {
			minEpoch = max(minEpoch, certificate.Epoch)
		}
	}
	return minEpoch
}

// A principalName identifies a user, a node or a fleet.
type principalName struct {
	isNode bool
	name   string
}

// pendingCertificates records the suspended certificates that callers present. The replicated state
// cannot list them, because it lacks those that were issued after it was saved. Only the cluster's own
// certificates pass the TLS handshake, which bounds the number of entries.
type pendingCertificates struct {
	logger hclog.Logger

	mu      sync.Mutex
	entries map[principalName]map[string]pendingCertificate // by name, and then by key ID
}

// add records the certificate of caller, and returns its entry.
func (p *pendingCertificates) add(caller auth.Caller) pendingCertificate {
	certificate, name := caller.Certificate(), principalName{caller.Role == identity.Agent, caller.Name}
	entry := pendingCertificate{caller.Identity, identity.ShortKeyID(certificate), identity.IssueTime(certificate), caller.Conn.RemoteAddr().String(), caller.Presented}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries[name] == nil {
		p.entries[name] = map[string]pendingCertificate{}
	}
	if _, isKnown := p.entries[name][entry.keyID]; !isKnown {
		p.logger.Info("a suspended certificate was presented", "subject", caller.String(), "key", entry.keyID, "address", entry.address)
	}
	p.entries[name][entry.keyID] = entry
	return entry
}

// listNames returns the names of the nodes, or of the users, in order and starting at firstName.
func (p *pendingCertificates) listNames(isNode bool, firstName string) (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.entries {
		if key.isNode == isNode && key.name >= firstName {
			names = append(names, key.name)
		}
	}
	slices.Sort(names)
	return names
}

// listCertificates returns the certificates of name, highest epoch first. It includes those that have
// since been confirmed or revoked.
func (p *pendingCertificates) listCertificates(name principalName) []pendingCertificate {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.entries[name]), func(a, b pendingCertificate) int {
		return cmp.Or(cmp.Compare(b.Epoch, a.Epoch), cmp.Compare(a.keyID, b.keyID))
	})
}
