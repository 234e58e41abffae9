package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/bobbin-sched/bobbin/internal/wait"
)

// A leader under load wakes thousands of goroutines at a time. The Go scheduler runs a goroutine
// that was blocked on the network only after all of those, but runs one that was blocked on a timer
// first. Raft sends each heartbeat only after reading the response to the previous one, so the
// followers of a busy leader would time out.
//
// The leader therefore also sends keepalives, which are driven by a timer and need no response. A
// frozen leader stops sending them immediately.

func (t *Transport) getKeepaliveInterval() time.Duration { return t.config.LeaderTimeout / 12 }

// sendKeepalives periodically writes an 8-byte keepalive to follower, until an error occurs. The
// value is the term in which this server is leading, or 0, which only tests the connection. It
// returns an error if follower is not a member, so that follower redials and the handshake tells it
// the reason.
func (t *Transport) sendKeepalives(follower AuthenticatedConn) error {
	// The loop does not allocate, so the runtime never makes it assist the garbage collector.
	ticker, buffer := time.NewTicker(t.getKeepaliveInterval()), make([]byte, 8)
	defer ticker.Stop()
	for ; t.ctx.Err() == nil; <-ticker.C {
		term, isMember := t.config.Cluster.GetKeepaliveTerm(follower.PeerName())
		if !isMember {
			return fmt.Errorf("%s is not a member", follower.PeerName())
		}
		if _, err := follower.Write(binary.BigEndian.AppendUint64(buffer[:0], term)); err != nil {
			return err
		}
	}
	return context.Cause(t.ctx)
}

// receiveKeepalives delivers each nonzero keepalive to Raft as a heartbeat from leader, until
// reading from conn fails.
func (t *Transport) receiveKeepalives(conn io.Reader, leader Peer) {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.Name), Addr: []byte(leader.Address)}
	for term := uint64(0); binary.Read(conn, binary.BigEndian, &term) == nil; {
		if term != 0 {
			t.injectRequest(&raft.AppendEntriesRequest{RPCHeader: header, Term: term})
		}
	}
}

// MonitorLeader receives keepalives from leader until it crashes or ctx ends. It reports a crash
// when an established connection has closed and a new one is refused. A refused connection alone is
// not enough: a firewall could cause it, and the follower would then depose every new leader.
func (t *Transport) MonitorLeader(ctx context.Context, leader Peer) (hasCrashed bool) {
	wasConnected := false
	for failureCount := 0; ctx.Err() == nil; failureCount++ {
		conn, err := t.verifier.dialKeepalive(ctx, leader)
		if wasConnected && errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		if err == nil {
			wasConnected = true
			cancelAutoClose := context.AfterFunc(ctx, func() { _ = conn.Close() })
			start := time.Now()
			t.receiveKeepalives(conn, leader)
			cancelAutoClose()
			_ = conn.Close()
			if time.Since(start) > t.config.LeaderTimeout {
				failureCount = -1 // the loop increments it to 0
			}
		}
		// An exiting process briefly accepts and resets connections, so the first retries have no delay.
		_ = wait.Sleep(ctx, min(time.Duration(max(failureCount-2, 0))*time.Millisecond, t.config.LeaderTimeout))
	}
	return false
}
