// Package localcluster runs a cluster of real bobbin processes on this machine's loopback
// interface, for `bobbin dev`, `bobbin drill`, `bobbin bench` and tests. It can kill, freeze,
// isolate, slow down, upgrade and replace them.
//
// No process or task outlives the launching process, even if that is killed with SIGKILL. The
// cluster's ClientFile exists only while the cluster is ready.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/bobbin-sched/bobbin/client"
	"github.com/bobbin-sched/bobbin/deploy"
	"github.com/bobbin-sched/bobbin/fsm/quantity"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/api"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	// DefaultAgentResources is the capacity of an Agent whose Resources is empty.
	DefaultAgentResources = "cpu=4,memory=8GiB"

	serverCount  = 3
	serverPrefix = "server-"
	agentPrefix  = "agent-"
)

// Options configure a local cluster.
type Options struct {
	// Binary is the path of the bobbin executable.
	Binary string
	// OldBinary, if set, is the path of an earlier release. It creates the cluster, and runs each
	// process until SetUpgraded.
	OldBinary string
	// Dir is the cluster's directory. A cluster that is already there is resumed. If Dir is empty,
	// a temporary directory is used, and deleted when the cluster stops.
	Dir string
	// Agents are named agent-1, agent-2 and so on.
	Agents []Agent
	// Queues, if not nil, replaces the cluster's queue configuration.
	Queues *spec.Config
	// Env is added to the environment that the processes inherit.
	Env []string
	// Flags are passed to every server and agent.
	Flags []string
	// Metrics gives every process a metrics port, and writes a Prometheus configuration that
	// scrapes them.
	Metrics bool
	// Yarn enables the YARN protocol.
	Yarn bool
	// Relayed routes the traffic between servers through TCP relays in this process. Isolate and
	// StallNextTransfer require it.
	Relayed bool
	// WriteDelays enables SetWriteDelay.
	WriteDelays bool
}

// An Agent describes one of a local cluster's nodes.
type Agent struct {
	Resources string // empty means DefaultAgentResources
	Rack      string
	Labels    map[string]string
}

// A Cluster is a running local cluster. It is safe for concurrent use until Stop.
type Cluster struct {
	deploy.ClusterDirectory
	// Config and Client have the administrator's credential.
	Config identity.Config
	Client *client.Client
	// The names of the processes.
	Servers, Agents []string

	options      Options
	lock         *os.File
	cleanup      *cleanupProcess
	relayNetwork *relayNetwork
	stopOnce     func() error

	mu               sync.Mutex
	processes        map[string]*Process // the most recently started process of each name
	metricsAddresses map[string]string   // by process name
	isUpgraded       map[string]bool     // by process name
}

// Launch starts a local cluster, and returns once it can run tasks. From then until Stop, the
// administrator's configuration is in ClientFile.
func Launch(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{
		options: options, relayNetwork: newRelayNetwork(),
		processes: map[string]*Process{}, metricsAddresses: map[string]string{}, isUpgraded: map[string]bool{},
	}
	c.stopOnce = sync.OnceValue(c.shutDown)
	for i := range serverCount {
		c.Servers = append(c.Servers, serverPrefix+strconv.Itoa(i+1))
	}
	for i, agent := range options.Agents {
		c.Agents = append(c.Agents, agentPrefix+strconv.Itoa(i+1))
		if err := agent.validate(c.Agents[i]); err != nil {
			return nil, err
		}
	}
	if err := c.launch(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) launch(ctx context.Context) error {
	if err := c.lockDirectory(ctx); err != nil {
		return err
	}
	if err := c.prepareDirectory(ctx); err != nil {
		return err
	}
	// Start the client and the agents after the servers, so that they rarely wait for a reconnect
	// backoff.
	if err := c.Start(c.Servers...); err != nil {
		return err
	}
	var err error
	if c.Client, err = client.Dial(c.Config, client.Options{CallTimeout: readyTimeout, OnServers: c.saveServers, SaveCredential: c.saveCredential}); err != nil {
		return err
	}
	if err := c.waitUntil(ctx, c.Servers, c.checkServersReady); err != nil {
		return err
	}
	if err := c.Start(c.Agents...); err != nil {
		return err
	}
	if err := c.applyQueues(ctx); err != nil {
		return fmt.Errorf("applying the queues: %w", err)
	}
	if err := c.WaitUntilReady(ctx); err != nil {
		return err
	}
	if err := c.waitUntil(ctx, c.Names(), c.checkStaleNodesExpired); err != nil {
		return err
	}
	return c.Config.Save(c.ClientFile())
}

func (c *Cluster) applyQueues(ctx context.Context) error {
	if c.options.Queues == nil {
		return nil
	}
	current, err := c.Client.Queues.GetConfig(ctx, &api.GetConfigRequest{})
	if err == nil {
		_, err = c.Client.Queues.Apply(ctx, &api.VersionedConfig{Config: c.options.Queues, Version: current.Version})
	}
	return err
}

// Names returns the names of the servers, and then of the agents.
func (c *Cluster) Names() []string { return slices.Concat(c.Servers, c.Agents) }

// Process returns the most recently started process of the named server or agent.
func (c *Cluster) Process(name string) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.processes[name]
}

