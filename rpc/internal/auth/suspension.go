package auth

import (
	"crypto/x509"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Certificate returns the caller's certificate. c.Conn must not be nil.
func (c Caller) Certificate() *x509.Certificate { return c.Conn.ConnectionState().PeerCertificates[0] }

// IsSuspended reports whether the caller's certificate was issued before the cluster was last
// restored, and has not been confirmed since.
func (c Caller) IsSuspended(state *fsm.State) bool {
	// A restore invalidates every YARN token. Servers and masters have rights only while the state
	// lists them.
	if state.RestoredUnixMs == 0 || c.Conn == nil || c.Role == identity.Server || c.Role == identity.Master {
		return false
	}
	certificate := c.Certificate()
	return identity.IssueTime(certificate).UnixMilli() <= state.RestoredUnixMs &&
		!slices.Contains(state.Principal(c.Role == identity.Agent, c.Name).GetConfirmedKeyIds(), identity.ShortKeyID(certificate))
}

// NewSuspendedError returns the error for a call with a suspended certificate. Its code is not
// Unauthenticated, which clients treat as permanent and on which an agent stops its tasks.
func (c Caller) NewSuspendedError() error {
	code, subcommand, hint := codes.PermissionDenied, "user", ""
	switch c.Role {
	case identity.Agent:
		code, subcommand = codes.Unavailable, "node"
	case identity.Admin:
		hint = "; with the cluster directory, `bobbin cluster issue --admin` creates an administrator who can"
	}
	keyID := identity.ShortKeyID(c.Certificate())
	suspended, _ := status.Newf(code, "this certificate of %s is suspended, because the cluster was restored from an earlier state; ask an administrator to run `bobbin %s confirm '%s' %s`%s",
		c.Identity, subcommand, c.Name, keyID, hint).WithDetails(&api.PendingCertificate{Name: c.Name, KeyId: keyID}) // fails only for codes.OK
	return suspended.Err()
}
