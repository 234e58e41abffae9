package deploy

import (
	"context"
	"fmt"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Enroll writes a new configuration for id to path, which must not exist. Unlike
// ClusterDirectory.IssueConfigFile it has the running cluster sign the certificate, so it needs only an
// administrator's client and not the certificate authority's key.
func Enroll(ctx context.Context, c *client.Client, id identity.Identity, path string) error {
	if err := configfile.CheckAbsent(path); err != nil {
		return fmt.Errorf("%w; remove it, or write to another file", err)
	}
	config, err := c.Enroll(ctx, id)
	if err != nil {
		return err
	}
	return configfile.Save(config, path)
}
