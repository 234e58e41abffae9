package listener

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/internal/auth"
)

// A Policy decides which certificates a Mux accepts. Its answers may change at any time.
type Policy interface {
	// ListRoots returns the root authorities that a handshake verifies against.
	ListRoots() []*x509.Certificate
	// CheckPeer returns an error unless a server with the given certificate may use Raft.
	CheckPeer(context.Context, *identity.Chain) error
	// MayStayConnected reports whether an open Raft connection is still allowed.
	MayStayConnected(context.Context, *identity.Chain) bool
}

// newTLSConfig returns TLSConfig with the current root authorities.
func (m *Mux) newTLSConfig() *tls.Config {
	config := m.TLSConfig.Clone()
	config.RootCAs = identity.NewCertPool(m.policy.ListRoots())
	config.ClientCAs, config.GetConfigForClient = config.RootCAs, nil
	return config
}

func (m *Mux) newClockProbeConfig() *tls.Config {
	return identity.NewClockProbeConfig(m.TLSConfig, m.policy.ListRoots())
}

// getConfigForClient implements tls.Config.GetConfigForClient.
func (m *Mux) getConfigForClient(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if slices.Contains(hello.SupportedProtos, identity.ClockProtocol) {
		return m.newClockProbeConfig(), nil
	}
	return m.newTLSConfig(), nil
}

// answerClockProbe tells a party whose handshake has just failed the time, and logs the cause.
func (m *Mux) answerClockProbe(conn *tls.Conn) {
	if cause := identity.ExchangeClocks(conn, m.newClockProbeConfig()); cause != nil {
		m.validityLogThrottle.Do(func() { m.logger.Warn("a connection failed", "from", conn.RemoteAddr(), "error", cause) })
	}
	_ = conn.Close() // the other party may have closed it already
}

// acceptPeer passes conn to Raft if its certificate is a legitimate server's.
func (m *Mux) acceptPeer(ctx context.Context, conn *tls.Conn) error {
	chain, err := auth.DescribePeer(conn)
	if err != nil {
		return err
	}
	if chain.Identity.Role != identity.Server {
		return fmt.Errorf("%s may not use the Raft protocol", chain.Identity)
	}
	// Registering comes first, so that a revocation is seen either by the check or by CloseRevokedPeers.
	peer := &acceptedPeer{conn, m}
	m.acceptedPeers.Store(peer, chain)
	if err = m.policy.CheckPeer(ctx, chain); err == nil {
		err = m.Raft.deliver(raftnode.PeerConn{Conn: peer, Name: chain.Identity.Name, Version: getRaftVersion(conn)})
	}
	if err != nil {
		m.acceptedPeers.Delete(peer)
	}
	return err
}

// An acceptedPeer is an incoming Raft connection. It is in Mux.acceptedPeers until it is closed.
type acceptedPeer struct {
	*tls.Conn
	mux *Mux
}

func (p *acceptedPeer) Close() error {
	p.mux.acceptedPeers.Delete(p)
	return p.Conn.Close()
}

// CloseRevokedPeers closes the incoming Raft connections that the Policy no longer allows.
func (m *Mux) CloseRevokedPeers(ctx context.Context) {
	for peer, chain := range m.acceptedPeers.Range {
		if !m.policy.MayStayConnected(ctx, chain.(*identity.Chain)) {
			_ = peer.(*acceptedPeer).NetConn().Close() // a TLS close would wait for the peer to read
		}
	}
}

// DialPeer opens a Raft connection to peer, and verifies that the certificate is peer's.
func (m *Mux) DialPeer(ctx context.Context, peer raftnode.Member) (raftnode.PeerConn, error) {
	conn, _, err := m.dialPeer(ctx, peer)
	if err != nil {
		return raftnode.PeerConn{}, err
	}
	return raftnode.PeerConn{Conn: conn, Name: peer.Name, Version: getRaftVersion(conn)}, nil
}

// DescribePeer returns the certificate that peer presents. Its IssuerKey is that of peer's own issuer,
// whether or not that signed the certificate.
func (m *Mux) DescribePeer(ctx context.Context, peer raftnode.Member) (*identity.Chain, error) {
	conn, chain, err := m.dialPeer(ctx, peer)
	if err != nil {
		return nil, err
	}
	if certs := conn.ConnectionState().PeerCertificates; len(certs) > 1 {
		chain.IssuerKey = identity.FingerprintKey(certs[1])
	}
	_ = conn.Close() // nothing was written
	return chain, nil
}

func (m *Mux) dialPeer(ctx context.Context, peer raftnode.Member) (*tls.Conn, *identity.Chain, error) {
	config := m.newTLSConfig()
	config.NextProtos = listRaftProtocols()
	netConn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", peer.Address)
	if identity.IsValidityFailure(err) {
		if cause := identity.ProbeClock(ctx, m.newClockProbeConfig(), peer.Address); cause != nil {
			m.validityLogThrottle.Do(func() { m.logger.Warn("cannot connect to a server", "name", peer.Name, "error", cause) })
			err = cause
		} else {
			err = identity.AnnotateValidityFailure(err)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	conn := netConn.(*tls.Conn)
	chain, err := auth.DescribePeer(conn)
	if err == nil && (chain.Identity.Role != identity.Server || chain.Identity.Name != peer.Name) {
		err = fmt.Errorf("expected server %s at %s, but the certificate is for %s", peer.Name, peer.Address, chain.Identity)
	}
	if err == nil {
		err = m.policy.CheckPeer(ctx, chain)
	}
	if err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return conn, chain, nil
}
