package listener

import (
	"context"
	"net"
)

// A ChannelListener is a net.Listener that yields the connections that a Mux routes to it.
type ChannelListener struct {
	address tcpAddress
	conns   chan net.Conn
	ctx     context.Context // canceled by Close
	cancel  context.CancelFunc
}

func newChannelListener(advertisedAddress string) *ChannelListener {
	l := &ChannelListener{address: tcpAddress(advertisedAddress), conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

// deliver blocks until Accept returns conn, or the listener is closed.
func (l *ChannelListener) deliver(conn net.Conn) error {
	select {
	case l.conns <- conn:
		return nil
	case <-l.ctx.Done():
		return net.ErrClosed
	}
}

// Accept returns the next connection, or net.ErrClosed after Close.
func (l *ChannelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close unblocks Accept. It always returns nil.
func (l *ChannelListener) Close() error { l.cancel(); return nil }

// Addr returns the server's advertised address.
func (l *ChannelListener) Addr() net.Addr { return l.address }

// A tcpAddress is a net.Addr whose host name is not resolved.
type tcpAddress string

func (tcpAddress) Network() string  { return "tcp" }
func (a tcpAddress) String() string { return string(a) }
