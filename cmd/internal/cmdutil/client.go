package cmdutil

import (
	"sync"

	"github.com/spf13/cobra"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/cmd/internal/output"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// ConfigFlag returns the value of the global --config flag, which is empty if it is not set.
func ConfigFlag(cmd *cobra.Command) string { return cmd.Flag("config").Value.String() }

// WithClient returns a RunE that connects to the configured cluster, calls run, and closes the
// client. While run executes, leader outages are reported on standard error, and changes to the
// server list are saved to the configuration file.
func WithClient(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		configPath, config, err := client.FindConfig(ConfigFlag(cmd))
		if err != nil {
			return err
		}
		config = deploy.RenewOperatorCertificate(configPath, config)
		var warnOnce sync.Once
		c, err := client.Dial(config, client.Options{
			OnServers: func(servers []identity.Member) {
				// A read-only file remains usable as long as one of the servers that it lists is.
				_ = identity.SaveServers(configPath, servers)
			},
			SaveCredential: func(credential identity.Credential) error {
				err := identity.SaveCredential(configPath, credential)
				if err != nil && credential.Cert != config.Cert {
					warnOnce.Do(func() {
						output.PrintNoticef(cmd, "the cluster is replacing its certificate authority, but your new certificate cannot be saved; "+
							"make the file and its directory writable, or ask an administrator for a new one: %v", err)
					})
				}
				return err
			},
			OnOutage: func(err error) {
				if err != nil {
					output.PrintNoticef(cmd, "waiting, because %v", err)
				} else {
					output.PrintNoticef(cmd, "the cluster has a leader again")
				}
			},
		})
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd, c, args)
	}
}
