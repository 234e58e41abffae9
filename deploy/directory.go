package deploy

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
)

const (
	authorityFile = "authority.yaml"
	clientFile    = "client.yaml"
	agentsDir     = "agents"
	usersDir      = "users"
)

// A ClusterDirectory is the path of the operator's directory for one cluster. It is the only
// location of the root certificate authority's private key.
type ClusterDirectory string

// AuthorityFile returns the path of the certificate authority's certificate and key.
func (d ClusterDirectory) AuthorityFile() string { return filepath.Join(string(d), authorityFile) }

// ClientFile returns the path of the first administrator's configuration.
func (d ClusterDirectory) ClientFile() string { return filepath.Join(string(d), clientFile) }

// Dir returns the directory of a server, or of a local cluster's agent.
func (d ClusterDirectory) Dir(name string) string { return filepath.Join(string(d), name) }

// AgentFile returns the path of an agent's configuration.
func (d ClusterDirectory) AgentFile(name string) string {
	return filepath.Join(string(d), agentsDir, name+".yaml")
}

// UserFile returns the usual path of a user's configuration.
func (d ClusterDirectory) UserFile(name string) string {
	return filepath.Join(string(d), usersDir, name+".yaml")
}

// LoadAuthority returns the certificate authority's credential and the cluster's server list.
func (d ClusterDirectory) LoadAuthority() (identity.Config, error) {
	config, err := identity.Load(d.AuthorityFile())
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s contains no %s; use the directory that `bobbin cluster init` created", d, authorityFile)
	}
	return config, err
}

// IssueConfig returns a configuration with a new certificate for an agent, user or administrator.
func (d ClusterDirectory) IssueConfig(id identity.Identity) (identity.Config, error) {
	config, err := d.LoadAuthority()
	if err != nil {
		return config, err
	}
	config.Yarn = config.Yarn && id.Role == identity.Agent
	config.Credential, err = identity.Authority(config.Credential).Issue(id)
	return config, err
}

// IssueConfigFile validates id, and writes a new configuration for it to path, which must not exist.
func (d ClusterDirectory) IssueConfigFile(id identity.Identity, path string) error {
	if err := spec.CheckName(string(id.Role), id.Name); err != nil {
		return err
	}
	for _, group := range id.Groups {
		if err := spec.CheckName("group", group); err != nil {
			return err
		}
	}
	if err := configfile.CheckAbsent(path); err != nil {
		return fmt.Errorf("%w; remove it, or write to another file", err)
	}
	config, err := d.IssueConfig(id)
	if err != nil {
		return err
	}
	return configfile.Save(config, path)
}
