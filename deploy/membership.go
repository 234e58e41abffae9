package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// AddServer adds server to the running cluster as a non-voter, and writes its data directory under
// d. It becomes a voter once it has started and caught up.
func (d ClusterDirectory) AddServer(ctx context.Context, c *client.Client, server identity.Member) error {
	if _, err := c.ListMembers(ctx); err != nil { // the client has the current bundle once it knows the leader
		return err
	}
	authority, _, err := d.loadCurrentAuthority(c.Credential().CA)
	if err != nil {
		return err
	}
	if err := errors.Join(validateServer(server), configfile.CheckAbsent(d.Dir(server.Name))); err != nil {
		return err
	}
	added, err := c.Cluster.AddServer(ctx, &api.Member{Name: server.Name, Address: server.Address})
	if err != nil {
		return err
	}
	if authority.Servers, err = ListMembers(ctx, c); err == nil {
		err = d.writeServerDirs(authority, []identity.Member{server}, serverdir.BootstrapConfig{ClusterID: added.Cluster})
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%w; %s was added but its directory was not written, so add it again", err, server.Name), os.RemoveAll(d.Dir(server.Name)))
	}
	// InferServers reads both lists. The client file is optional, and may not be the caller's.
	_ = identity.SaveServers(d.ClientFile(), authority.Servers)
	return authority.Save(d.AuthorityFile())
}

// ListMembers returns the names and addresses of the cluster's current servers.
func ListMembers(ctx context.Context, c *client.Client) (servers []identity.Member, _ error) {
	members, err := c.ListMembers(ctx)
	for _, member := range members {
		servers = append(servers, identity.Member{Name: member.Name, Address: member.Address})
	}
	return servers, err
}

// WaitUntilVoter waits until the added server name has become a voter.
func WaitUntilVoter(ctx context.Context, c *client.Client, name string) error {
	return wait.Poll(ctx, 10*time.Millisecond, wait.Forever, func(ctx context.Context) error {
		members, err := c.ListMembers(ctx)
		if err == nil && !slices.ContainsFunc(members, func(m *api.Member) bool { return m.Name == name && !m.Joining }) {
			err = fmt.Errorf("%s is not a voter yet", name)
		}
		return err
	})
}
