// Package listener multiplexes a server's single TCP port among Raft, gRPC and, optionally, Hadoop
// IPC. Hadoop connections are recognized by their first byte; the other two by ALPN.
//
// A connection reaches Raft or gRPC only after a mutual TLS handshake, and reaches Raft only if its
// certificate is a server's that the Policy accepts.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/hadoop/ipc"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// The ALPN protocol names. Raft's ends in a format version, so the TLS handshake negotiates the newest
// version that both servers support.
const (
	raftProtocolPrefix = "bobbin-raft/"
	grpcProtocol       = "h2"
)

// listRaftProtocols returns the ALPN name of every supported version, in order of preference.
func listRaftProtocols() (protocols []string) {
	for version := fsm.MaxSupportedVersion; version >= fsm.Version1; version-- {
		protocols = append(protocols, fmt.Sprint(raftProtocolPrefix, version))
	}
	return protocols
}

// getRaftVersion returns the format version that conn negotiated, or 0 if it is not a Raft connection.
func getRaftVersion(conn *tls.Conn) (version fsm.Version) {
	_, _ = fmt.Sscanf(conn.ConnectionState().NegotiatedProtocol, raftProtocolPrefix+"%d", &version)
	return version
}

const (
	handshakeTimeout    = 10 * time.Second
	acceptRetryInterval = 50 * time.Millisecond
	alertLinger         = time.Second
	// validityLogInterval limits the warnings about a wrong clock or an expired certificate.
	validityLogInterval = 10 * time.Second
)

// Options configure a Mux.
type Options struct {
	Credential        identity.Credential
	Policy            Policy
	AdvertisedAddress string
	EnableHadoop      bool
	Logger            hclog.Logger
	OnReject          func() // called for each rejected connection
}

// A Mux accepts connections and routes each to the listener for its protocol.
type Mux struct {
	// TLSConfig is used for both accepting and dialing. It may be modified before Listen.
	TLSConfig *tls.Config
	// Hadoop is nil unless Options.EnableHadoop is set.
	Raft, GRPC, Hadoop *ChannelListener

	logger      hclog.Logger
	logThrottle rate.Sometimes
	onReject    func()
	tcpListener net.Listener

	policy              Policy
	acceptedPeers       sync.Map // from *acceptedPeer to *identity.Chain
	validityLogThrottle rate.Sometimes
}

// NewMux returns a Mux that is not yet listening.
func NewMux(options Options) (*Mux, error) {
	tlsConfig, err := options.Credential.TLSConfig()
	if err != nil {
		return nil, err
	}
	tlsConfig.NextProtos = append(listRaftProtocols(), grpcProtocol)
	// Small initial records reduce latency for browsers, but here they only add system calls.
	tlsConfig.DynamicRecordSizingDisabled = true
	m := &Mux{
		TLSConfig: tlsConfig, Raft: newChannelListener(options.AdvertisedAddress), GRPC: newChannelListener(options.AdvertisedAddress),
		logger: options.Logger, logThrottle: rate.Sometimes{Interval: time.Second}, onReject: options.OnReject,
		policy: options.Policy, validityLogThrottle: rate.Sometimes{Interval: validityLogInterval},
	}
	tlsConfig.GetConfigForClient = m.getConfigForClient
	if options.EnableHadoop {
		m.Hadoop = newChannelListener(options.AdvertisedAddress)
	}
	return m, nil
}

// ToBindAddress returns the address to listen on in order to be reachable at advertisedAddress. For a
// host name other than localhost that is the wildcard address, because a machine may resolve its own
// name differently from its peers: Debian maps it to 127.0.1.1.
func ToBindAddress(advertisedAddress string) string {
	host, port, _ := net.SplitHostPort(advertisedAddress) // validated when the configuration was loaded
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return advertisedAddress
	}
	return net.JoinHostPort("", port)
}

// Listen binds to address and accepts connections in the background until Close.
func (m *Mux) Listen(address string) (err error) {
	m.tcpListener, err = net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("the port of %s is in use; stop the process that is listening on it, or choose another address with --listen", address)
	}
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return fmt.Errorf("%s is not an address of this machine; move this server's directory to the machine that has it or, behind NAT, set a local address with --listen", address)
	}
	if err == nil {
		go m.acceptConnections()
	}
	return err
}

// Close stops accepting connections. Established connections stay open.
func (m *Mux) Close() {
	if m.tcpListener != nil {
		_ = m.tcpListener.Close()
	}
}

func (m *Mux) acceptConnections() {
	for {
		conn, err := m.tcpListener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			m.logThrottle.Do(func() { m.logger.Error("cannot accept connections", "error", err) })
			time.Sleep(acceptRetryInterval)
		default:
			go func() {
				if err := m.routeConnection(conn); err != nil {
					m.Reject(conn, err)
				}
			}()
		}
	}
}

// routeConnection separates Hadoop IPC from TLS, which never starts with the same byte.
func (m *Mux) routeConnection(conn net.Conn) error {
	if m.Hadoop == nil {
		return m.routeTLSConnection(tls.Server(conn, m.TLSConfig))
	}
	firstByte := make([]byte, 1)
	if err := conn.SetReadDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, firstByte); err != nil {
		return err
	}
	if err := conn.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if conn = (&peekedConn{conn, firstByte}); firstByte[0] == ipc.Magic[0] {
		return m.Hadoop.deliver(conn)
	}
	return m.routeTLSConnection(tls.Server(conn, m.TLSConfig))
}

// routeTLSConnection completes the handshake, and separates Raft from gRPC.
func (m *Mux) routeTLSConnection(conn *tls.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); identity.IsValidityFailure(err) {
		// Closing a socket with unread data resets it, and the client would miss the alert that makes it probe.
		_ = conn.SetReadDeadline(time.Now().Add(alertLinger))
		_, _ = io.Copy(io.Discard, conn.NetConn())
		return identity.AnnotateValidityFailure(err)
	} else if err != nil {
		return err
	}
	if conn.ConnectionState().NegotiatedProtocol == identity.ClockProtocol {
		m.answerClockProbe(conn)
		return nil
	}
	if getRaftVersion(conn) != 0 {
		return m.acceptPeer(ctx, conn)
	}
	if _, err := identity.FromCertificate(conn.ConnectionState().PeerCertificates[0]); err != nil {
		return err
	}
	return m.GRPC.deliver(conn)
}

// Reject closes conn and calls Options.OnReject. It logs cause at most once per second.
func (m *Mux) Reject(conn net.Conn, cause error) {
	m.onReject()
	m.logThrottle.Do(func() { m.logger.Warn("rejected a connection", "from", conn.RemoteAddr(), "error", cause) })
	_ = conn.Close()
}

// A peekedConn replays the bytes that were read to detect the connection's protocol.
type peekedConn struct {
	net.Conn
	peeked []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}
