package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/internal/wait"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	// Linux and macOS allocate ephemeral ports from 32768 up. Servers listen below that range, so
	// that a port is still free when its server restarts.
	firstPort, portCount = 10000, 20000

	// lockTimeout is how long to wait for a directory lock, which a process that was just killed
	// can hold briefly.
	lockTimeout = time.Second
)

// localConfigFile returns the path that stores the administrator's configuration between runs. Its
// presence also distinguishes a local cluster's directory from a production cluster's, which Launch
// must never start.
func localConfigFile(dir deploy.ClusterDirectory) string {
	return filepath.Join(string(dir), "local.yaml")
}

// lockDirectory creates and locks the cluster's directory, and starts its cleanup process.
func (c *Cluster) lockDirectory(ctx context.Context) (err error) {
	path := c.options.Dir
	if path == "" {
		path, err = os.MkdirTemp("", "bobbin-")
	} else {
		err = os.MkdirAll(path, configfile.DirMode)
	}
	if err != nil {
		return err
	}
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	c.ClusterDirectory = deploy.ClusterDirectory(path)
	if c.lock, err = os.Open(path); err != nil {
		return err
	}
	err = wait.Poll(ctx, pollInterval, lockTimeout, func(context.Context) error {
		return syscall.Flock(int(c.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	})
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use by a running cluster; stop that cluster, or choose another directory with --dir", path)
	} else if err != nil {
		return fmt.Errorf("locking %s: %w", path, err)
	}
	cleanup, err := startCleanupProcess(c.options, c.ClusterDirectory, c.lock)
	if err == nil {
		c.cleanup = cleanup
	}
	return err
}

// prepareDirectory loads or initializes the cluster in the directory, and issues the agents'
// configurations.
func (c *Cluster) prepareDirectory(ctx context.Context) (err error) {
	if c.Config, err = identity.Load(localConfigFile(c.ClusterDirectory)); errors.Is(err, fs.ErrNotExist) {
		c.Config, err = c.initDirectory(ctx)
	}
	if err != nil {
		return err
	}
	c.Servers = nil // servers may have been replaced since the first run
	for _, server := range c.Config.Servers {
		c.Servers = append(c.Servers, server.Name)
	}
	// A machine crash can leave a stale ClientFile.
	if err := removeClientFile(c.ClusterDirectory); err != nil {
		return err
	}
	if err := configfile.CheckAbsent(c.ClientFile()); err != nil {
		return fmt.Errorf("%w, and is not a configuration of this cluster; move or delete it", err)
	}
	if c.options.OldBinary != "" {
		return nil // it has issued the agents' configurations
	}
	for _, name := range c.Agents {
		config, err := c.IssueConfig(identity.Identity{Role: identity.Agent, Name: name})
		if err == nil {
			err = configfile.Save(config, c.AgentFile(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) initDirectory(ctx context.Context) (config identity.Config, err error) {
	clusterSpec := deploy.ClusterSpec{Admin: "admin"}
	for _, name := range c.Servers {
		listener, err := listenOnFreePort()
		if err != nil {
			return config, err
		}
		// Keep each listener open until all ports are chosen, so that they are distinct.
		defer func() { _ = listener.Close() }()
		clusterSpec.Servers = append(clusterSpec.Servers, identity.Member{Name: name, Address: listener.Addr().String()})
	}
	if c.options.OldBinary != "" {
		err = c.initWithOldBinary(ctx, clusterSpec.Servers)
	} else {
		err = c.InitWithAdminFile(clusterSpec, localConfigFile(c.ClusterDirectory))
	}
	if err != nil {
		return config, err
	}
	return identity.Load(localConfigFile(c.ClusterDirectory))
}

func listenOnFreePort() (listener net.Listener, err error) {
	for range 100 {
		if listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(firstPort+rand.N(portCount))); err == nil {
			return listener, nil
		}
	}
	return nil, fmt.Errorf("found no free port on the loopback interface: %w", err)
}

// removeClientFile removes the ClientFile of a local cluster, which signals that the cluster is
// ready. It does nothing in any other directory.
func removeClientFile(dir deploy.ClusterDirectory) error {
	if config, err := identity.Load(localConfigFile(dir)); err == nil {
		return removeIfSameCluster(config, dir.ClientFile())
	}
	return nil
}

// isSameCluster reports whether the file at path is a configuration with the same certificate
// authority as config.
func isSameCluster(config identity.Config, path string) bool {
	stored, err := identity.Load(path)
	return err == nil && stored.IsSameCluster(config.Credential)
}

// removeIfSameCluster removes the file at path if it belongs to the same cluster as config.
func removeIfSameCluster(config identity.Config, path string) error {
	if !isSameCluster(config, path) {
		return nil
	}
	return os.Remove(path)
}
