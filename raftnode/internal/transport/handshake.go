package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// A handshake is the first message in each direction of a connection. Its size is fixed, so reading
// it consumes no byte of the Raft stream that follows. The field order and sizes are the wire format.
type handshake struct {
	Status                handshakeStatus // in a response, the result of verifying the request
	Kind                  connectionKind  // in a request, what the connection will carry
	ClusterID, InstanceID [32]byte
}

// A connectionKind selects the protocol that follows the handshake. Its values are part of the wire format.
type connectionKind uint8

const (
	kindRaft connectionKind = iota
	kindKeepalive
	kindDigest
)

// A handshakeStatus is the result of verifying a peer. Its values are part of the wire format.
type handshakeStatus uint8

const (
	statusAccepted handshakeStatus = iota
	statusWrongCluster
	statusRemoved
	statusInstanceChanged
	// statusRemovedByRecovery is for a removed server that has another cluster ID, as every former
	// member has after a recovery. A version 1 server ignores it, because of the differing IDs.
	statusRemovedByRecovery
)

// A RemovedError is one peer's report that a server is no longer a member. It never advises deleting
// the server's log, which has writes that the reporter lacks if the reporter was recovered.
type RemovedError struct {
	Server, Reporter string
	// IsByRecovery is false if the cause is unknown: version 1 reports a recovery like any removal.
	IsByRecovery bool
}

func (e *RemovedError) Error() string {
	cause := "according to %[2]s. If that was by `bobbin cluster remove`, no action is needed. If it was by `bobbin cluster recover`, keep"
	if e.IsByRecovery {
		cause = "by `bobbin cluster recover` on %[2]s. Keep"
	}
	return fmt.Sprintf("%[1]s has been removed from its cluster, "+cause+" the data directory of %[1]s, which may have acknowledged writes "+
		"that %[2]s lacks. To continue from the recovered state, stop %[1]s and leave it stopped. To undo the recovery instead, stop %[2]s "+
		"and any server added since, start a majority of the original servers, and replace the recovered one", e.Server, e.Reporter)
}

// toError explains why verifier rejected the named server, or returns nil for statusAccepted.
func (s handshakeStatus) toError(name, verifier string) error {
	switch s {
	case statusAccepted:
		return nil
	case statusRemoved, statusRemovedByRecovery:
		return &RemovedError{Server: name, Reporter: verifier, IsByRecovery: s == statusRemovedByRecovery}
	case statusInstanceChanged:
		return fmt.Errorf("%s previously ran from another data directory and has lost the votes stored there, so it must not rejoin; %s",
			name, logstore.ReplaceAdvice)
	}
	return fmt.Errorf("%s belongs to another cluster", name)
}

// A peerVerifier rejects three kinds of server that have a valid certificate but must not take part
// in Raft:
//
//   - a member of another cluster with the same certificate authority;
//   - a server that has been removed;
//   - a member that restarted from a copy of its initial, empty data directory. It has lost its
//     votes and log entries, so it could cause a committed entry to be lost.
//
// To detect the last kind, it pins the instance ID from each peer's first handshake.
type peerVerifier struct {
	config Config
	local  handshake // the local server's IDs
}

func newPeerVerifier(config Config) *peerVerifier {
	v := &peerVerifier{config: config}
	copy(v.local.ClusterID[:], config.Identity.ClusterID)
	copy(v.local.InstanceID[:], config.Identity.InstanceID)
	return v
}

// ClusterID returns the cluster ID that the local server sends in its handshakes.
func (t *Transport) ClusterID() string {
	return strings.TrimRight(string(t.verifier.local.ClusterID[:]), "\x00")
}

// ExchangeHandshakes connects to peer only so that each server verifies and pins the other.
func (t *Transport) ExchangeHandshakes(ctx context.Context, peer Peer) error {
	conn, err := t.verifier.dialRaft(ctx, peer)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (v *peerVerifier) verifyPeer(name string, remote handshake) (handshakeStatus, error) {
	switch isSameCluster, isRemoved := remote.ClusterID == v.local.ClusterID, v.config.Cluster.IsRemoved(name); {
	case isRemoved && isSameCluster:
		return statusRemoved, nil
	case isRemoved:
		return statusRemovedByRecovery, nil
	case !isSameCluster:
		return statusWrongCluster, nil
	}
	pinnedID, err := v.config.Store.PinPeerInstance(name, remote.InstanceID[:])
	if err != nil || slices.Equal(pinnedID, remote.InstanceID[:]) {
		return statusAccepted, err
	}
	return statusInstanceChanged, nil
}

// dialRaft opens a connection for Raft RPCs.
func (v *peerVerifier) dialRaft(ctx context.Context, peer Peer) (net.Conn, error) {
	return v.dialWithHandshake(ctx, peer, v.local)
}

// dialKeepalive opens a connection on which peer sends keepalives.
func (v *peerVerifier) dialKeepalive(ctx context.Context, peer Peer) (net.Conn, error) {
	request := v.local
	request.Kind = kindKeepalive
	return v.dialWithHandshake(ctx, peer, request)
}

// dialDigest opens a connection for one FetchDigest call.
func (v *peerVerifier) dialDigest(ctx context.Context, peer Peer) (net.Conn, error) {
	request := v.local
	request.Kind = kindDigest
	return v.dialWithHandshake(ctx, peer, request)
}

// dialWithHandshake connects to peer and performs the client side of the handshake. It stops the
// local server if peer passes verification and finds that the local instance ID has changed.
func (v *peerVerifier) dialWithHandshake(ctx context.Context, peer Peer, request handshake) (_ net.Conn, err error) {
	conn, err := v.config.Dial(ctx, peer)
	if err != nil {
		return nil, err
	}
	cancelAutoClose := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if cancelAutoClose(); err != nil {
			_ = conn.Close()
		}
	}()
	var response handshake
	if err := errors.Join(binary.Write(conn, binary.BigEndian, request), binary.Read(conn, binary.BigEndian, &response)); err != nil {
		return nil, err
	}
	rejection := response.Status.toError(v.config.Name, peer.Name)
	if response.Status == statusRemovedByRecovery { // peer has a new cluster ID, so it would fail verification
		v.config.Logger.Error("another server has been recovered without this one", "error", rejection)
		return nil, rejection
	}
	status, err := v.verifyPeer(peer.Name, response)
	if err != nil || status != statusAccepted {
		return nil, errors.Join(err, status.toError(peer.Name, v.config.Name))
	}
	if response.Status == statusInstanceChanged {
		v.config.Fail(rejection)
	}
	if rejection != nil {
		return nil, rejection
	}
	return conn, nil
}

// acceptHandshake performs the server side of the handshake, and returns the peer's request. It
// returns an error if the peer is rejected.
func (v *peerVerifier) acceptHandshake(conn AuthenticatedConn) (request handshake, err error) {
	if err := binary.Read(conn, binary.BigEndian, &request); err != nil {
		return request, err
	}
	response := v.local
	if response.Status, err = v.verifyPeer(conn.PeerName(), request); err != nil {
		return request, err
	}
	rejection := response.Status.toError(conn.PeerName(), v.config.Name)
	if response.Status == statusRemovedByRecovery {
		v.config.Logger.Error("a server that the recovery removed is running", "error", rejection)
	}
	return request, errors.Join(binary.Write(conn, binary.BigEndian, response), rejection)
}
