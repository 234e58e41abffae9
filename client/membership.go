package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// A Server addresses one specific member of the cluster. Unlike calls through a [Client], its calls
// are neither redirected to the leader nor retried.
type Server struct {
	identity.Member
	// Cluster is for the calls that any server can handle, such as Describe.
	Cluster api.ClusterClient
	// Apps fails with codes.Unavailable unless the server is the leader.
	Apps api.AppsClient
	// Authorities is for InstallIssuer.
	Authorities api.AuthoritiesClient

	client *Client
}

// Servers returns the servers that the client currently knows of. It makes no call to the cluster.
func (c *Client) Servers() []Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	servers := make([]Server, len(c.servers))
	for i, server := range c.servers {
		servers[i] = Server{server.Member, api.NewClusterClient(server.conn), api.NewAppsClient(server.conn), api.NewAuthoritiesClient(server.conn), c}
	}
	return servers
}

// WaitForIndex polls the server until it has applied the log up to index, and returns its description
// at that point. It stops at the first call that fails.
func (s Server) WaitForIndex(ctx context.Context, index uint64) (*api.ServerInfo, error) {
	for {
		info, err := s.Cluster.Describe(ctx, &api.DescribeRequest{})
		if err != nil || info.AppliedIndex >= index {
			return info, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// ListMembers fetches the cluster's current membership from the leader.
func (c *Client) ListMembers(ctx context.Context) ([]*api.Member, error) {
	var members []*api.Member
	err := c.retryOnLeader(ctx, c.options.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := api.NewClusterClient(conn).WatchLeader(ctx, &api.WatchLeaderRequest{})
		if err != nil {
			return err
		}
		leadership, err := stream.Recv()
		members = leadership.GetMembers()
		return err
	})
	return members, err
}

// updateMembershipLocked connects to the members that are not yet in c.servers. If fromLeader is
// true, members is authoritative: the client also disconnects from servers that are not in it, and
// reports any change to Options.OnServers.
func (c *Client) updateMembershipLocked(members []*api.Member, fromLeader bool) {
	oldMembers := c.listKnownMembersLocked()
	c.servers = slices.DeleteFunc(c.servers, func(server *serverConn) bool {
		removed := fromLeader && server != c.leader.server &&
			!slices.ContainsFunc(members, func(member *api.Member) bool { return member.Name == server.Name })
		if removed {
			server.disconnect()
		}
		return removed
	})
	for _, member := range members {
		known := slices.ContainsFunc(c.servers, func(server *serverConn) bool {
			return server.Name == member.Name || server.Address == member.Address
		})
		if !known && c.ctx.Err() == nil {
			// An unparsable address is ignored, because the other servers remain usable.
			_ = c.addServerLocked(identity.Member{Name: member.Name, Address: member.Address})
		}
		// The leader may be a new server that reuses the address of the one it replaced.
		for _, server := range c.servers {
			if fromLeader && server.Address == member.Address && server == c.leader.server {
				server.Name = member.Name
			}
		}
	}
	newMembers := c.listKnownMembersLocked()
	c.serversChanged = c.serversChanged || !slices.Equal(oldMembers, newMembers)
	if c.serversChanged && fromLeader && c.options.OnServers != nil {
		c.serversChanged = false
		c.options.OnServers(newMembers)
	}
}

func (c *Client) listKnownMembersLocked() (members []identity.Member) {
	for _, server := range c.servers {
		members = append(members, server.Member)
	}
	return members
}
