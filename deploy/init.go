// Package deploy provisions clusters: it creates the certificate authority, and writes the
// configuration files of servers, agents and users. It never overwrites an existing cluster, and
// every file that contains a key is readable only by its owner.
//
// Package localcluster runs a cluster on this machine, and package deploytest does so for tests. The
// container, debian, monitoring and systemd directories hold the files that are shipped.
package deploy

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-sched/bobbin/deploy/internal/configfile"
	"github.com/bobbin-sched/bobbin/fsm/spec"
	"github.com/bobbin-sched/bobbin/rpc/identity"
	"github.com/bobbin-sched/bobbin/rpc/serverdir"
)

// A ClusterSpec lists the members of a new cluster.
type ClusterSpec struct {
	Servers []identity.Member
	Agents  []string
	Admin   string // the first administrator's name
	Yarn    bool   // enables the YARN protocol on servers and agents

	// Only for a cluster that is restored from a backup: its initial state and, if existing
	// certificates are to remain valid, the original certificate authority.
	Bootstrap serverdir.BootstrapConfig
	Authority *identity.Authority
}

// ParseServer parses a server given as NAME=HOST:PORT.
func ParseServer(text string) (identity.Member, error) {
	name, address, ok := strings.Cut(text, "=")
	if !ok {
		return identity.Member{}, fmt.Errorf("server %q is not NAME=HOST:PORT, such as s1=10.0.0.1:7400", text)
	}
	return identity.Member{Name: strings.TrimSpace(name), Address: strings.TrimSpace(address)}, nil
}

// Init writes a new cluster's files into d. It overwrites nothing, and on failure it removes the
// files that it created.
func (d ClusterDirectory) Init(cluster ClusterSpec) error {
	return d.InitWithAdminFile(cluster, d.ClientFile())
}

// InitWithAdminFile is like Init, but writes the administrator's configuration to adminFile.
func (d ClusterDirectory) InitWithAdminFile(cluster ClusterSpec, adminFile string) (err error) {
	if err := cluster.validate(); err != nil {
		return err
	}
	paths := []string{d.AuthorityFile(), d.ClientFile(), filepath.Join(string(d), agentsDir)}
	for _, server := range cluster.Servers {
		paths = append(paths, d.Dir(server.Name))
	}
	if err := configfile.CheckAbsent(paths...); err != nil {
		return fmt.Errorf("%w; a new cluster needs another directory", err)
	}
	if err := os.MkdirAll(string(d), configfile.DirMode); err != nil {
		return err
	}
	// Mkdir acts as a lock: of two concurrent calls, only the one that creates this directory
	// writes files or cleans up.
	if err := os.Mkdir(filepath.Join(string(d), agentsDir), configfile.DirMode); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			for _, path := range paths {
				err = errors.Join(err, os.RemoveAll(path))
			}
		}
	}()
	return d.writeClusterFiles(cluster, adminFile)
}

func (d ClusterDirectory) writeClusterFiles(cluster ClusterSpec, adminFile string) error {
	authority, err := identity.NewAuthority()
	if err != nil {
		return err
	}
	if cluster.Authority != nil {
		authority = *cluster.Authority
	}
	authorityConfig := identity.Config{Servers: cluster.Servers, Credential: identity.Credential(authority), Yarn: cluster.Yarn}
	if err := authorityConfig.Save(d.AuthorityFile()); err != nil {
		return err
	}
	bootstrap := serverdir.WithInitialMembers(cluster.Bootstrap, cluster.Servers)
	bootstrap.ClusterID, bootstrap.CreatedAt = rand.Text(), time.Now()
	if err := d.writeServerDirs(authorityConfig, cluster.Servers, bootstrap); err != nil {
		return err
	}
	for _, agent := range cluster.Agents {
		if err := d.IssueConfigFile(cluster.newIdentity(identity.Agent, agent), d.AgentFile(agent)); err != nil {
			return err
		}
	}
	return d.IssueConfigFile(cluster.newIdentity(identity.Admin, cluster.Admin), adminFile)
}

// newIdentity returns an identity that is valid even if the restored state has revoked name.
func (s ClusterSpec) newIdentity(role identity.Role, name string) identity.Identity {
	id := identity.Identity{Role: role, Name: name}
	if state := s.Bootstrap.State; state != nil {
		id.Epoch = state.NewCertificateEpoch(role == identity.Agent, name)
	}
	return id
}

// writeServerDirs creates the data directory of each of servers. authorityConfig must hold the
// certificate authority's credential.
func (d ClusterDirectory) writeServerDirs(authorityConfig identity.Config, servers []identity.Member, bootstrap serverdir.BootstrapConfig) (err error) {
	configs := slices.Repeat([]identity.Config{authorityConfig}, len(servers))
	for i, server := range servers {
		if configs[i].Credential, configs[i].Issuer, err = identity.Authority(authorityConfig.Credential).IssueServer(bootstrap.ClusterID, server); err != nil {
			return err
		}
	}
	if err := serverdir.TrustInitialMembers(&bootstrap, configs); err != nil {
		return err
	}
	for i, server := range servers {
		if err := serverdir.Init(d.Dir(server.Name), configs[i], bootstrap); err != nil {
			return fmt.Errorf("server %s: %w", server.Name, err)
		}
	}
	return nil
}

func validateServer(server identity.Member) error {
	if slices.Contains([]string{authorityFile, clientFile, agentsDir, usersDir}, server.Name) {
		return fmt.Errorf("a server cannot be named %q, which is a reserved name in the cluster directory", server.Name)
	}
	return server.Check()
}

func (s ClusterSpec) validate() error {
	// A restored cluster may have been part-way through a change of membership.
	if count := len(s.Servers); count != 1 && count != 3 && count != 5 && (s.Bootstrap.State == nil || count == 0 || count > 6) {
		return fmt.Errorf("a cluster has 1, 3 or 5 servers, not %d: 3 tolerate one server failure, and 5 tolerate two", count)
	}
	for i, server := range s.Servers {
		if err := validateServer(server); err != nil {
			return err
		}
		for _, other := range s.Servers[:i] {
			if other.Name == server.Name {
				return fmt.Errorf("two servers are named %s", server.Name)
			}
			if strings.EqualFold(other.Address, server.Address) {
				return fmt.Errorf("servers %s and %s are both at %s", other.Name, server.Name, server.Address)
			}
		}
	}
	seen := map[string]bool{}
	for _, agent := range s.Agents {
		if err := spec.CheckName("agent", agent); err != nil {
			return err
		}
		if seen[agent] {
			return fmt.Errorf("two agents are named %s", agent)
		}
		seen[agent] = true
	}
	return spec.CheckName("administrator", s.Admin)
}
