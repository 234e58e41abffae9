package client

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/api"
)

const (
	// noTimeout is a timeout for waitForLeader and retryOnLeader that does not expire.
	noTimeout = time.Duration(math.MaxInt64)
	// retryDelay is the maximum delay before a call that failed with Unavailable is retried.
	retryDelay = 100 * time.Millisecond
)

// A leaderSession is one server's leadership term, as observed by this client. Calls are canceled
// when their session ends, which is what unblocks calls to a frozen leader.
type leaderSession struct {
	server       *serverConn
	term         uint64
	start        time.Time
	rejoinWindow time.Duration // nodes spread their rejoins over this period after start
	ctx          context.Context
	cancel       context.CancelFunc
}

// selectLeaderLocked updates c.leader to the connected server that reports itself as the leader,
// unless another server reports a leader in a higher term. It ignores a higher term that has no
// leader, because a server partitioned from its peers can stay in such a term indefinitely.
func (c *Client) selectLeaderLocked() {
	var leader *serverConn
	var term uint64
	for _, server := range c.servers {
		if reported := server.lastLeadership; reported.GetLeader() != "" && reported.Term >= term {
			if reported.Term > term {
				leader, term = nil, reported.Term
			}
			if reported.Leading {
				leader = server
			}
		}
	}
	if c.leader != nil && (c.leader.server != leader || c.leader.term != term) {
		c.leader.cancel()
		c.leader = nil
	}
	if c.leader == nil && leader != nil {
		rejoinWindow := time.Duration(leader.lastLeadership.RejoinMs) * time.Millisecond
		c.leader = &leaderSession{server: leader, term: term, start: time.Now(), rejoinWindow: rejoinWindow}
		c.leader.ctx, c.leader.cancel = context.WithCancel(c.ctx)
	}
}

// waitForLeader returns the current leader session, waiting up to timeout for one. Unless timeout
// is noTimeout, it fails immediately if the initial connection to every server has failed.
func (c *Client) waitForLeader(ctx context.Context, timeout time.Duration) (*leaderSession, error) {
	var timer <-chan time.Time
	for timedOut := false; ; {
		c.mu.Lock()
		session, stateChanged := c.leader, c.stateChanged.Changed()
		connectFailed := c.hasInitialConnectFailedLocked()
		c.mu.Unlock()

		switch {
		case c.ctx.Err() != nil:
			return nil, context.Cause(c.ctx)
		case session != nil:
			return session, nil
		case timedOut, connectFailed && timeout != noTimeout:
			return nil, c.newOutageError()
		case timer == nil && timeout != noTimeout:
			timer = time.After(timeout)
		}
		select {
		case <-stateChanged:
		case <-c.ctx.Done():
		case <-timer:
			timedOut = true
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), c.newOutageError())
		}
	}
}

// hasInitialConnectFailedLocked reports whether every server's connection has failed and none has
// ever responded. The cluster is then down or misconfigured, rather than failing over.
func (c *Client) hasInitialConnectFailedLocked() bool {
	return !c.everConnected && !slices.ContainsFunc(c.servers, func(server *serverConn) bool { return server.err == nil })
}

// retryOnLeader calls attempt with the leader's connection, and again whenever it fails because
// that server has lost leadership or is unreachable. leaderTimeout limits each wait for a leader.
func (c *Client) retryOnLeader(ctx context.Context, leaderTimeout time.Duration, attempt func(context.Context, *grpc.ClientConn) error) error {
	for {
		session, err := c.waitForLeader(ctx, leaderTimeout)
		if err != nil {
			return err
		}
		attemptCtx, cancel := context.WithCancel(ctx)
		stopAfterFunc := context.AfterFunc(session.ctx, cancel)
		err = attempt(attemptCtx, session.server.conn)
		stopAfterFunc()
		cancel()
		// The server enforces the same deadline, and its error can arrive before ctx's timer fires.
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
			<-ctx.Done()
		}

		switch code := status.Code(err); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case code != codes.Unavailable && (code != codes.Canceled || session.ctx.Err() == nil):
			return toClientError(err)
		}
		// A leadership update normally follows and ends the session. retryDelay covers a failure
		// that no leader change caused.
		select {
		case <-session.ctx.Done():
		case <-ctx.Done():
		case <-time.After(retryDelay):
		}
	}
}

// leaderConn is a grpc.ClientConnInterface that routes unary calls to the current leader.
type leaderConn struct{ client *Client }

// Invoke sends every retry with the same request ID, which lets the cluster deduplicate them.
func (l leaderConn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	ctx = metadata.AppendToOutgoingContext(ctx, api.RequestIDHeader, rand.Text())
	return l.client.retryOnLeader(ctx, l.client.options.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		return conn.Invoke(ctx, method, request, response, options...)
	})
}

func (leaderConn) NewStream(_ context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Errorf(codes.Unimplemented, "%s is a streaming RPC; use the corresponding Client method, such as Attach or ServeNode, which resumes it after a failover", method)
}
