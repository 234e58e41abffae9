package localcluster

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// ReplaceServer removes the server name, running or not, from the cluster and deletes its directory. It
// then adds and starts a new server, and returns its name once it is a voter. It must not be called
// concurrently with other methods.
func (c *Cluster) ReplaceServer(ctx context.Context, name string) (string, error) {
	if _, err := c.Client.Cluster.RemoveServer(ctx, &api.RemoveServerRequest{Name: name}); err != nil {
		return "", err
	}
	c.Process(name).Kill()
	c.relayNetwork.removeServer(name)
	if err := os.RemoveAll(c.Dir(name)); err != nil {
		return "", err
	}
	lastNumber, _ := strconv.Atoi(strings.TrimPrefix(c.Servers[len(c.Servers)-1], serverPrefix))
	c.Servers = slices.DeleteFunc(slices.Clone(c.Servers), func(server string) bool { return server == name })

	listener, err := listenOnFreePort()
	if err != nil {
		return "", err
	}
	server := identity.Member{Name: serverPrefix + strconv.Itoa(lastNumber+1), Address: listener.Addr().String()}
	if err := errors.Join(listener.Close(), c.AddServer(ctx, c.Client, server)); err != nil {
		return "", err
	}
	c.Servers = append(c.Servers, server.Name)
	if err := c.Start(server.Name); err != nil {
		return "", err
	}
	if err := c.waitUntil(ctx, []string{server.Name}, func(ctx context.Context) error { return deploy.WaitUntilVoter(ctx, c.Client, server.Name) }); err != nil {
		return "", err
	}
	if c.Config.Servers, err = deploy.ListMembers(ctx, c.Client); err != nil {
		return "", err
	}
	c.Config.Credential = c.Client.Credential()
	return server.Name, c.Config.Save(c.ClientFile())
}

// saveServers records a changed server list, for when the cluster is resumed.
func (c *Cluster) saveServers(servers []identity.Member) {
	// If this fails, the next launch reports the server that it cannot start.
	_ = identity.SaveServers(localConfigFile(c.ClusterDirectory), servers)
}

// saveCredential records the administrator's changed certificates, for when the cluster is resumed.
func (c *Cluster) saveCredential(credential identity.Credential) error {
	_ = identity.SaveCredential(c.ClientFile(), credential) // it is absent until the cluster is ready
	return identity.SaveCredential(localConfigFile(c.ClusterDirectory), credential)
}

// isRemovedServer reports whether name is a server that is no longer a member of the cluster.
func (c *Cluster) isRemovedServer(name string) bool {
	return slices.Contains(c.Servers, name) && !slices.ContainsFunc(c.Client.Servers(), func(s client.Server) bool { return s.Name == name })
}
