package identity

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/bobbin-sched/bobbin/fsm/spec"
)

// A Member is one of the cluster's servers.
type Member struct {
	Name    string `yaml:"name"`
	Address string `yaml:"address"`
}

// Check returns an error if the server's name or address is invalid.
func (m Member) Check() error {
	if err := spec.CheckName("server", m.Name); err != nil {
		return err
	}
	if err := checkAddress(m.Address); err != nil {
		return fmt.Errorf("server %s: %w", m.Name, err)
	}
	return nil
}

// checkAddress returns an error unless address is a HOST:PORT that other machines could dial.
func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%w; write HOST:PORT, such as 10.0.0.1:7400", err)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return fmt.Errorf("port %q is not a number from 1 to 65535", port)
	}
	ip, err := netip.ParseAddr(host)
	if host == "" || ip.IsUnspecified() {
		return fmt.Errorf("%s has an empty or wildcard host; use the address at which other machines reach this server", address)
	}
	if err != nil {
		return spec.CheckName("host", host)
	}
	return nil
}

// SaveServers updates the list of servers in the configuration file at path, so that its owner can
// still find the cluster after all the original servers have been replaced.
func SaveServers(path string, servers []Member) error {
	return updateFile(path, func(config *Config) (bool, error) {
		isChanged := !slices.Equal(config.Servers, servers)
		config.Servers = servers
		return isChanged, nil
	})
}
