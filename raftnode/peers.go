package raftnode

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

const (
	handshakeTimeout = 2 * time.Second
	// responsiveWindow is how recently a peer must have accepted an append to count as responsive.
	responsiveWindow = 2 * electionTimeout
)

// A PeerConn is an authenticated connection to or from another server.
type PeerConn struct {
	net.Conn
	Name string // from the server's certificate
	// Version is the newest format version that both servers support.
	Version fsm.Version
}

// PeerName implements transport.AuthenticatedConn.
func (c PeerConn) PeerName() string { return c.Name }

func (n *Node) newTransport(identity logstore.Identity, listener net.Listener) *transport.Transport {
	return transport.New(n.ctx, transport.Config{
		Name:          n.options.Name,
		Identity:      identity,
		Store:         n.store,
		Cluster:       clusterView{n},
		LeaderTimeout: leaderTimeout,
		Listener:      listener,
		Dial: func(ctx context.Context, peer transport.Peer) (net.Conn, error) {
			return n.options.Dial(ctx, Member(peer))
		},
		ComputeDigest: n.computeDigest,
		Fail:          n.stop,
		Logger:        newRateLimitedLogger(n.logger),
	})
}

// A clusterView implements transport.ClusterView.
type clusterView struct{ node *Node }

func (v clusterView) IsLeaderOf(term uint64, peer transport.Peer) bool {
	n := v.node
	leadership := n.getLeadership()
	return n.ctx.Err() == nil && leadership.Term == term && leadership.Leader == n.options.Name &&
		slices.Contains(leadership.Members, Member(peer))
}

// IsRemoved is false for a retired server that is still in the Raft configuration, because its vote
// may be needed to commit its removal.
func (v clusterView) IsRemoved(name string) bool {
	isRetired := v.node.isRetired(name)
	leadership := v.node.getLeadership()
	return isRetired && leadership.Members != nil && !leadership.hasMember(name)
}

func (v clusterView) FindPeer(address string) transport.Peer {
	return transport.Peer(v.node.findMemberAt(address))
}

func (v clusterView) GetKeepaliveTerm(follower string) (term uint64, isMember bool) {
	leadership := v.node.getLeadership()
	if leadership.Leader == v.node.options.Name {
		term = leadership.Term
	}
	return term, leadership.hasMember(follower)
}

// isRetired reports whether the committed state has retired the named server.
func (n *Node) isRetired(name string) (isRetired bool) {
	n.ReadState(func(state *fsm.State) { isRetired = state.IsServerRetired(name) })
	return isRetired
}

// getPeerProgress returns the last log index that member has acknowledged to this leader, and
// whether it did so within responsiveWindow.
func (n *Node) getPeerProgress(member Member) (matchIndex uint64, isResponsive bool) {
	return n.transport.GetProgress(transport.Peer(member), time.Now().Add(-responsiveWindow))
}

// runHandshakeLoop exchanges handshakes with each member whose instance ID is not pinned yet.
// Followers otherwise first connect to each other during an election, which is too late to detect
// one that has lost its data. While there is no leader it contacts every member, which is how a
// removed server learns of its removal.
func (n *Node) runHandshakeLoop() {
	var detector removalDetector
	for ; n.ctx.Err() == nil; _ = wait.Sleep(n.ctx, electionTimeout) {
		leadership := n.getLeadership()
		results := n.exchangeHandshakes(slices.DeleteFunc(slices.Clone(leadership.Members), func(member Member) bool {
			return member.Name == n.options.Name || leadership.Leader != "" && n.store.HasPeerInstance(member.Name)
		}))
		if leadership.Leader != "" || n.getLeadership().Leader != "" {
			detector = removalDetector{}
		} else if err := detector.check(leadership.listVoters(), results, time.Now()); err != nil {
			n.stop(err)
		}
	}
}

// exchangeHandshakes returns the outcome of a handshake with each of peers, by name.
func (n *Node) exchangeHandshakes(peers []Member) map[string]error {
	ctx, cancel := context.WithTimeout(n.ctx, handshakeTimeout)
	defer cancel()
	results := map[string]error{}
	var mu sync.Mutex
	var handshakes sync.WaitGroup
	for _, peer := range peers {
		handshakes.Go(func() {
			err := n.transport.ExchangeHandshakes(ctx, transport.Peer(peer))
			mu.Lock()
			defer mu.Unlock()
			results[peer.Name] = err
		})
	}
	handshakes.Wait()
	return results
}
