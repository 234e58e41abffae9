package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// serverCallTimeout bounds the retries of a call to one specific server.
const serverCallTimeout = 10 * time.Second

// StartRotation replaces the certificate authority in d with a new one, and gives every server a
// certificate and an issuer from it. The cluster accepts both authorities until FinishRotation. If it
// is interrupted, calling it again continues with the same new authority.
func (d ClusterDirectory) StartRotation(ctx context.Context, c *client.Client) (*api.Rotation, error) {
	rotation, err := c.Authorities.GetRotation(ctx, &api.GetRotationRequest{})
	if err != nil {
		return nil, err
	}
	config, isAhead, err := d.loadCurrentAuthority(rotation.Ca)
	if err != nil {
		return nil, err
	}
	if !rotation.InProgress && !isAhead {
		config.CA = rotation.Ca
		successor, err := identity.Authority(config.Credential).NewSuccessor()
		if err != nil {
			return nil, err
		}
		// The key is saved before the cluster depends on it. What it signs is valid from now on,
		// because the old authority has signed it.
		config.Credential = identity.Credential(successor)
		if err := config.Save(d.AuthorityFile()); err != nil {
			return nil, err
		}
	}
	if rotation, err = c.Authorities.StartRotation(ctx, &api.StartRotationRequest{Ca: config.CA, CrossSigned: config.Cert}); err != nil {
		return nil, err
	}
	var failures error
	for _, server := range c.Servers() {
		if slices.Contains(rotation.PendingServers, server.Name) {
			failures = errors.Join(failures, installIssuer(ctx, identity.Authority(config.Credential), rotation.ClusterId, server))
		}
	}
	rotation, err = c.Authorities.GetRotation(ctx, &api.GetRotationRequest{})
	if failures != nil {
		return nil, fmt.Errorf("%w\nThe cluster works as before. Start or remove that server, and run this command again", failures)
	}
	return rotation, err
}

func installIssuer(ctx context.Context, authority identity.Authority, clusterID string, server client.Server) error {
	credential, issuer, err := authority.IssueServer(clusterID, server.Member)
	if err != nil {
		return err
	}
	request := &api.InstallIssuerRequest{Ca: credential.CA, Cert: credential.Cert, Key: credential.Key, IssuerCert: issuer.Cert, IssuerKey: issuer.Key}
	// A follower may not have applied the start yet, and this client reconnects when it gets a new certificate.
	var lastErr error
	if wait.Poll(ctx, 50*time.Millisecond, serverCallTimeout, func(ctx context.Context) error {
		_, lastErr = server.Authorities.InstallIssuer(ctx, request)
		return lastErr
	}) != nil {
		return fmt.Errorf("server %s did not take its new certificate: %s", server.Name, status.Convert(lastErr).Message())
	}
	return nil
}

// FinishRotation retires the old certificate authority. Unless force is set, it fails while a user or
// node still depends on that authority.
func (d ClusterDirectory) FinishRotation(ctx context.Context, c *client.Client, force bool) (*api.Rotation, error) {
	rotation, err := c.Authorities.GetRotation(ctx, &api.GetRotationRequest{})
	if err != nil {
		return nil, err
	}
	config, isAhead, err := d.loadCurrentAuthority(rotation.Ca)
	if err != nil {
		return nil, err
	}
	if bundle, _ := identity.ParseBundle(config.CA); !rotation.InProgress && (isAhead || len(bundle.ListActive()) == 1) {
		return nil, errors.New("no rotation is in progress; start one with `bobbin cluster rotate start`")
	}
	if rotation, err = c.Authorities.FinishRotation(ctx, &api.FinishRotationRequest{Force: force}); err != nil {
		return nil, err
	}
	// Without this, a cluster that is restored with d's authority would accept the old one again.
	config.CA = rotation.Ca
	return rotation, config.Save(d.AuthorityFile())
}

// loadCurrentAuthority loads the certificate authority in d, which must be the newest one in the
// cluster's bundle clusterCA, or else a successor that the cluster has not been told of: isAhead.
func (d ClusterDirectory) loadCurrentAuthority(clusterCA string) (config identity.Config, isAhead bool, err error) {
	if config, err = d.LoadAuthority(); err != nil {
		return config, false, err
	}
	local, localErr := identity.ParseBundle(config.CA)
	cluster, clusterErr := identity.ParseBundle(clusterCA)
	switch err := errors.Join(localErr, clusterErr); {
	case err != nil:
		return config, false, err
	case local.Contains(cluster.Newest()):
		return config, !local.Newest().Equal(cluster.Newest()), nil
	case cluster.Contains(local.Newest()):
		return config, false, fmt.Errorf("the certificate authority in %s has been replaced; use the directory in which `bobbin cluster rotate start` was run", d)
	}
	return config, false, fmt.Errorf("the certificate authority in %s belongs to another cluster", d)
}
