package spec

import (
	"errors"
	"fmt"
	"regexp"
)

// hostPattern matches a host name, an IPv4 address or an IPv6 address.
var hostPattern = regexp.MustCompile(`^(\w[\w.-]*|([[:xdigit:]]*:){2,7}[[:xdigit:].]*)$`)

// WithNetwork returns a copy of s, which may be nil, whose network is a copy of network's known fields.
// It returns s itself if network is nil.
func (s *NodeStatus) WithNetwork(network *NodeNetwork) *NodeStatus {
	if network == nil {
		return s
	}
	return &NodeStatus{
		UnhealthyReason: s.GetUnhealthyReason(), Capabilities: s.GetCapabilities(),
		Network: &NodeNetwork{Address: network.Address, Interface: network.Interface},
	}
}

// Check validates the network, which may be nil.
func (n *NodeNetwork) Check() error {
	if n == nil {
		return nil
	}
	if !hostPattern.MatchString(n.Address) {
		return fmt.Errorf("%.80q is not an IP address or a host name; give one without a port", n.Address)
	}
	return errors.Join(checkNoUnknownFields(n), CheckText("the address", n.Address), CheckText("the network interface", n.Interface))
}
