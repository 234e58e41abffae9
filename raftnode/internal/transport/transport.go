// Package transport carries Raft's RPCs between servers. It wraps raft.NetworkTransport, and holds
// the workarounds for that type's known defects.
//
// Every connection starts with a handshake, so Raft receives no RPC from a server that belongs to
// another cluster, was removed, or has lost its data. Each follower also holds a keepalive
// connection to the leader, which prevents needless elections under load and detects a crash at
// once. Keepalives and heartbeats affect only liveness: they commit nothing, and no read relies on
// a leader lease.
package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
)

// maxIdleConns is the size of the connection pool for each peer.
const maxIdleConns = 4

// A Peer is another server.
type Peer struct{ Name, Address string }

// ClusterView gives the transport the local server's current view of leadership and membership.
type ClusterView interface {
	// IsLeaderOf reports whether this server is the leader in term, and peer is a member.
	IsLeaderOf(term uint64, peer Peer) bool
	// IsRemoved reports whether the named server has been removed from the cluster.
	IsRemoved(name string) bool
	// FindPeer returns the member at address. Its Name is empty if there is none.
	FindPeer(address string) Peer
	// GetKeepaliveTerm returns the term in which this server is leading, or 0, and whether the
	// named follower is a member. It must not allocate.
	GetKeepaliveTerm(follower string) (term uint64, isMember bool)
}

// Config holds the dependencies of a Transport.
type Config struct {
	// Name and Identity are those of the local server.
	Name     string
	Identity logstore.Identity
	// Store records the instance ID of each peer.
	Store   *logstore.Store
	Cluster ClusterView
	// LeaderTimeout is how long a follower waits for a message from the leader. The keepalive and
	// retry intervals are derived from it.
	LeaderTimeout time.Duration
	// Listener must return an AuthenticatedConn from Accept.
	Listener net.Listener
	// Dial connects to a peer, and verifies that its certificate has the peer's name.
	Dial func(context.Context, Peer) (net.Conn, error)
	// ComputeDigest returns the local replica's response to FetchDigest.
	ComputeDigest func(ctx context.Context, seq uint64) (Digest, error)
	// Fail stops the local server. It is called when a peer finds that this server has lost its data.
	Fail func(error)
	// Logger must limit the rate of repeated messages.
	Logger hclog.Logger
}

// A Transport is a raft.Transport.
type Transport struct {
	*raft.NetworkTransport
	ctx      context.Context
	config   Config
	verifier *peerVerifier
	rpcs     chan raft.RPC

	leaderCommitIndex atomic.Uint64 // the highest LeaderCommitIndex received
	latestTransferID  atomic.Uint64 // counts the InstallSnapshot requests received

	mu         sync.Mutex
	appendAcks map[Peer]appendAck
	// failedTerms has the term of the latest AppendEntries request to each peer, if that request failed.
	failedTerms map[Peer]uint64
}

// An appendAck records the last AppendEntries request sent to a peer, if the peer accepted it.
type appendAck struct {
	sentAt     time.Time
	matchIndex uint64
}

// Raft enables pre-vote and calls Close only if the transport has these methods. Embedding the
// raft.Transport interface instead of the concrete type would lose them.
var _ interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
} = (*Transport)(nil)

// New starts a transport, whose goroutines and connections end with ctx.
func New(ctx context.Context, config Config) *Transport {
	t := &Transport{
		ctx:         ctx,
		config:      config,
		verifier:    newPeerVerifier(config),
		rpcs:        make(chan raft.RPC),
		appendAcks:  map[Peer]appendAck{},
		failedTerms: map[Peer]uint64{},
	}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  newStreamLayer(t),
		Logger:  hclog.NewNullLogger(), // it would log only that peers closed their connections
		MaxPool: maxIdleConns,
		// Pipelining can block replication to a follower permanently (raft#612).
		MaxRPCsInFlight:         1,
		Timeout:                 5 * time.Second,
		MsgpackUseNewTimeFormat: true,
	})
	go t.forwardRPCs()
	return t
}

