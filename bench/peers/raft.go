package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	raftRole    = "raft"
	raftMembers = 3
	entrySize   = 100

	warmUpCommits, timedCommits = 50, 300
	// raftTimeout limits a whole run, and therefore the lifetime of an orphaned member.
	raftTimeout = time.Minute
)

// bareRaftTrial measures the lower bound on grant latency: the median time for three processes to
// commit small entries sequentially, with bolt and fsync but no TLS, client or state machine.
var bareRaftTrial = &trial{name: "bare raft", run: func(ctx context.Context, c *comparison, _ int) ([]sample, error) {
	var addresses []string
	var sockets []*os.File
	for range raftMembers {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		socket, err := listener.File()
		if err = errors.Join(err, listener.Close()); err != nil {
			return nil, err
		}
		defer func() { _ = socket.Close() }()
		addresses, sockets = append(addresses, listener.Addr().String()), append(sockets, socket)
	}

	// The first member to exit is either the leader, with the result, or one that failed.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	type memberResult struct {
		medians []float64
		err     error
	}
	memberResults := make(chan memberResult)
	for i, socket := range sockets {
		go func() {
			cmd, err := newSelfCommand(ctx, raftRole, append([]string{filepath.Join(c.scratchDir, strconv.Itoa(i))}, addresses...)...)
			outcome := memberResult{err: err}
			if err == nil {
				cmd.ExtraFiles = []*os.File{socket}
				outcome.medians, outcome.err = runForJSON[float64](cmd)
			}
			memberResults <- outcome
		}()
	}
	first := <-memberResults
	stop()
	for range raftMembers - 1 {
		<-memberResults
	}
	if len(first.medians) == 0 {
		return nil, first.err
	}
	return []sample{newLatencySample(first.medians[0])}, first.err
}}

// serveRaft runs one Raft member. args are the path of its log and then every member's address, and
// descriptor 3 is its listening socket. If it becomes the leader, it prints the median commit
// latency.
func serveRaft(ctx context.Context, args []string) error {
	const firstExtraFile = 3
	listener, err := net.FileListener(os.NewFile(firstExtraFile, "socket"))
	if err != nil {
		return err
	}
	store, err := raftboltdb.New(raftboltdb.Options{Path: args[0], BoltOptions: &bbolt.Options{FreelistType: bbolt.FreelistMapType}})
	if err != nil {
		return err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(listener.Addr().String()), hclog.NewNullLogger()
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: tcpStreamLayer{listener}, Logger: config.Logger, MaxPool: 2, MaxRPCsInFlight: 1, Timeout: raftTimeout,
	})
	member, err := raft.NewRaft(config, noopFSM{}, store, store, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return err
	}
	// Only the first member bootstraps. It replicates the configuration to the others.
	if addresses := args[1:]; addresses[0] == listener.Addr().String() {
		var members raft.Configuration
		for _, address := range addresses {
			members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(address), Address: raft.ServerAddress(address)})
		}
		if err := member.BootstrapCluster(members).Error(); err != nil {
			return err
		}
	}
	select {
	case <-member.LeaderCh():
		return measureCommitLatency(member)
	case <-ctx.Done():
		return nil
	case <-time.After(raftTimeout):
		return fmt.Errorf("no member finished in %s", raftTimeout)
	}
}

func measureCommitLatency(leader *raft.Raft) error {
	var latencies []float64
	for range warmUpCommits + timedCommits {
		start := time.Now()
		if err := leader.Apply(make([]byte, entrySize), 0).Error(); err != nil {
			return err
		}
		latencies = append(latencies, toMilliseconds(time.Since(start)))
	}
	fmt.Println(median(latencies[warmUpCommits:]))
	return nil
}

type tcpStreamLayer struct{ net.Listener }

func (tcpStreamLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout("tcp", string(address), timeout)
}

// noopFSM is a state machine with no state. A run is too short to trigger a snapshot.
type noopFSM struct{}

func (noopFSM) Apply(*raft.Log) any                 { return nil }
func (noopFSM) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (noopFSM) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }
