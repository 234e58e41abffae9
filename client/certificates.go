package client

import (
	"context"
	"crypto/x509"

	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Enroll has the cluster issue a certificate for the user, administrator or agent id, and returns a
// complete client configuration for it. The private key is generated locally and is never sent. The
// caller must be an administrator.
func (c *Client) Enroll(ctx context.Context, id identity.Identity) (config identity.Config, err error) {
	key, keyPEM, err := identity.NewKey()
	if err != nil {
		return config, err
	}
	request := &api.EnrolRequest{Node: id.Role == identity.Agent, Name: id.Name, Admin: id.Role == identity.Admin, Groups: id.Groups}
	if request.PublicKey, err = x509.MarshalPKIXPublicKey(key.Public()); err != nil {
		return config, err
	}
	certificate, err := c.Identities.Enrol(ctx, request)
	if err != nil {
		return config, err
	}
	config.Credential = identity.Credential{CA: certificate.Ca, Cert: certificate.Chain, Key: keyPEM}
	for _, server := range c.Servers() {
		config.Servers = append(config.Servers, server.Member)
	}
	return config, nil
}

// RenewCertificate has the cluster renew the certificate that this client authenticates with, and
// returns the new chain in PEM. The certificate parameter is ignored; it lets an agent pass this
// method to its [identity.Renewer] as the renewal function.
func (c *Client) RenewCertificate(ctx context.Context, _ *x509.Certificate) (string, error) {
	certificate, err := c.Identities.Renew(ctx, &api.RenewRequest{})
	return certificate.GetChain(), err
}
