// Package serverdir creates, loads and recovers the data directory of a server.
package serverdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bobbin-sched/bobbin/fsm"
	"github.com/bobbin-sched/bobbin/raftnode"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const configFile = "server.yaml"

// A BootstrapConfig describes how a new server founds or joins its cluster. The alias lets
// provisioning code avoid importing raftnode.
type BootstrapConfig = raftnode.BootstrapConfig

// WithInitialMembers returns bootstrap with servers appended to its InitialMembers.
func WithInitialMembers(bootstrap BootstrapConfig, servers []identity.Member) BootstrapConfig {
	for _, server := range servers {
		bootstrap.InitialMembers = append(bootstrap.InitialMembers, raftnode.Member(server))
	}
	return bootstrap
}

// Init creates a server's data directory. config.Servers must include the server itself.
func Init(dir string, config identity.Config, bootstrap BootstrapConfig) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := raftnode.Create(dir, bootstrap); err != nil {
		return fmt.Errorf("initializing %s: %w", dir, err)
	}
	return config.Save(filepath.Join(dir, configFile))
}

// Recover calls raftnode.Recover on a directory that Init created. prepare is called with the
// directory locked, before anything is modified.
func Recover(dir string, revocations fsm.Revocations, prepare func(members []identity.Member, lastIndex uint64) error) (identity.Member, *fsm.State, error) {
	_, self, err := LoadConfig(dir)
	if err != nil {
		return self, nil, err
	}
	state, err := raftnode.Recover(dir, raftnode.Member(self), revocations, func(raftMembers []raftnode.Member, lastIndex uint64) error {
		var members []identity.Member
		for _, member := range raftMembers {
			members = append(members, identity.Member(member))
		}
		return prepare(members, lastIndex)
	})
	return self, state, err
}

// LoadConfig returns the configuration in dir, and the server's own entry in config.Servers.
func LoadConfig(dir string) (config identity.Config, self identity.Member, err error) {
	config, err = identity.Load(filepath.Join(dir, configFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is not a server's directory, because it has no %s; create one with `bobbin cluster init` or `bobbin cluster add`", dir, configFile)
	}
	if err != nil {
		return config, self, err
	}
	id, err := config.Identity()
	if err != nil {
		return config, self, fmt.Errorf("%s is corrupt: %w; %s", filepath.Join(dir, configFile), err, repairAdvice)
	}
	i := slices.IndexFunc(config.Servers, func(m identity.Member) bool { return m.Name == id.Name })
	if id.Role != identity.Server || i < 0 || config.Issuer == nil {
		return config, self, fmt.Errorf("%s in %s is for %s; it must be for one of the servers that it lists, and contain an issuer", configFile, dir, id)
	}
	if err := verifyCertificates(config); err != nil {
		return config, self, fmt.Errorf("%s is corrupt: %w; %s", filepath.Join(dir, configFile), err, repairAdvice)
	}
	return config, config.Servers[i], nil
}
