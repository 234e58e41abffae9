package transport

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// An AuthenticatedConn is an incoming connection from a server whose certificate has been verified.
type AuthenticatedConn interface {
	net.Conn
	// PeerName returns the server name in the certificate.
	PeerName() string
}

// A streamLayer is a raft.StreamLayer that performs the handshake on every connection. Its Close
// also closes the open connections, which raft.NetworkTransport does not do.
type streamLayer struct {
	net.Listener
	transport *Transport
	ctx       context.Context
	cancel    context.CancelFunc
}

func newStreamLayer(t *Transport) *streamLayer {
	ctx, cancel := context.WithCancel(t.ctx)
	return &streamLayer{Listener: t.config.Listener, transport: t, ctx: ctx, cancel: cancel}
}

// Dial requires the server at address to be the member that is configured there. Raft itself does
// not check which server responds.
func (s *streamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.transport.verifier.dialRaft(ctx, s.transport.config.Cluster.FindPeer(string(address)))
	if err != nil {
		return nil, err
	}
	return s.trackConn(conn), nil
}

// Accept defers the handshake to the connection's first Read, so that a slow peer does not block
// the accept loop.
func (s *streamLayer) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peerConn := conn.(AuthenticatedConn)
	return s.trackConn(&lazyHandshakeConn{conn, sync.OnceValue(func() error {
		request, err := s.transport.verifier.acceptHandshake(peerConn)
		// The other kinds return only with an error, so Raft never reads from their connections.
		switch {
		case err != nil, request.Kind == kindRaft:
			return err
		case request.Kind == kindDigest:
			return s.transport.serveDigest(peerConn)
		}
		return s.transport.sendKeepalives(peerConn)
	})}), nil
}

func (s *streamLayer) Close() error {
	s.cancel()
	return s.Listener.Close()
}

func (s *streamLayer) trackConn(conn net.Conn) net.Conn {
	return trackedConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}
}

// A trackedConn is closed automatically when its streamLayer is closed.
type trackedConn struct {
	net.Conn
	cancelAutoClose func() bool
}

func (c trackedConn) Close() error {
	c.cancelAutoClose()
	return c.Conn.Close()
}

// A lazyHandshakeConn completes the handshake before its first Read.
type lazyHandshakeConn struct {
	net.Conn
	handshakeOnce func() error
}

func (c *lazyHandshakeConn) Read(p []byte) (int, error) {
	if err := c.handshakeOnce(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
