package service

import (
	"context"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/fsm/record"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
	"github.com/bobbin-sched/bobbin/rpc/internal/ratelimit"
	"github.com/bobbin-sched/bobbin/rpc/internal/trust"
)

// A certifier signs certificates with this server's issuer. It commits a record of each one before it
// is handed out, so that the certificate stays valid when this server is removed.
type certifier struct {
	store  *stateStore
	keeper *trust.Keeper
}

// recordIssued records chain, which this server has just signed, and returns it with the trust bundle.
func (c *certifier) recordIssued(ctx context.Context, chain string) (*api.Certificate, error) {
	description, err := identity.Credential{CA: c.keeper.Issuer().CA, Cert: chain}.Verify()
	if err != nil {
		return nil, err
	}
	return c.commitRecord(ctx, auth.NewCertificate(description, c.store.node.ClusterID()), chain)
}

// renewCaller signs a new certificate for the caller's key and identity. It records the one that the
// caller presented, so the new authority counts only once the caller has connected with the result.
func (c *certifier) renewCaller(ctx context.Context) (*api.Certificate, error) {
	caller := auth.FromContext(ctx)
	current := caller.Conn.ConnectionState().PeerCertificates[0]
	chain, err := c.keeper.Issuer().Renew(current, identity.CertificateLifetime(current))
	if err != nil {
		return nil, err
	}
	return c.commitRecord(ctx, caller.Presented, chain)
}

func (c *certifier) commitRecord(ctx context.Context, certificate *auth.Certificate, chain string) (*api.Certificate, error) {
	l, err := c.store.leaders.RequireLeader()
	if err != nil {
		return nil, err
	}
	if err := l.ProposeAs(ctx, ratelimit.CallFromContext(ctx), func(speculative *raftnode.SpeculativeState) error {
		if speculative.State().ClusterVersion < fsm.Version2 {
			return nil
		}
		return executeRecord(speculative, certificate)
	}); err != nil {
		return nil, err
	}
	response := &api.Certificate{Chain: chain}
	c.store.node.ReadState(func(state *fsm.State) { response.Ca = c.keeper.FormatBundle(state) })
	return response, nil
}

// recordPresented records a certificate that the cluster did not issue at this version, or that is
// presented under a new authority for the first time. The call does not wait for the commit, and the
// caller's next call repeats one that fails.
func (c *certifier) recordPresented(ctx context.Context, caller auth.Caller) {
	l, err := c.store.leaders.RequireLeader()
	if err != nil {
		return
	}
	_ = l.Proposer.ProposeAsync(ctx, func(speculative *raftnode.SpeculativeState) error {
		if state := speculative.State(); !caller.Presented.NeedsRecord(state) || caller.CheckNotRevoked(state) != nil {
			return nil
		}
		return executeRecord(speculative, caller.Presented)
	}, func(error) {})
}

func executeRecord(speculative *raftnode.SpeculativeState, certificate *auth.Certificate) error {
	_, err := speculative.Execute(&record.Command{Op: &record.Command_RecordCertificate{RecordCertificate: certificate.ToRecord()}})
	return err
}
