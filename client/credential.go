package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	// reissueSpread multiplies the leader's rejoin window to give the period over which connected
	// clients replace their certificates, each of which costs a signature and three handshakes.
	reissueSpread = 30
	// reissueRetryInterval is the delay after a failure to obtain or save a certificate.
	reissueRetryInterval = 5 * time.Second
)

// A tlsState holds a credential and what is derived from it. It is immutable.
type tlsState struct {
	credential identity.Credential
	bundle     identity.Bundle
	config     *tls.Config
}

func newTLSState(credential identity.Credential, renewer *identity.Renewer) (state *tlsState, err error) {
	state = &tlsState{credential: credential}
	if state.bundle, err = identity.ParseBundle(credential.CA); err != nil {
		return nil, err
	}
	if state.config, err = credential.TLSConfig(); err != nil {
		return nil, err
	}
	if renewer != nil {
		renewer.ConfigureTLS(state.config)
	}
	state.config.VerifyConnection = func(connection tls.ConnectionState) error {
		chain, err := identity.DescribeChain(connection.VerifiedChains[0])
		if err != nil {
			return err
		}
		return state.bundle.CheckServer(chain)
	}
	return state, nil
}

// serverCredentials are the gRPC transport credentials for one server. Each handshake uses the
// client's current credential.
type serverCredentials struct {
	credentials.TransportCredentials
	client   *Client
	lastConn atomic.Pointer[net.Conn]
}

func (c *Client) newServerCredentials() *serverCredentials {
	return &serverCredentials{TransportCredentials: credentials.NewTLS(c.tls.Load().config), client: c}
}

// ClientHandshake implements credentials.TransportCredentials.
func (s *serverCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s.lastConn.Store(&conn)
	return credentials.NewTLS(s.client.tls.Load().config).ClientHandshake(ctx, authority, conn)
}

// Clone implements credentials.TransportCredentials.
func (s *serverCredentials) Clone() credentials.TransportCredentials { return s }

// Credential returns the credential that the client's new connections use.
func (c *Client) Credential() identity.Credential {
	if c.options.Renewer != nil {
		return c.options.Renewer.Credential()
	}
	return c.tls.Load().credential
}

// followTrust applies the trust bundle in a message from server, and replaces the client's certificate
// if the message asks for that. ctx must end when the message is superseded.
//
// It reports whether the client is reconnecting. Only a client that has made no call yet waits for a
// new certificate, so that a short-lived command does not exit without one.
func (c *Client) followTrust(ctx context.Context, server *serverConn, leadership *api.Leadership) (isReconnecting bool) {
	if leadership.Ca != "" {
		c.updateBundle(leadership.Ca)
	}
	if !leadership.Reissue || c.options.SaveCredential == nil {
		return false
	}
	c.mu.Lock()
	hadLeader := c.everHadLeader
	c.mu.Unlock()
	delay := rand.N(time.Duration(leadership.RejoinMs)*time.Millisecond*reissueSpread + 1)
	if !hadLeader {
		if c.reissueCertificate(ctx, server) == nil {
			return true
		}
		delay = reissueRetryInterval
	}
	c.goroutines.Go(func() {
		for wait.Sleep(ctx, delay) == nil && c.reissueCertificate(ctx, server) != nil {
			delay = reissueRetryInterval
		}
	})
	return false
}

func (c *Client) updateBundle(ca string) {
	c.credentialMu.Lock()
	defer c.credentialMu.Unlock()
	credential := c.Credential()
	if credential.CA == ca {
		return
	}
	credential.CA = ca
	state, err := newTLSState(credential, c.options.Renewer)
	if err != nil {
		return // the current bundle still verifies this server
	}
	c.tls.Store(state)
	if c.options.SaveCredential != nil {
		_ = c.options.SaveCredential(credential) // the next leader or connection sends the bundle again
	}
}

// reissueCertificate replaces the client's certificate with one from the cluster's new authority, and
// reconnects. It keeps the old one if the new one cannot be saved, so that the cluster continues to
// count this client as depending on the old authority.
func (c *Client) reissueCertificate(ctx context.Context, leader *serverConn) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.CallTimeout)
	defer cancel()
	certificate, err := api.NewAuthoritiesClient(leader.conn).Reissue(ctx, &api.ReissueRequest{})
	if err != nil {
		return err
	}
	c.credentialMu.Lock()
	defer c.credentialMu.Unlock()
	credential := identity.Credential{CA: certificate.Ca, Cert: certificate.Chain, Key: c.Credential().Key}
	state, err := newTLSState(credential, c.options.Renewer)
	if err != nil {
		return err
	}
	if err := c.options.SaveCredential(credential); err != nil {
		return err
	}
	c.tls.Store(state)

	// Calls and streams resume on the new connections, as they do after a failover.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.everConnected = true
	for _, server := range c.servers {
		if conn := server.credentials.lastConn.Load(); conn != nil {
			_ = (*conn).Close() // it may be closed already
		}
	}
	return nil
}

// explainValidityFailure calls probeClock, but reuses a recent answer, because gRPC repeats err.
func (c *Client) explainValidityFailure(ctx context.Context, server *serverConn, err error) error {
	const probeInterval = 5 * time.Second
	if time.Since(server.lastProbeAt) > probeInterval {
		server.lastProbe, server.lastProbeAt = c.probeClock(ctx, server.Address, err), time.Now()
	}
	return server.lastProbe
}

// probeClock finds out whether a wrong clock or an expired certificate caused err, which is from a
// handshake with the server at address.
func (c *Client) probeClock(ctx context.Context, address string, err error) *identity.ValidityError {
	state := c.tls.Load()
	return cmp.Or(identity.ProbeClock(ctx, identity.NewClockProbeConfig(state.config, state.bundle.ListActive()), address), identity.AnnotateValidityFailure(err))
}