// Start starts each of the named processes that is not running. It does not wait for them;
// WaitUntilReady does.
func (c *Cluster) Start(names ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		if p := c.processes[name]; p != nil && p.IsRunning() {
			continue
		}
		args := []string{"server", "--dir", c.Dir(name)}
		if c.options.WriteDelays {
			args = append(args, "--write-delay-file="+c.writeDelayFile(name))
		}
		if i := slices.Index(c.Agents, name); i >= 0 {
			args = append([]string{"agent", "--dev", "--config", c.AgentFile(name), "--dir", c.Dir(name)}, c.options.Agents[i].toFlags()...)
		} else if !slices.Contains(c.Servers, name) {
			return fmt.Errorf("the cluster has no process named %q", name)
		} else if c.options.Relayed {
			routes, err := c.relayNetwork.buildRouteFlags(name, c.Config.Servers)
			if err != nil {
				return err
			}
			args = append(args, routes...)
		}
		args = append(args, c.buildYarnFlags(name)...)
		commonFlags, err := c.buildCommonFlagsLocked(name)
		if err != nil {
			return err
		}
		p, err := startProcess(c.ClusterDirectory, name, newCommand(c.selectBinaryLocked(name), c.options.Env, append(args, commonFlags...)...), c.cleanup)
		if err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		c.processes[name] = p
		if err := c.relayNetwork.trackProcess(p); err != nil {
			return err
		}
	}
	return nil
}

// buildYarnFlags gives each agent a distinct loopback address where possible, because YARN masters
// identify nodes by host. Only Linux routes all of 127.0.0.0/8.
func (c *Cluster) buildYarnFlags(name string) []string {
	switch i := slices.Index(c.Agents, name); {
	case !c.options.Yarn:
		return nil
	case i >= 0 && runtime.GOOS == "linux":
		return []string{"--yarn", fmt.Sprintf("--yarn-address=127.0.0.%d:", i+1)}
	}
	return []string{"--yarn"}
}

// FindLeader returns the process of the current leader, and waits for an election if there is none.
func (c *Cluster) FindLeader(ctx context.Context) (*Process, error) {
	status, err := c.Client.Cluster.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return nil, err
	}
	return c.Process(status.Leader), nil
}

// ReadLog returns the whole log of the named process, across restarts.
func (c *Cluster) ReadLog(name string) (string, error) {
	text, err := os.ReadFile(logFile(c.ClusterDirectory, name))
	return string(text), err
}

// Stop terminates every process and task. It is idempotent.
func (c *Cluster) Stop() error { return c.stopOnce() }

// shutDown reverses launch, which may have failed partway.
func (c *Cluster) shutDown() (err error) {
	if c.Client != nil {
		c.Client.Close()
		err = removeClientFile(c.ClusterDirectory)
	}
	// Stop the agents first, so that a master that runs as a task never sees the servers disappear.
	for _, names := range [][]string{c.Agents, c.Servers} {
		var group errgroup.Group
		for _, name := range names {
			if p := c.Process(name); p != nil {
				group.Go(p.Terminate)
			}
		}
		err = errors.Join(err, group.Wait())
	}
	c.relayNetwork.close()
	if c.cleanup != nil {
		err = errors.Join(err, c.cleanup.runAndWait())
	} else if c.options.Dir == "" {
		err = errors.Join(err, os.RemoveAll(string(c.ClusterDirectory)))
	}
	if c.lock != nil {
		err = errors.Join(err, c.lock.Close())
	}
	return err
}

func (a Agent) resourcesOrDefault() string {
	if a.Resources == "" {
		return DefaultAgentResources
	}
	return a.Resources
}

func (a Agent) validate(name string) error {
	capacity, err := quantity.ParseVector(resource.Vector{}, a.resourcesOrDefault())
	if err != nil {
		return fmt.Errorf("an agent's resources: %w", err)
	}
	return (&spec.Node{Name: name, Rack: a.Rack, Labels: a.Labels, Capacity: spec.NewResources(capacity)}).Check()
}

func (a Agent) toFlags() []string {
	flags := []string{"--resources=" + a.resourcesOrDefault(), "--rack=" + a.Rack}
	for _, name := range slices.Sorted(maps.Keys(a.Labels)) {
		flags = append(flags, "--label="+name+"="+a.Labels[name])
	}
	return flags
}
