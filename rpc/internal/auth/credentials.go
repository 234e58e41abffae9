package auth

import (
	"crypto/tls"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// DescribePeer describes the peer's certificate. The handshake must have completed and verified it.
func DescribePeer(conn *tls.Conn) (*identity.Chain, error) {
	return identity.DescribeChain(conn.ConnectionState().VerifiedChains[0])
}

// ServerCredentials are gRPC transport credentials for connections whose TLS handshake the listener
// has already completed. They only attach the Caller to the connection.
type ServerCredentials struct {
	credentials.TransportCredentials // nil; a server calls only the two methods below
	ClusterID                        string
}

// ServerHandshake returns conn, which must be a *tls.Conn, and its Caller.
func (s ServerCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	tlsConn := conn.(*tls.Conn)
	chain, err := DescribePeer(tlsConn)
	if err != nil {
		return nil, nil, err
	}
	return conn, Caller{Identity: chain.Identity, Conn: tlsConn, Presented: NewCertificate(chain, s.ClusterID)}, nil
}

// Info implements credentials.TransportCredentials.
func (ServerCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "tls"}
}
