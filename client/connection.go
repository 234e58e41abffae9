package client

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A serverConn is the client's connection to one server. Client.mu guards its mutable fields.
type serverConn struct {
	identity.Member
	conn           *grpc.ClientConn
	disconnect     context.CancelFunc // stops watchLeadership, which closes conn
	lastLeadership *api.Leadership    // nil while disconnected
	err            error              // why it is disconnected; nil until the first attempt ends
	credentials    *serverCredentials

	// The last clock probe. Only watchLeadership uses these.
	lastProbe   *identity.ValidityError
	lastProbeAt time.Time
}

// addServerLocked starts connecting to member and watching its leadership updates.
func (c *Client) addServerLocked(member identity.Member) error {
	credentials := c.newServerCredentials()
	conn, err := grpc.NewClient("passthrough:///"+member.Address,
		grpc.WithTransportCredentials(credentials),
		grpc.WithNoProxy(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(api.WindowBytes),
		grpc.WithStaticConnWindowSize(4*api.WindowBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(api.Codec), grpc.MaxCallRecvMsgSize(api.MaxMessageBytes)),
	)
	if err != nil {
		return fmt.Errorf("server %s: %w", member.Name, err)
	}
	ctx, cancel := context.WithCancel(c.ctx)
	server := &serverConn{Member: member, conn: conn, disconnect: cancel, credentials: credentials}
	c.servers = append(c.servers, server)
	c.goroutines.Go(func() { c.watchLeadership(ctx, server) })
	return nil
}

// watchLeadership keeps a WatchLeader stream open to server. When ctx ends it closes server.conn.
func (c *Client) watchLeadership(ctx context.Context, server *serverConn) {
	defer func() { _ = server.conn.Close() }()
	for ctx.Err() == nil {
		err := c.receiveLeadership(ctx, server)
		if identity.IsValidityFailure(err) {
			err = c.explainValidityFailure(ctx, server, err)
		}
		if status.Code(err) == codes.Unauthenticated {
			c.cancel(toClientError(err)) // revocation is permanent, so one server's rejection is conclusive
		}
		c.handleLeadershipUpdate(server, nil, err)

		// gRPC reconnects automatically. This only delays the next attempt until the state changes.
		ctx, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		server.conn.WaitForStateChange(ctx, server.conn.GetState())
		cancel()
	}
}

// receiveLeadership handles the messages of one WatchLeader stream, and returns the error that ends it.
func (c *Client) receiveLeadership(ctx context.Context, server *serverConn) error {
	stream, err := api.NewClusterClient(server.conn).WatchLeader(ctx, &api.WatchLeaderRequest{})
	if err != nil {
		return err
	}
	leadership, err := stream.Recv()
	for err == nil {
		messageCtx, cancel := context.WithCancel(ctx)
		if isReconnecting := c.followTrust(messageCtx, server, leadership); !isReconnecting {
			c.handleLeadershipUpdate(server, leadership, nil)
		}
		leadership, err = stream.Recv()
		cancel()
	}
	return err
}

// handleLeadershipUpdate records either the leadership that server reported or the error that
// ended its stream, and then recomputes the leader and the membership.
func (c *Client) handleLeadershipUpdate(server *serverConn, leadership *api.Leadership, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	server.lastLeadership, server.err = leadership, err
	c.everConnected = c.everConnected || leadership != nil
	if c.selectLeaderLocked(); c.leader != nil {
		c.everHadLeader = true
		c.updateMembershipLocked(c.leader.server.lastLeadership.Members, true)
	} else {
		c.updateMembershipLocked(leadership.GetMembers(), false)
	}
	c.stateChanged.Notify()
}
