package auth

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Certificate is a caller's verified certificate.
type Certificate struct {
	*identity.Chain
	subject string // the name of its fsm subject; empty for a server
	// hasForeignIssuer is true if the issuer names another cluster, such as the one that this cluster
	// was restored from.
	hasForeignIssuer bool
}

// NewCertificate returns chain as the cluster with the given ID sees it.
func NewCertificate(chain *identity.Chain, clusterID string) *Certificate {
	c := &Certificate{Chain: chain, hasForeignIssuer: chain.IssuerServer != "" && !raftnode.IsSameLineage(chain.IssuerCluster, clusterID)}
	switch id := chain.Identity; id.Role {
	case identity.Master:
		c.subject = fsm.MasterSubject(fsm.AppID(id.AppID()))
	case identity.Admin, identity.User, identity.Agent:
		c.subject = fsm.PrincipalSubject(id.Role == identity.Agent, id.Name)
	}
	return c
}

// Subject returns the name under which the state records the certificate, such as "user ann".
func (c *Certificate) Subject() string { return c.subject }

// ToRecord returns the command that records the certificate as legitimate.
func (c *Certificate) ToRecord() *record.RecordCertificate {
	return &record.RecordCertificate{Subject: c.subject, Certificate: &record.IssuedCertificate{Fingerprint: c.Fingerprint, Authority: c.AuthorityKeys[0]}}
}

// checkSigner returns an Unauthenticated error if the certificate's authority has been retired, or if
// a former server signed it and the cluster has no record of issuing it. c is nil for a YARN token.
func (c *Certificate) checkSigner(state *fsm.State) error {
	var problem string
	switch {
	case c == nil:
		return nil
	case c.Identity.Role == identity.Server && (state.IsServerRetired(c.Identity.Name) || slices.Contains(state.Trust().GetRevokedKeys(), c.Key)):
		return status.Errorf(codes.Unauthenticated, "%s has been removed from the cluster", c.Identity)
	// A master cannot be given another certificate, and its own ends with its container.
	case c.hasRetiredAuthority(state) && (c.Identity.Role != identity.Master || !c.isRecorded(state)):
		problem = "is from a certificate authority that has been retired"
	case c.hasTrustedSigner(state), c.isRecorded(state), c.mayPredateRecords(state):
		return nil
	default:
		problem = "was signed by a server that is no longer in the cluster, and the cluster has no record of issuing it"
	}
	subcommand := "user"
	if c.Identity.Role == identity.Agent {
		subcommand = "node"
	}
	return status.Errorf(codes.Unauthenticated, "this certificate of %s %s; an administrator can issue a new one with `bobbin %s add`", c.Identity, problem, subcommand)
}

// isLeftToConfirmation reports whether the caller's certificate may have been issued after the state
// that the cluster was restored from. No record of it could exist, so it is suspended until an
// administrator confirms its key.
func (c Caller) isLeftToConfirmation(state *fsm.State) bool {
	if c.Conn == nil || c.Presented.hasRetiredAuthority(state) {
		return false
	}
	principal := state.Principal(c.Role == identity.Agent, c.Name)
	return c.IsSuspended(state) || c.Role != identity.Master && c.Role != identity.Server && matchesPrincipal(c.Identity, principal) &&
		slices.Contains(principal.GetConfirmedKeyIds(), identity.ShortKeyID(c.Certificate()))
}

// HasLegitimateSigner reports whether the certificate would be accepted without a confirmation.
func (c *Certificate) HasLegitimateSigner(state *fsm.State) bool { return c.checkSigner(state) == nil }

// NeedsRecord reports whether the leader should record the certificate, which it has just accepted.
// A trusted issuer's signature alone never earns a record, or a forged certificate would outlast the
// issuer. A revoked issuer's certificate is accepted only if an administrator has confirmed it.
func (c *Certificate) NeedsRecord(state *fsm.State) bool {
	if c == nil || c.subject == "" || state.ClusterVersion < fsm.Version2 {
		return false
	}
	if recorded := state.FindCertificate(c.subject, c.Fingerprint); recorded != nil {
		return fsm.IsRecordStale(recorded) || state.IsRotatingAuthority() && !state.IsCertificateRecorded(c.ToRecord())
	}
	return c.IssuerKey == "" && c.Identity.Role != identity.Master || c.mayPredateRecords(state) || !c.hasTrustedSigner(state)
}

// NeedsRecordOnAnyCall is like NeedsRecord, but leaves most offline certificates to WatchLeader, so that
// an invalid request writes nothing. Those are recorded only so that a rotation waits for them.
func (c *Certificate) NeedsRecordOnAnyCall(state *fsm.State) bool {
	if !c.NeedsRecord(state) {
		return false
	}
	// Every agent calls WatchLeader, but a user's program need not.
	return c.IssuerKey != "" || c.Identity.Role != identity.Agent && len(state.Subject(c.subject).GetCertificates()) == 0
}

// NeedsReissue reports whether the certificate will stop working when the current rotation finishes.
func (c *Certificate) NeedsReissue(state *fsm.State) bool {
	return c != nil && state.IsRotatingAuthority() && !slices.Contains(c.AuthorityKeys, state.NewestAuthority()) &&
		c.Identity.Role != identity.Master && c.Identity.Role != identity.Server
}

func (c *Certificate) isRecorded(state *fsm.State) bool {
	return state.FindCertificate(c.subject, c.Fingerprint) != nil
}

// hasRetiredAuthority examines the first authority in the chain that state lists. Any before it is
// either newer than state, or a subordinate that its holder created.
func (c *Certificate) hasRetiredAuthority(state *fsm.State) bool {
	for _, key := range c.AuthorityKeys {
		for _, authority := range state.Trust().GetAuthorities() {
			if authority.Key == key {
				return authority.Retired
			}
		}
	}
	return false
}

// hasTrustedSigner reports whether a root authority or a current server signed the certificate.
func (c *Certificate) hasTrustedSigner(state *fsm.State) bool {
	switch trust := state.Trust(); {
	case c.IssuerKey == "":
		return true
	case c.IssuerServer != "":
		return !c.hasForeignIssuer && !state.IsServerRetired(c.IssuerServer)
	default:
		return !trust.GetEnforced() || slices.ContainsFunc(trust.Servers, func(keys *record.ServerKeys) bool { return keys.IssuerKey == c.IssuerKey })
	}
}

// mayPredateRecords reports whether the certificate matches one that the cluster issued at
// fsm.Version1. Once its issuer is revoked, only a subject's first certificate is given that benefit.
func (c *Certificate) mayPredateRecords(state *fsm.State) bool {
	subject, id := state.Subject(c.subject), c.Identity
	if !subject.GetPredatesRecords() || len(subject.Certificates) > 0 && !c.hasTrustedSigner(state) {
		return false
	}
	if id.Role == identity.Master {
		app := state.App(fsm.AppID(id.AppID()))
		return app != nil && Caller{Identity: id}.IsOwner(app)
	}
	return matchesPrincipal(id, state.Principal(id.Role == identity.Agent, id.Name))
}

func matchesPrincipal(id identity.Identity, principal *record.Principal) bool {
	return id.Epoch == principal.GetEpoch() && (id.Role == identity.Admin) == principal.GetAdmin() && slices.Equal(id.Groups, principal.GetGroups())
}
