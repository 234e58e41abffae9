// Package raftnode replicates the state machine with hashicorp/raft. A Node is one server's Raft
// instance and its replica of the state. While the server is the leader, a Proposer batches requests
// and scheduling decisions into log entries.
//
// A server has at most one Proposer at a time, and it is the only source of commands. No result is
// returned to a caller until the state that it was computed from has committed. A server that cannot
// store or apply an entry stops, rather than diverge from the other replicas.
package raftnode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/raftnode/internal/logstore"
	"github.com/bobbin-sched/bobbin/raftnode/internal/transport"
)

const (
	// shutdownTimeout limits how long Close waits for Raft and the store.
	shutdownTimeout = 5 * time.Second
	// logCacheEntries is how many recent entries replication can read without going to the store.
	logCacheEntries = 64
)

var errClosed = errors.New("the server is stopping")

// Options configure a Node.
type Options struct {
	Name   string
	Dir    string // a data directory that Create has initialized
	Logger hclog.Logger
	// Listen is called after Dir has been locked. The listener must return a PeerConn from Accept.
	Listen func() (net.Listener, error)
	// Dial connects to a member, and verifies that its certificate has the member's name.
	Dial func(context.Context, Member) (PeerConn, error)
	// OnChange is called with the changes that each committed entry made. It must not block.
	OnChange func(fsm.Changes)
	// OnStep, if set, is called with the duration of each Step. It must not block.
	OnStep func(Step, time.Duration)
	// BeforeWrite, if set, is called at the start of each write to Dir. Blocking simulates a slow disk.
	BeforeWrite func()
}

// A Node is the local server's Raft instance.
type Node struct {
	*replica
	options   Options
	raft      *raft.Raft
	store     *logstore.Store
	transport *transport.Transport

	ctx     context.Context // canceled with errClosed by Close, or with a fatal error
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	// planningPausedUntil is set when a Proposer panics, and delays planning by the next one. Only
	// the current Proposer's loop accesses it.
	planningPausedUntil time.Time
	// entryAccepted is pending while the Proposer may submit an entry.
	entryAccepted wait.Signal
	// upgradeAdvice names the members that held back the cluster version at the latest probe.
	upgradeAdvice atomic.Pointer[string]

	leadershipMu      sync.Mutex
	leadership        Leadership
	leadershipChanged wait.Broadcast
}

func newRaftConfig(name string, logger hclog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(name), logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = leaderLease, leaderLease, leaderLease
	config.BatchApplyCh = true
	config.ShutdownOnRemove = false // a removed server stops with an error when its handshake is rejected
	// Entries can be large, and a full AppendEntries request must complete within the transport's timeout.
	config.MaxAppendEntries = 32
	config.SnapshotThreshold = 1 << 62 // disabled in favor of runSnapshotLoop, which also counts bytes
	config.NoLegacyTelemetry = true
	return config
}

// Open starts a node from the data in options.Dir.
func Open(options Options) (_ *Node, err error) {
	n := &Node{entryAccepted: wait.NewSignal(), options: options}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.replica = newReplica(options.Logger, options.OnChange, n.stop)
	n.serverName = options.Name
	if n.store, err = logstore.Open(options.Dir, n.stop); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.stop(err)
			_ = n.store.Close() // err takes precedence
		}
	}()
	n.store.BeforeWrite = options.BeforeWrite
	identity, err := n.store.LoadIdentity()
	if err != nil {
		return nil, err
	}
	snapshots, err := n.store.OpenSnapshots(n.logger)
	if err != nil {
		return nil, err
	}
	listener, err := options.Listen()
	if err != nil {
		return nil, err
	}
	n.transport = n.newTransport(identity, listener)
	if err := n.startRaft(snapshots); err != nil {
		_ = n.transport.Close() // err takes precedence
		return nil, err
	}
	n.refreshLeadership()
	n.workers.Go(n.observeRaft)
	n.workers.Go(n.watchLeadership)
	n.workers.Go(n.runElectionTimer)
	n.workers.Go(n.watchForLeaderCrash)
	n.workers.Go(n.watchForStaleCandidates)
	n.workers.Go(n.runHandshakeLoop)
	n.workers.Go(n.runSnapshotLoop)
	n.workers.Go(func() { n.store.RunWatchdog(n.ctx) })
	return n, nil
}

func (n *Node) startRaft(snapshots raft.SnapshotStore) (err error) {
	defer func() {
		// Raft panics on a log that it cannot read.
		if panicValue := recover(); panicValue != nil {
			err = fmt.Errorf("%v", panicValue)
		}
		if cause := context.Cause(n.ctx); cause != nil {
			err = cause
		} else if err != nil {
			err = fmt.Errorf("the log or a snapshot in %s is corrupt: %w; %s", n.options.Dir, err, logstore.ReplaceAdvice)
		}
	}()
	logCache, err := raft.NewLogCache(logCacheEntries, acceptanceNotifier{timedLogStore{n.store, n}, n.entryAccepted})
	if err != nil {
		return err
	}
	config := newRaftConfig(n.options.Name, newRateLimitedLogger(n.logger))
	n.raft, err = raft.NewRaft(config, raftFSM{n.replica}, logCache, logstore.StableStoreForRaft{Store: n.store}, snapshots, n.transport)
	return err
}

// ClusterID returns the cluster's ID, which a joining server needs in its BootstrapConfig.
func (n *Node) ClusterID() string { return n.transport.ClusterID() }

// Done returns a channel that is closed after a fatal error or a call to Close.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Close transfers leadership if this server is the leader, and stops the node. It returns the fatal
// error that had already stopped the node, if there was one.
func (n *Node) Close() error {
	if n.ctx.Err() == nil {
		if err := n.TransferLeadership(); err != nil && !errors.Is(err, ErrNotLeader) {
			n.logger.Warn("leadership transfer failed", "cause", err)
		}
	}
	n.stop(errClosed)
	shutdownResult := make(chan error, 1)
	go func() {
		_ = n.transport.Close() // first, or Shutdown would wait for RPCs to a frozen peer
		err := n.raft.Shutdown().Error()
		n.workers.Wait()
		shutdownResult <- errors.Join(err, n.store.Close())
	}()
	var err error
	select {
	case err = <-shutdownResult:
	case <-time.After(shutdownTimeout):
		err = fmt.Errorf("shutdown did not complete within %s; the disk may be hung", shutdownTimeout)
	}
	if cause := context.Cause(n.ctx); !errors.Is(cause, errClosed) {
		return cause
	}
	return err
}
