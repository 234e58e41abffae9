package localcluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// SetUpgraded selects Options.Binary, or otherwise Options.OldBinary, for later starts of the named
// process.
func (c *Cluster) SetUpgraded(name string, isUpgraded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isUpgraded[name] = isUpgraded
}

// IsUpgraded returns the last value given to SetUpgraded for name, or false.
func (c *Cluster) IsUpgraded(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isUpgraded[name]
}

func (c *Cluster) selectBinaryLocked(name string) string {
	if c.options.OldBinary == "" || c.isUpgraded[name] {
		return c.options.Binary
	}
	return c.options.OldBinary
}

// RunOldBinary runs Options.OldBinary as the cluster's administrator, and returns its standard output.
func (c *Cluster) RunOldBinary(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.options.OldBinary, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), client.ConfigEnv+"="+c.ClientFile()), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), nil
}

// initWithOldBinary runs the old release's `cluster init`, so that every file has that release's format.
func (c *Cluster) initWithOldBinary(ctx context.Context, servers []identity.Member) error {
	args := []string{"cluster", "init", "--dir", string(c.ClusterDirectory)}
	for _, server := range servers {
		args = append(args, "--server", server.Name+"="+server.Address)
	}
	for _, name := range c.Agents {
		args = append(args, "--agent", name)
	}
	if _, err := c.RunOldBinary(ctx, args...); err != nil {
		return err
	}
	if err := os.Rename(c.ClientFile(), localConfigFile(c.ClusterDirectory)); err != nil {
		return fmt.Errorf("%s did not create a cluster, so it is not a bobbin executable: %w", c.options.OldBinary, err)
	}
	return nil
}