// SetHeartbeatHandler does nothing, which disables the fast path for heartbeats. That path changes
// the term and role concurrently with Raft's main loop (raft#695).
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// Consumer returns the RPCs received from peers, merged with those that are injected locally.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

func (t *Transport) forwardRPCs() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch request := rpc.Command.(type) {
			case *raft.InstallSnapshotRequest:
				go t.receiveSnapshot(rpc, request.Size, t.latestTransferID.Add(1))
				continue
			case *raft.AppendEntriesRequest:
				if request.LeaderCommitIndex > t.leaderCommitIndex.Load() {
					t.leaderCommitIndex.Store(request.LeaderCommitIndex)
				}
			}
			t.deliverRPC(rpc)
		case <-t.ctx.Done():
			return
		}
	}
}

// LeaderCommitIndex returns the highest commit index that a leader has sent to this server, or 0.
// Heartbeats carry none.
func (t *Transport) LeaderCommitIndex() uint64 { return t.leaderCommitIndex.Load() }

func (t *Transport) deliverRPC(rpc raft.RPC) {
	select {
	case t.rpcs <- rpc:
	case <-t.ctx.Done():
	}
}

// retryOnStaleConn repeats call while it fails on a pooled connection to a peer that has since
// restarted. Raft does not retry a vote request, so the election would otherwise time out.
func retryOnStaleConn(call func() error) (err error) {
	for range maxIdleConns + 1 {
		if err = call(); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
			break
		}
	}
	return err
}

// RequestVote implements raft.Transport, with retries on stale connections.
func (t *Transport) RequestVote(id raft.ServerID, address raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return retryOnStaleConn(func() error { return t.NetworkTransport.RequestVote(id, address, request, response) })
}

// RequestPreVote implements raft.WithPreVote, with retries on stale connections.
func (t *Transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return retryOnStaleConn(func() error { return t.NetworkTransport.RequestPreVote(id, address, request, response) })
}

// AppendEntries implements raft.Transport. It retries for as long as this server is the peer's
// leader. If it returned the error, Raft would back off exponentially, and a peer that restarted
// could not contribute to a commit for up to ten seconds.
func (t *Transport) AppendEntries(id raft.ServerID, address raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	peer := Peer{string(id), string(address)}
	if request.PrevLogEntry == 0 && len(request.Entries) == 0 {
		return t.appendOnce(peer, request, response) // a heartbeat
	}
	for {
		sentAt := time.Now()
		err := t.appendOnce(peer, request, response)
		t.mu.Lock()
		if delete(t.appendAcks, peer); err == nil && response.Success {
			t.appendAcks[peer] = appendAck{sentAt, request.PrevLogEntry + uint64(len(request.Entries))}
		}
		t.mu.Unlock()
		if err == nil || !t.config.Cluster.IsLeaderOf(request.Term, peer) {
			return err
		}
		_ = wait.Sleep(t.ctx, t.getKeepaliveInterval())
	}
}

// appendOnce sends request to peer, and records the outcome for HasFailed.
func (t *Transport) appendOnce(peer Peer, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	err := retryOnStaleConn(func() error {
		return t.NetworkTransport.AppendEntries(raft.ServerID(peer.Name), raft.ServerAddress(peer.Address), request, response)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.failedTerms, peer); err != nil {
		t.failedTerms[peer] = request.Term
	}
	return err
}

// HasFailed reports whether the latest AppendEntries request to peer was sent in term, and failed.
func (t *Transport) HasFailed(peer Peer, term uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failedTerms[peer] == term
}

// GetProgress returns the last log index that peer has acknowledged, and whether the acknowledged
// request was sent after since. Heartbeats do not count, because a follower whose replication is
// blocked still responds to them.
func (t *Transport) GetProgress(peer Peer, since time.Time) (matchIndex uint64, isResponsive bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ack := t.appendAcks[peer]
	return ack.matchIndex, ack.sentAt.After(since)
}
