// Package auth authenticates and authorizes API callers. It extracts the caller's identity from the
// TLS connection, and checks the caller's role, revocation status and access to apps.
//
// Authorization is default-deny: a method that is missing from allowedRoles cannot be called.
package auth

import (
	"context"
	"crypto/tls"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/scheduler/admission"
)

// A Caller is the authenticated client of an RPC.
type Caller struct {
	identity.Identity
	Conn      *tls.Conn    // nil if the caller authenticated with a YARN token instead of a certificate
	Presented *Certificate // nil if Conn is
}

// AuthType implements credentials.AuthInfo.
func (Caller) AuthType() string { return "tls" }

// NewContext returns a context that carries caller, for a call that did not arrive through gRPC.
func NewContext(ctx context.Context, caller Caller) context.Context {
	return peer.NewContext(ctx, &peer.Peer{AuthInfo: caller})
}

// FromContext returns the caller of the RPC that ctx belongs to. If there is none it returns the
// zero Caller, which has no role.
func FromContext(ctx context.Context) Caller {
	if p, ok := peer.FromContext(ctx); ok {
		caller, _ := p.AuthInfo.(Caller)
		return caller
	}
	return Caller{}
}

// ToUser converts the caller to the form that queue access lists are checked against.
func (c Caller) ToUser() admission.User {
	return admission.User{Name: c.Name, Groups: c.Groups, Admin: c.Role == identity.Admin}
}

// Denyf returns a PermissionDenied error that reads "CALLER may not ACTION". format and args
// describe the action.
func (c Caller) Denyf(format string, args ...any) error {
	return status.Errorf(codes.PermissionDenied, "%s may not %s", c.Identity, fmt.Sprintf(format, args...))
}

// CheckNotRevoked returns an Unauthenticated error if the caller's certificate has been revoked.
func (c Caller) CheckNotRevoked(state *fsm.State) error {
	if err := c.Presented.checkSigner(state); err != nil && !c.isLeftToConfirmation(state) {
		return err
	}
	subcommand := "user"
	switch c.Role {
	case identity.Server, identity.Master:
		return nil // these certificates confer rights only while the state lists the server or master
	case identity.Agent:
		subcommand = "node"
	}
	if c.Epoch >= state.Principal(c.Role == identity.Agent, c.Name).GetEpoch() {
		return nil
	}
	return status.Errorf(codes.Unauthenticated, "this certificate of %s has been revoked; an administrator can issue a new one with `bobbin %s add`", c.Identity, subcommand)
}
