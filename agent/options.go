package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bobbin-sched/bobbin/agent/supervisor"
	"github.com/bobbin-sched/bobbin/agent/yarn"
	"github.com/bobbin-sched/bobbin/fsm/resource"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

// Options configure an agent. Start from DefaultOptions.
type Options struct {
	// Config is the path of a configuration file that contains an agent certificate.
	Config string
	// Dir is the agent's data directory.
	Dir string
	// Name is the node's name. It defaults to the name in the certificate or, if that ends in a
	// wildcard, to the host name.
	Name   string
	Rack   string
	Labels map[string]string
	// Address is the IP address or host name at which other nodes' tasks reach this node. It defaults
	// to the local address from which the agent reaches the servers.
	Address string
	// Resources overrides or adds to the detected cpu and memory, as in "memory=8GiB,gpu=1".
	Resources string
	// Dev runs tasks as the current user with the current PATH, and stops them when the agent
	// exits.
	Dev bool

	// A root agent runs a task as its submitter if that account's UID is at least MinUID, and
	// otherwise as FallbackUser. If FallbackUser is empty, such a task fails to start.
	MinUID       uint32
	FallbackUser string
	// PrivateGroups gives each submitter who runs as FallbackUser a separate group ID.
	PrivateGroups bool

	// StopGrace is the time between SIGTERM and SIGKILL.
	StopGrace time.Duration
	// MaxProcesses limits the number of processes and threads in each task.
	MaxProcesses int64
	// These limit the disk usage in bytes of, respectively, task output, cached files, the
	// directories of finished tasks, and the unpacked archives of one task.
	MaxOutput, MaxCache, MaxFinished, MaxUnpacked int64

	// MinFreeDisk is the free space in bytes below which the node is unhealthy, or 0 for the default.
	MinFreeDisk  int64
	HealthScript HealthScript

	Yarn yarn.Options

	// Metrics is the listen address for metrics and health checks. Empty disables them.
	Metrics string
	Version string
	Log     hclog.Logger

	watchdog supervisor.Watchdog // only tests change its timeouts
}

// DefaultOptions returns Options with every default set. The caller must set Config and Dir.
func DefaultOptions() Options {
	return Options{
		MinUID:        1000,
		FallbackUser:  "nobody",
		PrivateGroups: true,
		StopGrace:     5 * time.Second,
		MaxProcesses:  4096,
		MaxOutput:     10 << 30,
		MaxCache:      1 << 30,
		MaxFinished:   1 << 30,
		MaxUnpacked:   1 << 30,
		Log:           hclog.NewNullLogger(),
	}
}

func (o Options) validate() error {
	switch {
	case o.Config == "":
		return errors.New("an agent needs --config, with the file that `bobbin cluster init` wrote for it")
	case o.Dir == "":
		return errors.New("an agent needs --dir, a dedicated directory for tasks and their output")
	case o.MinUID == 0:
		return errors.New("--min-uid must be at least 1, since a task never runs as root")
	case o.StopGrace < 0:
		return errors.New("--stop-grace cannot be negative")
	case o.MaxProcesses < 2 || o.MaxProcesses > 1<<22:
		return errors.New("--max-processes must be between 2 and 4194304")
	case o.MaxOutput < 1<<20:
		return errors.New("--max-output must be at least 1MiB")
	}
	if err := (&spec.NodeNetwork{Address: o.Address}).Check(); err != nil && o.Address != "" {
		return fmt.Errorf("--address: %w", err)
	}
	_, err := o.overrideResources(resource.Vector{})
	return err
}

// buildNodeSpec returns the node's description, except for the fields that newRunner sets.
func (o Options) buildNodeSpec(config identity.Config) (*spec.Node, error) {
	principal, err := config.Identity()
	if err != nil {
		return nil, err
	}
	if principal.Role != identity.Agent {
		return nil, fmt.Errorf("the certificate in %s belongs to %s; an agent needs one with the agent role", o.Config, principal)
	}
	name := cmp.Or(o.Name, principal.Name)
	if o.Name == "" && strings.HasSuffix(name, "*") {
		if name, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	if !principal.MayRunNode(name) {
		return nil, fmt.Errorf("the certificate in %s belongs to %s, and does not cover a node named %q; see --name", o.Config, principal, name)
	}
	node := &spec.Node{Name: name, Rack: o.Rack, Labels: o.Labels}
	return node, node.Check()
}
